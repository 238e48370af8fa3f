"""What AArch64 needs of the unwinder, shown on x86-64 code whose unwind table is written by hand."""

import platform
import struct
import subprocess

import pytest

from stacks_support import FilledRing, sample_record
from uncore_plugin._native.sample_tables import SampleTables
from uncore_plugin._native.sample_worker import SampleWorker, Use
from uncore_plugin._native.stack_samples import SampleReader
from uncore_plugin.record.address_space import Code
from uncore_plugin.record.stacks.events import Generator
from uncore_plugin.record.stacks.places import PlaceTable
from uncore_plugin.record.stacks.tasks import Tasks
from uncore_plugin.symbols import unwinding

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is x86-64's")

BASE, PID, STACK = 0x10000000, 77, 0x7000
# The escape is a frame address of rsp + 8 + 16 * VG, where VG is register 46.
SOURCE = """
    .macro function name, rule
    .type \\name, @function
    \\name: .cfi_startproc
        \\rule
        .fill 16, 1, 0x90
        .cfi_endproc
    .size \\name, 16
    .endm
    function leaf, ".cfi_same_value rip"
    function spills, ".cfi_escape 0x0f, 8, 0x77, 8, 0x92, 46, 0, 0x40, 0x1e, 0x22"
    function caller, ""
    function outer, ".cfi_undefined rip"
"""


@pytest.fixture
def library(tmp_path):
    """Its path, and an address inside each function."""
    path = tmp_path / "rules.so"
    subprocess.run(["cc", "-shared", "-nostdlib", "-xassembler", "-", "-o", path], input=SOURCE, text=True, check=True)
    symbols = map(str.split, subprocess.check_output(["nm", path], text=True).splitlines())
    return path, {name: BASE + int(address, 16) + 4 for address, _, name in symbols}


def process_with(path, places):
    tasks = Tasks(places, unwinds=True)
    process = tasks.thread(PID, PID).process
    process.map(Code(BASE, BASE + 0x10000, 0, str(path)), 0)
    return tasks, process


@pytest.mark.parametrize(("granules", "depth"), [(0, 1), (4, 2)])
def test_a_frame_whose_size_depends_on_the_vector_length(library, monkeypatch, granules, depth):
    path, at = library
    monkeypatch.setattr(unwinding, "_ARCHITECTURE", unwinding._ARCHITECTURE._replace(vector_granules=granules))
    registers = struct.pack("17Q", *[0] * 7, STACK, at["spills"], *[0] * 8)
    code, stack = process_with(path, PlaceTable())[1].code, bytes(16 * 4) + struct.pack("Q", at["outer"])
    assert unwinding.stack_walker().walk(code, registers, stack) == [at["spills"], at["outer"]][:depth]


@pytest.mark.parametrize(
    ("sampled", "link", "stack"),
    [("leaf", "caller", ["outer", "caller", "leaf"]), ("caller", "leaf", ["outer", "caller"])],
)
def test_the_link_register_gives_a_leafs_caller_and_no_stale_one(library, sampled, link, stack):
    (path, at), places, filled = library, PlaceTable(), FilledRing()
    tasks = process_with(path, places)[0]
    tables = SampleTables(tasks, 100)
    reader = SampleReader(tasks, tables, [SampleWorker(unwinding.stack_walker(), 1)], [])
    reader.add_event(1, reader.add_generator(Use.STACKS, Generator(None, 0, 1, registers=1 << 30).contents))
    filled.write(sample_record(1, PID, 1, at[sampled], 2, at[sampled], at["outer"], 2, at[link]))
    reader.read([(filled.ring, None)], 2, False)
    names = places.names()["names"]
    assert [names[frame][0].function for _, frame in tables.nodes] == stack
