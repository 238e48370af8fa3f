"""Readings that no machine here produces, fed to a perf source through a pipe."""

import os
import select
import struct
import threading
from array import array

import pytest

from engine_support import recording_of, wait_for
from uncore_plugin._native.sampler import Sampler, SamplerThread
from uncore_plugin._native.sources import PerfSource
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.counters import wiring
from uncore_plugin.trace.format.chunks import ABSENT

MS = 10**6


def totals(readings, reads, can_tear=False):
    """After each of `reads`, the total. Then whether a gap was marked, and the coverage.

    A reading is the times enabled and running, and the value. None is a read that fails.
    """
    ours, theirs = os.pipe2(os.O_DIRECT | os.O_NONBLOCK)
    source = PerfSource(ours, 1, False, can_tear)
    lane = SamplerThread([source], [[(0, 0)]], 2**60, 2**60, 16, False)
    sampler, found, buffer = Sampler([lane]), [], array("Q", [0])

    def feed(batch):
        for reading in batch:
            os.write(theirs, struct.pack("4Q", 1, *reading) if reading else b"short")

    def drain():
        with pytest.raises(BlockingIOError):
            while True:
                os.read(ours, 32)

    feed([(0, 0, 0)] * 8)
    sampler.start(False)
    for count in reads:
        drain()
        batch, readings = readings[:count], readings[count:]
        feed(batch + batch[-1:] * 8)  # a read that seems slow is repeated
        sampler.read_into(buffer)
        found.append(None if buffer[0] == ABSENT else buffer[0])
    sampler.stop()
    os.close(ours), os.close(theirs)
    _, enabled, running = source.state(0)
    return found, bool(array("Q", lane.drain())[-1]), running / enabled


def test_each_increment_is_scaled_by_its_own_running_time():
    readings = [(10 * MS, 5 * MS, 100), (20 * MS, 5 * MS, 100), (30 * MS, 15 * MS, 1100)]
    assert totals(readings, [1, 1, 1]) == ([200, 200, 2200], False, 0.5)


def test_a_sliver_of_a_turn_is_not_scaled_up():
    readings = [(4 * MS, 1000, 5), (8 * MS, 4 * MS, 100)]
    assert totals(readings, [1, 1])[0] == [None, 200]


def test_an_event_that_never_ran_has_no_value():
    assert totals([(10 * MS, 0, 0)], [1]) == ([None], False, 0)


def test_a_total_that_falls_is_a_gap():
    assert totals([(1, 1, 500), (2, 2, 100), (3, 3, 150)], [1, 1, 1])[:2] == ([500, 500, 550], True)


def test_a_failed_read_is_a_gap_and_no_zero():
    assert totals([(1, 1, 500), None, (3, 3, 900), (4, 4, 950)], [1, 1, 1, 1])[:2] == ([500, None, 500, 550], True)


def test_a_channel_that_reads_all_ones_gives_no_spike():
    top = 2**48 - 1
    readings = [(1, 1, 500), (2, 2, top), (3, 3, top), (4, 4, top + 9000), (5, 5, top + 9050)]
    found, gap, _ = totals(readings, [1] * 5)
    assert (found, gap) == ([500, None, None, 500, 550], True)


@pytest.mark.parametrize("bits", [44, 48])
def test_a_read_that_linux_tore_is_mended(bits):
    readings = [(1, 1, 500), (2, 2, 2**32 + 600), (3, 3, 2**bits + 610), (4, 4, 2**bits + 700)]
    assert totals(readings, [1, 2, 1], can_tear=True)[:2] == ([500, 610, 700], False)


def test_a_true_step_of_2_to_the_32_is_kept():
    assert totals([(1, 1, 2**33), (2, 2, 2**33 + 5)], [2], can_tear=True)[:2] == ([2**33 + 5], False)


def test_the_start_of_a_turn_does_not_stand_for_the_wait_before_it():
    """100 counts a millisecond, in turns of 100 ms, read every 10 ms. The first 2 ms of a turn count nothing."""
    running = [min(max(now - 95, 0), 100) for now in range(10, 201, 10)]
    readings = [(10 * MS * (tick + 1), ran * MS, 100 * max(ran - 2, 0)) for tick, ran in enumerate(running)]
    assert totals(readings, [1] * 20)[0][-1] == pytest.approx(100 * 200, rel=0.05)


def test_turns_shorter_than_the_interval_give_values_however_small_their_share():
    readings = [(10 * MS, 0, 0), (20 * MS, MS, 100), (30 * MS, 2 * MS, 200), (40 * MS, 3 * MS, 300)]
    assert totals(readings, [1] * 4)[0][2:] == [3000, 4000]


def test_perf_counters_are_read_between_samples(monkeypatch):
    """Or Linux would miss the wrap of a narrow one."""
    ours, theirs = os.pipe2(os.O_DIRECT | os.O_NONBLOCK)
    monkeypatch.setattr(wiring, "PERF_POLL_NS", MS)
    monkeypatch.setattr(wiring.perf, "open_group", lambda group, *_: [(group, ours)])
    recording = recording_of(make_plan(Request(events=("page-faults",), interval_ns=3600 * 10**9)))
    recording.start()
    try:
        os.write(theirs, struct.pack("4Q", 1, 1, 1, 1))
        wait_for(lambda: not select.select([ours], [], [], 0)[0])
    finally:
        recording.stop()
        os.close(ours), os.close(theirs)


def test_a_counter_that_has_saturated_is_a_gap_and_no_zero():
    """As AMD's UMC does after five days at the peak."""
    day, top = 86400 * 10**9, 2**48 - 1
    readings = [(5 * day, 5 * day, top - 500), (6 * day, 6 * day, top), (7 * day, 7 * day, top)]
    assert totals(readings, [1] * 3)[:2] == ([top - 500, None, None], True)


def test_a_reader_that_was_held_up_does_not_take_the_counter_for_stopped():
    """The first read takes 60 ms. Its repetition comes within one tick of the kernel's clock, so no time has passed."""
    ours, theirs = os.pipe2(os.O_DIRECT)
    source = PerfSource(ours, 1, False, False)
    sampler = Sampler([SamplerThread([source], [[(0, 0)]], 2**60, 2**60, 16, False)])

    def feed(enabled, count):
        for _ in range(count):
            os.write(theirs, struct.pack("4Q", 1, enabled, enabled, 5))

    feed(0, 8)
    sampler.start(False)
    while select.select([ours], [], [], 0)[0]:
        os.read(ours, 32)
    late = threading.Timer(0.06, feed, (60 * MS, 8))
    late.start()
    sampler.stop()
    late.join()
    os.close(ours), os.close(theirs)
    assert source.flawless
