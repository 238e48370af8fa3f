"""Compares a series with the sum of the threads' events, to find whether it counts the same thing.

The model is y = k x + b t + f: the series' amount in a window is the events times a common ratio, plus a steady
background, plus whatever another program adds in some of the windows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uncore_plugin.analysis.evidence.arrays import Flags
from uncore_plugin.analysis.evidence.events import OwnEvents
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_SAMPLES_A_WINDOW = 8
"""Of each thread. Its count up to a moment is only known to a period, which must be little beside a window's."""
_FEWEST_WINDOWS = 12
_QUIET = 0.002
"""A window with less than this share of the mean rate of events shows the background."""
_CLOSE = 0.15
"""The events may lack so much of what they cause, as real ones lack some prefetches, and still be what is counted."""
_TIMING = 0.02
"""Of a window's amount. Counts that are read at slightly different moments differ by so much."""
_DEVIATIONS = 3
_SAME_TOTAL, _SAME_COURSE = 0.01, 0.05
"""Of the total: how far the two totals may differ, and how far the sums up to any moment."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    events: OwnEvents
    windows: Windows
    counts: Floats
    """The events by window."""
    noise: Floats
    """By window, the standard deviation of `counts`."""
    background: float
    """The series' rate while the threads cause no event, or 0 if there is no such time."""

    @property
    def excess(self) -> Floats:
        """By window, what the series has beyond the background."""
        return self.windows.amount - self.background * self.windows.length

    @property
    def overall_ratio(self) -> float:
        return max(float(self.excess.sum()), 0.0) / float(self.counts.sum())

    @property
    def misfit(self) -> float:
        """The share of the series that one ratio puts into the wrong windows."""
        return float(np.abs(self.excess - self.overall_ratio * self.counts).sum() / self.windows.amount.sum())

    def tolerance(self, ratio: float) -> Floats:
        """By window, how far a series that is the events times `ratio` may seem to be from that."""
        tolerance: Floats = ratio * np.hypot(_DEVIATIONS * self.noise, _TIMING * self.counts)
        return tolerance

    def undisturbed(self, ratio: float) -> Flags:
        """The windows to which no other program has added much, if the series is about the events times `ratio`."""
        calm: Flags = self.excess <= (1 + _CLOSE) * ratio * self.counts + self.tolerance(ratio)
        return calm

    def is_same_count(self, unit: float) -> bool:
        """Whether the two agree but for the moments at which they were read, which are uncertain on a busy node."""
        ahead, total = np.cumsum(self.excess - unit * self.counts), float(self.windows.amount.sum())
        return bool(abs(ahead[-1]) < _SAME_TOTAL * total and np.abs(ahead).max() < _SAME_COURSE * total)

    def unit_among(self, units: Sequence[float]) -> float | None:
        """What one event is worth, if the series has at least that for each, and often not much more."""
        for unit in units:
            expected, calm = unit * self.counts, self.undisturbed(unit)
            lacking = np.maximum(expected - self.excess - self.tolerance(unit), 0).sum()
            is_reached = self.excess.sum() > (1 - _CLOSE / 3) * expected.sum() and lacking < _TIMING * expected.sum()
            is_usual = expected[calm].sum() > expected.sum() / 5
            if is_reached and is_usual and self.excess[calm].sum() < (1 + _CLOSE) * expected[calm].sum():
                return unit
        return None


def compare(events: OwnEvents, threads: Floats, series: Windows) -> Comparison | None:
    """None if the threads had no event while the series was counted."""
    longest = float(series.length.sum()) / _FEWEST_WINDOWS
    windows = series.joined(min(_SAMPLES_A_WINDOW * events.usual_gap_s(threads), longest))
    counts = events.in_windows(threads, windows)
    if not counts.any():
        return None
    quiet = events.in_windows(threads, series) < _QUIET * series.length * counts.sum() / windows.length.sum()
    quietest = float(windows.rate.min())
    background = min(float(np.median(series.rate[quiet])), quietest) if quiet.any() else 0.0
    return Comparison(
        events=events, windows=windows, counts=counts, noise=_noise(events, threads, windows), background=background
    )


def _noise(events: OwnEvents, threads: Floats, windows: Windows) -> Floats:
    """At each end of a window, a thread has done a uniform part of its current period."""
    variance = np.zeros(len(windows))
    for each in events.of(threads) if events.is_sampled else ():
        for edge in (windows.starts, windows.ends):
            variance += each.amount.take(np.searchsorted(each.time, edge), mode="clip") ** 2 / 12
    return np.sqrt(variance)
