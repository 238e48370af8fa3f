import os
from pathlib import Path

import pytest

from uncore_plugin.symbols import jit
from uncore_plugin.symbols.modules import Frame, JitMap

PID = 2**30 + os.getpid()  # no process has it


@pytest.fixture
def path():
    path = Path(f"/tmp/perf-{PID}.map")
    yield path
    path.unlink(missing_ok=True)


def names(addresses):
    found = JitMap(PID)
    return ["".join(frame.function for frame in found.frames(address)) for address in addresses]


def test_python_gives_a_name_and_a_file(path):
    path.write_text("7f00 b py::Solver.step:/home/a b/solve.py\n0x8000 0x10 LFoo;::bar (int)\n")
    assert JitMap(PID).frames(0x7F0A) == [Frame("Solver.step", "/home/a b/solve.py", 0, "/home/a b/solve.py")]
    assert names([0x7EFF, 0x7F0B, 0x8000]) == ["", "", "LFoo;::bar (int)"]


def test_entries_of_unknown_times_that_overlap_are_all_named(path):
    path.write_text("0 8 a\n2 2 b\n6 4 c\n3 1 d\n5 0 g\n0 1 a\n")
    assert names(range(11)) == ["a", "a", "a or b", "a or b or d", "a", "a", "a or c", "a or c", "c", "c", ""]


def test_a_sample_has_the_name_that_its_address_had_then(path):
    found, moments = JitMap(PID), []
    for line in ("", "100 40 first\n", "", "900 8 elsewhere\n", "110 8 second\n", "", ""):
        with path.open("a") as file:
            file.write(line)
        found.poll()
        moments.append(found.moment_of(0x112))
    path.unlink()
    functions = [found.frames(0x112, moment)[0].function for moment in moments]
    assert functions == [*["first"] * 4, "first or second", "second", "second"] and "reuses addresses" in found.hint
    assert len(set(moments)) == 4, "each new moment is a new frame, and so a new stack"


def test_the_order_of_a_large_maps_addresses_does_not_matter(path):
    path.write_text("".join(f"{64 * number:x} 40 f{number}\n" for number in reversed(range(100_000))))
    found = JitMap(PID)
    assert [found.frames(64 * number + 63)[0].function for number in (0, 77_777)] == ["f0", "f77777"]
    assert max(len(bucket) for buckets in found._buckets.values() for bucket in buckets.values()) == 2


def test_a_growing_file_is_followed_and_bad_lines_are_skipped(path):
    found = JitMap(PID)
    assert found.frames(16) == []
    path.write_bytes(b"nonsense\n10 4 <script>\xff\x1b\n20 4 hal")
    assert found.frames(16) == [Frame(r"<script>\xff\x1b", "", 0)]
    assert found.frames(32) == []
    path.write_bytes(path.read_bytes() + b"f\n")
    assert found.frames(32) == [Frame("half", "", 0)]


def test_only_the_end_of_a_huge_file_is_read(path, monkeypatch):
    monkeypatch.setattr(jit, "_MOST_BYTES", 15)
    path.write_text("10 1 a\n120 1 b\n30 1 cc\n")
    assert names([0x10, 0x20, 0x30]) == ["", "", "cc"]


def test_a_fifo_or_a_link_is_not_read(path, tmp_path):
    os.mkfifo(path)
    assert names([16]) == [""]
    path.unlink()
    (tmp_path / "map").write_text("10 1 a\n")
    path.symlink_to(tmp_path / "map")
    assert names([16]) == [""]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_file_is_not_read(path):
    path.write_text("10 1 a\n")
    os.chown(path, 12345, 12345)
    assert names([16]) == [""]
