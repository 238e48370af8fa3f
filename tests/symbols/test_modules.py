import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from uncore_plugin.symbols import debug_files
from uncore_plugin.symbols.demangling import Demangler
from uncore_plugin.symbols.modules import Module

SOURCE = Path(__file__).parent / "programs/inlined.c"


def output(*words):
    return subprocess.check_output(words, text=True)


def labels(program):
    """objdump's file offset for each function and stub."""
    found = re.findall(r"^\w+ <(.+)> \(File Offset: (\w+)\):", output("objdump", "-dF", program), re.MULTILINE)
    return {name: int(offset, 16) for name, offset in found}


def all_frames(path):
    module = Module(str(path))
    return [module.frames(offset) for offset in range(0x4000)]


def call_paths(path):
    return {tuple(frame.function for frame in frames) for frames in all_frames(path)}


@pytest.fixture
def program(build, tmp_path):
    return Path(shutil.copy(build("inlined.c", "-g"), tmp_path))


@pytest.mark.parametrize(
    "flags", ["-gdwarf-4", "-gdwarf-5", "-g -no-pie", "-g -gz", "-g -flto", "-g -gsplit-dwarf", "-g1"]
)
def test_inlined_functions_are_at_the_sources_lines(build, flags):
    lines = SOURCE.read_text().splitlines()
    expected = [
        (name, str(SOURCE), next(n for n, line in enumerate(lines, 1) if f"/* in {name} */" in line), str(SOURCE))
        for name in ("hidden", "middle", "inner")
    ]
    assert expected in all_frames(build("inlined.c", *flags.split()))


def test_every_address_agrees_with_addr2line(build):
    program = build("inlined.c", "-gdwarf-4", "-no-pie")
    module, offsets = Module(str(program)), labels(program)
    found = re.findall(r"^(\w+) (\w+) [tT] ((?:main|hidden|exported_).*)", output("nm", "-S", program), re.MULTILINE)
    assert len(found) >= 3
    for address, size, name in found:
        steps = range(int(size, 16))
        answers = output("addr2line", "-aife", program, *(hex(int(address, 16) + step) for step in steps))
        for step, answer in zip(steps, re.split(r"^0x\w+\n", answers, flags=re.MULTILINE)[1:], strict=True):
            expected = [
                (f, file, int(line), str(SOURCE)) for f, file, line in re.findall(r"(\w+).*\n(.+):(\d+)", answer)
            ]
            assert module.frames(offsets[name] + step) == expected[::-1]
    assert module.hint is None
    assert module.build_id.hex() in output("readelf", "-n", program).split()


@pytest.mark.parametrize("flags", [(), ("-fcf-protection", "-Wl,-z,ibtplt")])
def test_stubs_and_clones_are_named_without_dwarf(build, flags):
    if flags and os.uname().machine != "x86_64":
        pytest.skip("these stubs are those of x86-64")
    program = build("inlined.c", *flags)
    module, offsets = Module(str(program)), labels(program)
    clone = next(name for name in offsets if name.startswith("hidden."))
    for symbol, name in [(clone, "hidden"), ("puts@plt",) * 2, ("abort@plt",) * 2, ("exported_",) * 2]:
        assert module.frames(offsets[symbol] + 4) == [(name, "", 0, "")]


def test_a_stripped_library_names_what_it_exports_and_numbers_the_rest(build, tmp_path):
    library = build("inlined.c", "-shared", "-fPIC", "-fno-toplevel-reorder")
    output("strip", library, "-o", tmp_path / "stripped")
    module, offsets = Module(str(tmp_path / "stripped")), labels(library)
    hidden = next(offset for name, offset in offsets.items() if name.startswith("hidden"))
    assert offsets["exported_"] < hidden
    assert module.frames(offsets["exported_"]) == [("exported_", "", 0, "")]
    assert module.frames(hidden) == module.frames(hidden + 5) == [(f"stripped+{hidden:#x}", "", 0, "")]
    assert "is stripped" in module.hint


