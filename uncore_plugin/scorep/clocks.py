"""Puts the recording's time stamps on the host's clock.

The recording uses CLOCK_MONOTONIC, whose rate NTP keeps adjusting, and the host a counter of constant rate. A straight
line between the two can be off by many intervals in the middle of a long run. So stamps go first to
CLOCK_MONOTONIC_RAW along marks taken during the run, and from there in a straight line to the host's clock.
"""

from __future__ import annotations

import struct
import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

MARKS = struct.Struct("=6Q")

_MOST_POINTS = 4096
_SLOWEST_READING_NS = 20_000


class Mark(NamedTuple):
    """One moment on three clocks, as the library read them."""

    monotonic_ns: int
    raw_ns: int
    host: int


class Drift:
    """Pairs of CLOCK_MONOTONIC and CLOCK_MONOTONIC_RAW, which thin out as the run goes on."""

    def __init__(self) -> None:
        self.points: list[tuple[int, int]] = []
        self.period_s = 1.0

    def observe(self) -> None:
        for _ in range(8):
            before, raw, after = (
                time.monotonic_ns(),
                time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW),
                time.monotonic_ns(),
            )
            if after - before < _SLOWEST_READING_NS:
                self.points.append(((before + after) // 2, raw))
                break
        if len(self.points) > _MOST_POINTS:
            del self.points[1::2]
            self.period_s *= 2


class HostClock:
    def __init__(self, marks: bytes, drift: Sequence[tuple[int, int]], *, follows_ntp: bool) -> None:
        numbers = MARKS.unpack(marks)
        start, end = Mark(*numbers[:3]), Mark(*numbers[3:])
        points = [start[:2], *(point for point in drift if start.monotonic_ns < point[0] < end.monotonic_ns), end[:2]]
        self._knots = [monotonic for monotonic, _ in points]
        steady = self._knots if follows_ntp else [raw for _, raw in points]
        ticks, span = max(end.host - start.host, 0), max(steady[-1] - steady[0], 1)
        self._host = [start.host + (moment - steady[0]) * ticks // span for moment in steady]
        # The last sample comes after the last mark. From there on, the run's mean rate holds.
        self._knots.append(self._knots[-1] + span)
        self._host.append(self._host[-1] + ticks)

    def convert(self, stamps: Sequence[int]) -> list[int]:
        """`stamps` do not fall, and none is before the first mark."""
        converted: list[int] = []
        last = len(self._knots) - 2
        while (done := len(converted)) < len(stamps):
            piece = min(max(bisect_right(self._knots, stamps[done]) - 1, 0), last)
            (begin, end), (origin, goal) = self._knots[piece : piece + 2], self._host[piece : piece + 2]
            until = len(stamps) if piece == last else max(bisect_left(stamps, end, done), done + 1)
            slope = (goal - origin) / max(end - begin, 1)
            converted += [origin + int((stamp - begin) * slope) for stamp in stamps[done:until]]
        return converted
