"""A counter's increase in windows of time, which are its intervals or runs of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.series.series_data import Floats, SeriesData

_RUN = 64
"""Thinning keeps windows in runs of so many, as the fit compares neighbours."""


@dataclass(frozen=True, eq=False)
class Windows:
    """The windows are in order of time. Pauses and gaps lie between them."""

    starts: Floats
    ends: Floats
    amount: Floats

    @classmethod
    def of(cls, series: SeriesData) -> Windows:
        intervals = series.intervals()
        whole = cls(series.time[:-1], series.time[1:], np.maximum(intervals.amount, 0))
        return whole.where(intervals.covered > 0)

    def __len__(self) -> int:
        return len(self.amount)

    @property
    def length(self) -> Floats:
        return self.ends - self.starts

    @property
    def rate(self) -> Floats:
        return self.amount / self.length

    @property
    def mean_rate(self) -> float:
        return float(self.amount.sum() / self.length.sum())

    @property
    def usual_length(self) -> float:
        return float(np.median(self.length[:: 1 + len(self) // 1000]))

    def follows(self, lag: int = 1) -> NDArray[np.bool_]:
        """Whether there is no hole in time between each window and the one `lag` before it."""
        runs = np.cumsum(np.append(True, self.starts[1:] != self.ends[:-1]))
        return np.concatenate([np.zeros(min(lag, len(self)), bool), runs[lag:] == runs[:-lag]])

    def lie_as(self, other: Windows) -> bool:
        return np.array_equal(self.starts, other.starts) and np.array_equal(self.ends, other.ends)

    def where(self, kept: NDArray[np.bool_]) -> Windows:
        return self if kept.all() else Windows(self.starts[kept], self.ends[kept], self.amount[kept])

    def joined(self, seconds: float) -> Windows:
        """Join neighbours into windows of about that length."""
        count = round(seconds / self.usual_length)
        if count < 2:
            return self
        firsts = np.flatnonzero((np.arange(len(self)) % count == 0) | ~self.follows())
        lasts = np.append(firsts[1:], len(self)) - 1
        return Windows(self.starts[firsts], self.ends[lasts], np.add.reduceat(self.amount, firsts))

    def thinned(self, most: int) -> Windows:
        return self.where(self.thinning(most))

    def thinning(self, most: int) -> NDArray[np.bool_]:
        """Choose about `most`, spread over the whole time without a period that a program could keep step with."""
        golden = (np.arange(len(self)) // _RUN * 0.6180339887498949) % 1
        return golden < most / len(self)

    def cumulative(self, amount: Floats, times: Floats) -> Floats:
        """The sum of `amount`, which goes by window, up to each of the times."""
        sums = np.cumsum(amount)
        edges = np.column_stack([self.starts, self.ends]).ravel()
        return np.interp(times, edges, np.column_stack([sums - amount, sums]).ravel())

    def amount_in(self, other: Windows, amount: Floats | None = None) -> Floats:
        """Return the part of our amounts, or of any other figure by window, that falls into each of `other`."""
        amount = self.amount if amount is None else amount
        if self.lie_as(other):
            return amount
        return np.maximum(self.cumulative(amount, other.ends) - self.cumulative(amount, other.starts), 0)


def sum_of(series: Iterable[SeriesData]) -> Windows | None:
    """Add series up, in the windows of the first that has any."""
    whole = None
    for part in filter(len, map(Windows.of, series)):
        whole = part if whole is None else replace(whole, amount=whole.amount + part.amount_in(whole))
    return whole
