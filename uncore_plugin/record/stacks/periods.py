"""Keeps the rate of samples by count near that of the samples by time.

Linux cannot change the period of the events that a program's threads have inherited, and its own frequency mode drops
counts and favours the code that begins a burst. So a count is opened with several fixed periods, and one of them is in
use at a time. Each sample then stands for exactly its period.

A software event needs no counter, so a second one runs beside it, in the other ring, and stands in for lost samples.
There must be no third: from Linux 6.3 on, the samples of one fault can all get the id of the first event that takes
one. `Generator.repeats_id` saves the second from that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from uncore_plugin.events.model import Scope
from uncore_plugin.plan.model import SampledCount

_MOST_EVENTS_A_THREAD = 512
"""For one count. The kernel copies each event for each new thread, and switching a period visits every copy."""
_SAMPLES_A_TIME_SAMPLE = 2
"""What a count may take in the long run."""
_TIME_SAMPLES_TO_JUDGE = 50


class _Ladder(NamedTuple):
    """The periods are primes, so that samples do not keep step with a loop."""

    periods: tuple[int, ...]
    """The most needed first: a large node gets only the first two."""
    first: int
    """The shortest that may be used before the program's rate is known."""
    allowances: tuple[int, int]
    """The samples that the shortest period, and that each other, may take beyond the long-run rate."""
    most_a_second: int
    """About so many events can a core cause."""


_SOFTWARE = _Ladder((509, 1, 23), 1, (40_000, 10_000), 2_000_000)
"""A program with few page faults gets each of them sampled."""
_MEMORY_LINES = _Ladder((50_021, 400_009, 6_257, 787), 6_257, (2_000, 2_000), 10**10 // 64)
_ANY_CORE_EVENT = _Ladder((1_250_003, 20_000_003, 78_137, 4_889, 307), 1_250_003, (2_000, 2_000), 10**9)
_ACCESSES = _Ladder((100_003, 1_600_033, 6_257, 787), 100_003, (2_000, 2_000), 10**9)


class Periods:
    """The periods of one count, from the shortest to the longest, and which of them is in use."""

    def __init__(self, count: SampledCount, fixed: int | None, copies: int) -> None:
        """Each event is opened `copies` times for a task, as it may run on so many CPUs."""
        self.is_software = count.series.events[0].scope is not Scope.CORE
        ladder = _SOFTWARE if self.is_software else _MEMORY_LINES if count.series.unit == "B" else _ANY_CORE_EVENT
        ladder, fixed = _ACCESSES if count.access else ladder, None if count.is_for_objects else fixed
        most = max(2, _MOST_EVENTS_A_THREAD // (copies * len(count.series.events)))
        self.periods: Sequence[int] = [fixed] if fixed else sorted(ladder.periods[:most])
        self.is_fixed = bool(fixed)
        self.most_a_second = ladder.most_a_second
        self.current = next((step for step, period in enumerate(self.periods) if period >= ladder.first), 0)
        self._lowest = 0
        """A period that was too short once is not used again."""
        self._allowances = ladder.allowances
        self._begin()

    def _begin(self) -> None:
        self._allowance = self._credit = self._allowances[self.current > 0]
        self._samples = self._time_samples = 0

    def update(self, samples: int, time_samples: int, *, has_overflowed: bool = False) -> bool:
        """Take in a batch's samples of both kinds. Return whether another period is in use now."""
        self._credit = min(self._credit + _SAMPLES_A_TIME_SAMPLE * time_samples - samples, self._allowance)
        self._samples += samples
        self._time_samples += time_samples
        is_too_short = self._credit < 0 or (has_overflowed and not self.is_software)
        if is_too_short and self.current + 1 < len(self.periods):
            self.current = self._lowest = self.current + 1
        elif self.current > self._lowest and self._time_samples >= _TIME_SAMPLES_TO_JUDGE:
            at_shorter = (self._samples + 1) * self.periods[self.current] / self.periods[self.current - 1]
            is_too_long, self._samples, self._time_samples = at_shorter < self._time_samples, 0, 0
            if not is_too_long:
                return False
            self.current -= 1
        else:
            return False
        self._begin()
        return True
