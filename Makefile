PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := CMakeLists.txt $(wildcard cython/*/* markers/*.* markers/*/* scorep_glue/*) uncore_plugin/record/launchers.txt
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check
BUILD := MAKEFLAGS= PATH="$(abspath $(BIN)):$$PATH" $(INSTALL) --no-build-isolation -Cbuild-dir=build -e

.PHONY: demo test test-all guests unpacked lint dev bench clean

demo: $(VENV)/.built
	$(BIN)/uncore-trace demo

test: LEFT_OUT := and not long
test-all: unpacked
test test-all: $(BIN)/pip
	$(MAKE) --no-print-directory -j2 guests lint
	$(BIN)/python -m compileall -q uncore_plugin  # the tests start it a thousand times
	$(BIN)/pytest -n 2 --dist loadfile -m "not xeon_vm and not alone $(LEFT_OUT)"
	$(BIN)/pytest -m "(xeon_vm or alone) $(LEFT_OUT)"  # one at a time: a busy host changes what they measure

# Beside the compiler, to save time. Where the emulator's guests cannot be built, its tests say why.
guests:
	@tools/debian-packages test
	-@[ "$$(id -u) $$(uname -m)" != "0 x86_64" ] || $(BIN)/python -B tests/xeon-vm/guest.py

unpacked: dev
	@tools/debian-packages test-all
	@tools/unpack-packages $(VENV)/debian

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: dev
	@tools/debian-packages test
	$(BIN)/python -m compileall -q uncore_plugin
	$(BIN)/python -m benchmarks

dev: $(VENV)/.dev

$(BIN)/pip:
	@tools/debian-packages build
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "scikit-build-core>=0.11" "cython>=3.1" cmake ninja

$(VENV)/.built: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(BUILD) .
	@touch $@

$(VENV)/.dev: pyproject.toml $(NATIVE) | $(BIN)/pip
	$(BUILD) ".[dev]"
	@touch $@ $(VENV)/.built

clean:
	rm -rf $(VENV) build dist
