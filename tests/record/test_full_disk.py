import errno
import json
import os
import subprocess
import threading
import time

import otf2
import pytest

from engine_support import properties, rate, recording_of, samples, simulated, simulated_rate
from support import uncore_trace
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.counters import wiring
from uncore_plugin.record.storage import Output, Storage
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Header
from uncore_plugin.trace.format.journal import Journal

RECORD = ("record", "--simulate", "haswell-ep", "--per-box", "-I", "100us")
MEMBER, RATE = "memory_read_bytes [package 0, imc0]", simulated_rate(0, 0x304, [0])


@pytest.fixture
def small_disk(tmp_path):
    if os.geteuid() != 0 or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400k", "none", tmp_path]).returncode:
        pytest.skip("cannot mount a small file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_costs_samples_and_not_totals(small_disk):
    done = uncore_trace(*RECORD, "-o", small_disk / "t", "--", "sh", "-c", "sleep 2; exit 3", status=3)
    assert "[OTF2]" not in done.stderr
    assert ("uncore-trace recover" in done.stderr) != (small_disk / "t/traces.otf2").exists()
    subprocess.run(["mount", "-o", "remount,size=10m", small_disk], check=True)
    uncore_trace("recover", small_disk / "t")
    points = samples(small_disk / "t")[MEMBER]
    assert points[-1][0] > 2 and rate(points) == pytest.approx(RATE, rel=0.001)
    assert int(properties(small_disk / "t")["DROPPED_SAMPLES"]) > 0


@pytest.mark.long
def test_a_disk_that_is_full_for_a_while_ends_in_a_whole_trace(small_disk):
    script = f"sleep 1.5; mount -o remount,size=50m {small_disk}; sleep 0.5"
    done = uncore_trace(*RECORD, "-o", small_disk / "t", "--", "sh", "-c", script)
    assert "no space left" in done.stderr and "samples dropped" in done.stderr
    assert rate(samples(small_disk / "t")[MEMBER]) == pytest.approx(RATE, rel=0.001)


def test_an_event_file_that_did_not_fit_is_noticed(tmp_path):
    """OTF2 reports success for it, and the small files that follow do fit."""
    script = f"cd {tmp_path}/.uncore-trace-draft-*/traces && ln -sf /dev/full 1.evt && sleep 0.2"
    uncore_trace(*RECORD, "-o", tmp_path, "--", "sh", "-c", script)
    assert not (tmp_path / "traces/1.evt").is_symlink() and len(samples(tmp_path)) == 16


def test_a_stalled_disk_does_not_hold_up_the_sampler(tmp_path, monkeypatch):
    flowing, write = threading.Event(), Journal.write
    monkeypatch.setattr(Journal, "write", lambda *arguments: (flowing.wait(), write(*arguments)))
    monkeypatch.setattr(wiring, "RING_SECONDS", 0)
    recording = recording_of(make_plan(Request(simulate="haswell-ep", per_box=True, interval_ns=100_000)), tmp_path)
    with simulated(recording):
        while not recording.status().dropped_samples:
            time.sleep(0.05)
        time.sleep(0.1)
        flowing.set()
    assert int(properties(tmp_path)["DROPPED_SAMPLES"]) > 0
    assert rate(samples(tmp_path)[MEMBER]) == pytest.approx(RATE, rel=0.001)


@pytest.mark.parametrize(
    "free", [pytest.param(0, marks=pytest.mark.long), 16_000, pytest.param(100_000, marks=pytest.mark.long)]
)
def test_force_on_a_full_disk_keeps_the_earlier_trace(small_disk, tmp_path_factory, free):
    folder, big = small_disk / "t", tmp_path_factory.mktemp("big")
    uncore_trace(*RECORD, "-o", big, "--duration", "300ms")
    uncore_trace("record", "--simulate", "haswell-ep", "-o", folder, "--", "true")
    before, room = samples(folder), os.statvfs(small_disk)
    (small_disk / "fill").write_bytes(bytes(room.f_bavail * room.f_frsize - free))
    uncore_trace("merge", big, "-o", folder, "--force", status=1)
    assert "is kept" in uncore_trace(*RECORD, "-o", folder, "--force", "--duration", "1s", status=1).stderr
    assert samples(folder) == before
    uncore_trace("report", folder)


def test_names_that_wait_for_room_keep_their_order(tmp_path, monkeypatch):
    """The disk has room for one chunk in between, while two wait."""
    room, write = [0], Journal.write

    def write_if_room(journal, chunk):
        if not room[0]:
            raise OSError(errno.ENOSPC, "full")
        room[0] -= 1
        write(journal, chunk)

    monkeypatch.setattr(Journal, "write", write_if_room)
    storage = Storage(Output(tmp_path), Header("host", (), 0, 0, {}))
    for name, room[0] in zip("abcde", (0, 0, 1, 0, 9), strict=True):
        storage.write(Chunk(ChunkKind.THREAD_DEFINITIONS, 0, json.dumps({"regions": [name]}).encode()))
    storage.close()
    with otf2.reader.open(str(tmp_path / "traces.otf2")) as trace:
        assert [region.name for region in trace.definitions.regions] == list("abcde")
