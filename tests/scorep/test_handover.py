"""Rows become the host's samples: its clock, and no value that was not read."""

import numpy as np

from uncore_plugin.scorep.clocks import MARKS, Drift, HostClock
from uncore_plugin.scorep.handover import hand_over
from uncore_plugin.trace.format.chunks import ABSENT, Chunk, ChunkKind, Header, LaneLayout, Status
from uncore_plugin.trace.format.members import Member

HOUR = 3600 * 10**9
HEADER = Header("node", (LaneLayout(0, (Member("a", 0), Member("b", 0), Member("c", 0))),), 0, 0, {})


def raw_at(monotonic):
    """NTP ran the clock 50 ppm slow for five hours, and then left it alone."""
    return 777 + monotonic + min(monotonic, 5 * HOUR) // 20_000


def test_ntp_does_not_shift_the_middle_of_a_long_run():
    def host_at(monotonic):
        return 2**62 + 3 * raw_at(monotonic)

    marks = MARKS.pack(*(clock(at) for at in (0, 10 * HOUR) for clock in (int, raw_at, host_at)))
    drift = [(at, raw_at(at)) for at in range(0, 10 * HOUR, 16 * 10**9)]
    stamps = [*range(0, 10 * HOUR, HOUR // 7), 10 * HOUR + 10**6]
    converted = HostClock(marks, drift, follows_ntp=False).convert(stamps)
    assert max(abs(got - host_at(at)) for got, at in zip(converted, stamps, strict=True)) < 3 * 1000


def test_a_host_clock_that_follows_ntp_is_not_corrected():
    marks = MARKS.pack(*(clock(at) for at in (0, 10 * HOUR) for clock in (int, raw_at, lambda at: 5 + at // 1000)))
    clock = HostClock(marks, [(5 * HOUR, raw_at(5 * HOUR))], follows_ntp=True)
    assert clock.convert([5 * HOUR])[0] == 5 + 5 * HOUR // 1000


def test_marks_of_drift_stay_few_and_span_the_run():
    drift = Drift()
    drift.observe()
    first = drift.points[0]
    for _ in range(20_000):
        drift.observe()
    assert len(drift.points) < 5000 and drift.points[0] == first and drift.period_s > 1


def test_unread_values_are_left_out_and_batches_are_bounded():
    count = 200_000
    rows = np.zeros((count, 6), np.uint64)
    rows[:, 0] = rows[:, 2] = rows[:, 3] = np.arange(count)
    rows[1::2, 3] = ABSENT
    chunks = [
        Chunk(ChunkKind.STATUS, 0, b"{}"),
        *(Chunk(ChunkKind.ROWS, 0, part.tobytes()) for part in np.split(rows, 200)),
    ]
    clock = HostClock(MARKS.pack(0, 0, 100, count, count, 100 + 2 * count), [], follows_ntp=False)
    frames = list(hand_over(HEADER, chunks, Status(), ["b [package 0]", "a [package 0]"], clock))
    assert max(len(frame.payload) for frame in frames) <= 2**20
    for number, step in ((0, 2), (1, 1)):
        pairs = np.frombuffer(b"".join(frame.payload for frame in frames if frame.number == number), np.uint64)
        assert pairs.reshape(-1, 2).tolist() == [[100 + 2 * n, n] for n in range(0, count, step)]


def test_an_event_that_never_ran_is_no_zero_and_an_estimate_is_called_one():
    status = Status(coverage=((0.0, 0.25, 1.0),), warnings=("c [package 0] is incomplete.",))
    chunks = [Chunk(ChunkKind.ROWS, 0, np.array([5, 0, 0, 40, 7, 0], np.uint64).tobytes())]
    clock = HostClock(MARKS.pack(0, 0, 0, 10, 10, 10), [], follows_ntp=False)
    frames = list(hand_over(HEADER, chunks, status, [f"{name} [package 0]" for name in "abc"], clock))
    gap, never, estimate = (frame.payload.decode() for frame in frames if frame.kind.name == "NOTE")
    assert "incomplete" in gap and "a [package 0]" in never and "b [package 0] had one for 25.0%" in estimate
    assert [frame.number for frame in frames if frame.kind.name == "SAMPLES"] == [1, 2]
