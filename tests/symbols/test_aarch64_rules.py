"""What AArch64 needs of the unwinder, shown on x86-64 code whose unwind table is written by hand."""

import platform
import struct
import subprocess

import pytest

from uncore_plugin._native.stack_samples import StackReader
from uncore_plugin.record.address_space import Mapping
from uncore_plugin.record.stacks.places import PlaceTable
from uncore_plugin.record.stacks.settings import StackSettings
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
    process.map(Mapping(BASE, BASE + 0x10000, 0, bytes(path)))
    return tasks, process


@pytest.mark.parametrize(("granules", "depth"), [(0, 1), (4, 2)])
def test_a_frame_whose_size_depends_on_the_vector_length(library, monkeypatch, granules, depth):
    path, at = library
    monkeypatch.setattr(unwinding, "_ARCHITECTURE", unwinding._ARCHITECTURE._replace(vector_granules=granules))
    registers = struct.pack("17Q", *[0] * 7, STACK, at["spills"], *[0] * 8)
    found = process_with(path, PlaceTable())[1].unwinder.unwind(
        registers, bytes(16 * 4) + struct.pack("Q", at["outer"])
    )
    assert found == struct.pack(f"{depth}Q", *[at["spills"], at["outer"]][:depth])


@pytest.mark.parametrize(
    ("sampled", "link", "stack"),
    [("leaf", "caller", ["outer", "caller", "leaf"]), ("caller", "leaf", ["outer", "caller"])],
)
def test_the_link_register_gives_a_leafs_caller_and_no_stale_one(library, sampled, link, stack):
    (path, at), places, settings = library, PlaceTable(), StackSettings(link_register=30)
    reader = StackReader(process_with(path, places)[0], settings.sample_type, settings.registers, 100)
    body = struct.pack("=QIIQ3Q2Q", at[sampled], PID, PID, 1, 2, at[sampled], at["outer"], 2, at[link])
    reader.feed(struct.pack("=IHH", 9, 2, 8 + len(body)) + body, 0)
    names = places.names()["names"]
    assert [names[frame][0].function for _, frame in reader.nodes] == stack
