PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := CMakeLists.txt $(wildcard cython/*/* scorep_glue/*)
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: demo test lint dev bench clean

demo: $(VENV)/.built
	$(BIN)/uncore-trace demo

test: dev
	@tools/debian-packages test
	$(MAKE) --no-print-directory lint
	$(BIN)/pytest -n 2 --dist loadfile -m "not xeon_vm"
	$(BIN)/pytest -m xeon_vm  # one at a time: a busy host delays the emulator's readings

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: dev
	@tools/debian-packages test
	$(BIN)/python -m benchmarks

dev: $(VENV)/.dev $(VENV)/.built

$(BIN)/pip:
	@tools/debian-packages build
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "scikit-build-core>=0.11" "cython>=3.0.10" cmake ninja

$(VENV)/.built: pyproject.toml $(NATIVE) | $(BIN)/pip
	PATH="$(abspath $(BIN)):$$PATH" $(INSTALL) --no-build-isolation -Cbuild-dir=build -e .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	PATH="$(abspath $(BIN)):$$PATH" $(INSTALL) --no-build-isolation -Cbuild-dir=build -e ".[dev]"
	@touch $@ $(VENV)/.built

clean:
	rm -rf $(VENV) build dist