@pytest.mark.parametrize("way", ["link", "checksum", "build id"])
def test_a_separate_debug_file_serves_if_it_is_of_this_build(build, tmp_path, monkeypatch, way):
    flags = ("-g", "-Wl,--build-id=none") if way == "checksum" else ("-g",)
    whole, stripped, debug = build("inlined.c", *flags), tmp_path / "inlined", tmp_path / "names.debug"
    if way == "build id":
        monkeypatch.setattr(debug_files, "DEBUG_ROOT", str(tmp_path))
        build_id = re.search(r"Build ID: (\w+)", output("readelf", "-n", whole))[1]
        debug = tmp_path / f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
        debug.parent.mkdir(parents=True)
    output("objcopy", "--only-keep-debug", whole, debug)
    output("objcopy", "--strip-all", *([] if way == "build id" else [f"--add-gnu-debuglink={debug}"]), whole, stripped)
    assert all_frames(stripped) == all_frames(whole)
    assert Module(str(stripped)).hint is None
    output("objcopy", "--only-keep-debug", build("inlined.c", "-gdwarf-4"), debug)
    assert ("main",) not in call_paths(stripped)


def test_a_deleted_file_keeps_its_names(program):
    module, main = Module(str(program)), labels(program)["main"]
    program.unlink()
    assert module.frames(main)[0].function == "main"
    module.close()
    assert module.frames(main) == []


def test_another_build_gives_no_names(build, program):
    before, main = Module(str(program)), labels(program)["main"]
    assert Module(str(program), before.build_id).frames(main)
    program.write_bytes(build("inlined.c", "-gdwarf-4").read_bytes())
    for module in (before, Module(str(program), before.build_id)):
        assert module.frames(main) == []
        assert "has changed" in module.hint


def test_bad_files_cost_their_names_and_no_descriptor(program, tmp_path):
    whole, main = program.read_bytes(), labels(program)["main"]
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "truncated").write_bytes(whole[:5000])
    (tmp_path / "foreign").write_bytes(whole[:18] + b"\x15\0" + whole[20:])
    (tmp_path / "empty").touch()
    descriptors = len(os.listdir("/proc/self/fd"))
    for name in ("fifo", "truncated", "foreign", "empty", "missing\udcff", "nul\0", "."):
        module = Module(f"{tmp_path}/{name}")
        assert module.frames(main) == []
        assert module.hint.startswith("Cannot name")
        assert module.hint.isprintable()
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_damage_never_raises(program):
    whole, noise = program.read_bytes(), random.Random(1)
    offsets = [offset + step for offset in labels(program).values() for step in (0, 20)]
    places = [at for at, byte in enumerate(whole) if byte]
    for _ in range(300):
        damaged = bytearray(whole)
        for at in noise.choices(places, k=12):
            damaged[at] = noise.randrange(256)
        program.write_bytes(damaged)
        module = Module(str(program))
        assert all((each.function + each.file).isprintable() for at in offsets for each in module.frames(at))
        module.close()


def test_the_vdso_has_names():
    assert any("clock_gettime" in name for path in call_paths("[vdso]") for name in path)


def test_cxx_names(build):
    paths = call_paths(build("names.cpp", "-g", "-fopenmp"))
    assert ("solver::sweep._omp_fn.0", "solver::(anonymous namespace)::touch") in paths
    assert ("main", "main::{unnamed}::operator()") in paths
    names = {path[0].removeprefix("solver::") for path in paths if path and path[0].startswith("solver::")}
    assert names == {
        *("Grid::Grid", "Grid::operator()", "Grid::operator<", "Grid::operator unsigned long", "Grid::operator>><int>"),
        *("scale(int)", "scale(double)", "scale", "label", "twice<int>", "sweep", "sweep._omp_fn.0"),
    }


@pytest.mark.parametrize("flags", [("-g",), ()])
def test_fortran_names(build, flags):
    names = {name for path in call_paths(build("names.f90", "-fopenmp", *flags)) for name in path}
    assert names >= {"physics::advance", "physics::advance._omp_fn.0", "legacy", "legacy._omp_fn.0", "MAIN"}
    assert not names & {"legacy_", "weather", "MAIN__"}


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (b"solve.part.0.isra.0.cold", "solve"),
        (b"solve.constprop.0._omp_fn.12.cold", "solve._omp_fn.12"),
        (b"_ZN2ns5solveEi.omp_outlined.3", "ns::solve.omp_outlined"),
        (b"main.omp_outlined_debug__", "main.omp_outlined"),
        (b"_ZZ4mainENKUliE_clEi", "main::{lambda(int)#1}::operator()"),
        (b"_Znwm@plt", "operator new@plt"),
        (b"runtime.main", "runtime.main"),
        (b"_Znonsense", "_Znonsense"),
        (b"<script>\xff\n", r"<script>\xff\n"),
    ],
)
def test_other_compilers_symbols(symbol, name):
    assert Demangler([]).function(symbol, is_fortran=False) == name
