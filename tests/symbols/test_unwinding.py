import io
import os
import platform
import random
import struct
import subprocess
import sys
from array import array

import pytest

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.code_map import CodeMap
from uncore_plugin.symbols import unwinding
from uncore_plugin.symbols.modules import Module
from uncore_plugin.symbols.unwinding import REGISTER_MASK, rules_for, stack_walker

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the samples are those of x86-64")


class Unwinder:
    """One process's code, and a walker."""

    def __init__(self, code=None):
        self.code, self.walker = code or CodeMap(), stack_walker()

    def map(self, start, end, offset, module):
        self.code.add(start, end, offset, 0, *rules_for(module, offset, end - start))

    def copy(self):
        return Unwinder(self.code.copy())

    def unwind(self, registers, stack):
        return array("Q", self.walker.walk(self.code, registers, stack)).tobytes()


def step_through(program, folder, *words):
    """The program's address space, and the registers, stack and true callers at each of its instructions."""
    maps = subprocess.check_output([program, folder / "samples", *words], text=True)
    unwinder = Unwinder()
    for span, permissions, offset, _, _, *path in map(str.split, maps.splitlines()):
        if "x" in permissions:
            unwinder.map(*(int(word, 16) for word in span.split("-")), int(offset, 16), Module(*path))
    data, fields = io.BytesIO((folder / "samples").read_bytes()), []
    while size := data.read(8):
        fields.append(data.read(int.from_bytes(size, "little")))
    return unwinder, list(zip(fields[::3], fields[1::3], fields[2::3], strict=True))


def words(data):
    return list(array("Q", data))


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-fno-omit-frame-pointer", "-Wl,-z,noseparate-code", "-s")])
def test_every_instruction_unwinds_as_backtrace_says(build, tmp_path, flags):
    """Prologues, epilogues, alloca, the PLT, the loader's resolver, libc and the vDSO."""
    unwinder, samples = step_through(build("stepped.c", "-Wl,-z,lazy", *flags), tmp_path)
    assert len(samples) > 1000
    assert len(samples[0][0]) == 8 * REGISTER_MASK.bit_count()
    for registers, stack, callers in samples:
        assert words(unwinder.unwind(registers, stack)) == words(callers)


def test_a_signal_handler_leads_to_what_it_interrupted(build, tmp_path):
    unwinder, samples = step_through(build("stepped.c"), tmp_path, "signal")
    assert samples
    for registers, stack, callers in samples:
        found, expected = words(unwinder.unwind(registers, stack)), words(callers)
        assert sorted(a - b for a, b in zip(found, expected, strict=True)) == [0] * (len(expected) - 1) + [1]


def test_debug_frame_serves_without_eh_frame(build, tmp_path):
    source = tmp_path / "leaf.c"
    source.write_text("int leaf(int n) { return n; }")
    library = tmp_path / "leaf.so"
    flags = ["-O2", "-g", "-shared", "-fno-asynchronous-unwind-tables"]
    subprocess.run(["gcc", *flags, source, "-o", library], check=True)
    symbols = subprocess.check_output(["nm", library], text=True).splitlines()
    leaf = next(int(line.split()[0], 16) for line in symbols if line.endswith(" leaf"))
    unwinder = Unwinder()
    unwinder.map(0x1000, 0x2000, 0x1000, Module(str(library)))
    assert words(unwinder.unwind(registers_of(leaf, 0x7000, 0), struct.pack("Q", 0x1FF0))) == [leaf, 0x1FF0]


def test_a_short_copy_of_the_stack_gives_the_inner_callers(build, tmp_path):
    unwinder, samples = step_through(build("stepped.c"), tmp_path)
    registers, stack, callers = max(samples, key=lambda sample: len(sample[2]))
    found = [unwinder.unwind(registers, stack[:size]) for size in range(len(stack) + 1)]
    assert all(callers.startswith(each) for each in found)
    assert {len(each) for each in found} == set(range(8, len(callers) + 1, 8))


def test_noise_ends_the_stack(build, tmp_path):
    unwinder, samples = step_through(build("stepped.c"), tmp_path)
    noise = random.Random(1)
    for registers, stack, _ in samples:
        assert unwinder.unwind(registers, noise.randbytes(len(stack))) == registers[64:72]
    assert unwinder.unwind(b"", b"") == b""


def test_damaged_rules_never_raise(build, tmp_path):
    program, noise = build("stepped.c", "-Wl,-z,lazy", "-no-pie"), random.Random(1)
    _, samples = step_through(program, tmp_path)
    sections = subprocess.check_output(["readelf", "-SW", program], text=True)
    start, size = (int(word, 16) for word in sections.split(" .eh_frame ")[1].split()[2:4])
    for _ in range(100):
        damaged = bytearray(program.read_bytes())
        for _ in range(6):
            damaged[start + noise.randrange(size)] = noise.randrange(256)
        (tmp_path / "damaged").write_bytes(damaged)
        unwinder = Unwinder()
        unwinder.map(0x401000, 0x402000, 0x1000, Module(str(tmp_path / "damaged")))
        assert all(unwinder.unwind(registers, stack)[:8] == registers[64:72] for registers, stack, _ in samples)


def registers_of(address, stack_pointer, frame_pointer):
    return struct.pack("17Q", *[0] * 6, frame_pointer, stack_pointer, address, *[0] * 8)


def test_frame_pointers_serve_without_rules_and_a_loop_ends():
    unwinder = Unwinder()
    unwinder.map(0x1000, 0x2000, 0, Module("//anon"))
    stack = struct.pack("6Q", 0, 0x7020, 0x1200, 0, 0x7008, 0x1300)
    assert words(unwinder.unwind(registers_of(0x1100, 0x7000, 0x7008), stack)) == [0x1100, 0x1200, 0x1300]


def test_a_mapping_replaces_what_it_overlaps_but_not_in_a_copy(build, tmp_path):
    parent, samples = step_through(build("stepped.c"), tmp_path)
    registers, stack, callers = samples[0]
    address = words(callers)[0]
    child = parent.copy()
    child.map(address + 1, address + 2, 0, Module("//anon"))
    assert child.unwind(registers, stack) == callers
    child.map(address, address + 1, 0, Module("//anon"))
    assert child.unwind(registers, stack) != callers
    assert parent.unwind(registers, stack) == callers


def test_another_architecture_is_refused(monkeypatch):
    monkeypatch.setattr(unwinding, "_ARCHITECTURE", None)
    with pytest.raises(UncoreError, match="--call-graph fp"):
        Unwinder()


def test_without_libdw_there_are_names_and_a_remedy(build, tmp_path):
    (tmp_path / "libdw.so.1").write_text("broken")
    script = f"""
from uncore_plugin.symbols.unwinding import *
module = Module({str(build("inlined.c", "-g"))!r})
print({{frame.function for offset in range(0x2000) for frame in module.frames(offset)}}, module.hint)
stack_walker()"""
    env = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert "'hidden'" in result.stdout
    assert "Install libdw1" in result.stdout
    assert "UncoreError: cannot unwind stacks" in result.stderr
    assert "Install libdw1" in result.stderr
