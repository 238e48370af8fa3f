import os
import subprocess
import threading
import time

import pytest

from engine_support import properties, rate, recording_of, samples, simulated, simulated_rate
from support import uncore_trace
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.counters import wiring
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


def test_a_disk_that_is_full_for_a_while_ends_in_a_whole_trace(small_disk):
    script = f"sleep 1.5; mount -o remount,size=50m {small_disk}; sleep 0.5"
    done = uncore_trace(*RECORD, "-o", small_disk / "t", "--", "sh", "-c", script)
    assert "no space left" in done.stderr and "samples dropped" in done.stderr
    assert rate(samples(small_disk / "t")[MEMBER]) == pytest.approx(RATE, rel=0.001)


def test_an_event_file_that_did_not_fit_is_noticed(tmp_path):
    """OTF2 reports success for it, and the small files that follow do fit."""
    events = tmp_path / "traces/1.evt"
    uncore_trace(*RECORD, "-o", tmp_path, "--", "sh", "-c", f"ln -sf /dev/full {events}; sleep 0.2")
    assert not events.is_symlink() and len(samples(tmp_path)) == 16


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
