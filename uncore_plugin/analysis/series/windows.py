"""A counter's increase in windows of time, which are its intervals or runs of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.series.series_data import Floats, SeriesData

_RUN = 64
"""Thinning keeps windows in runs of so many, as the fit compares neighbours."""


@dataclass(frozen=True, eq=False)
class Windows:
    """In order. Pauses and gaps lie between them."""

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
    def usual_length(self) -> float:
        return float(np.median(self.length[:: 1 + len(self) // 1000]))

    def follows(self, lag: int = 1) -> NDArray[np.bool_]:
        """Whether each is tied to the one `lag` before it by windows without a hole."""
        runs = np.cumsum(np.append(True, self.starts[1:] != self.ends[:-1]))
        return np.concatenate([np.zeros(min(lag, len(self)), bool), runs[lag:] == runs[:-lag]])

    def where(self, kept: NDArray[np.bool_]) -> Windows:
        return self if kept.all() else Windows(self.starts[kept], self.ends[kept], self.amount[kept])

    def joined(self, seconds: float) -> Windows:
        """Neighbours together, to about that length."""
        count = round(seconds / self.usual_length)
        if count < 2:
            return self
        firsts = np.flatnonzero((np.arange(len(self)) % count == 0) | ~self.follows())
        lasts = np.append(firsts[1:], len(self)) - 1
        return Windows(self.starts[firsts], self.ends[lasts], np.add.reduceat(self.amount, firsts))

    def thinned(self, most: int) -> Windows:
        """About so many, spread over the whole time without a period that a program could keep step with."""
        golden = (np.arange(len(self)) // _RUN * 0.6180339887498949) % 1
        return self.where(golden < most / len(self))

    def cumulative(self, amount: Floats, times: Floats) -> Floats:
        """The sum of `amount`, which goes by window, up to each of the times."""
        sums = np.cumsum(amount)
        edges = np.column_stack([self.starts, self.ends]).ravel()
        return np.interp(times, edges, np.column_stack([sums - amount, sums]).ravel())

    def amount_in(self, other: Windows, amount: Floats | None = None) -> Floats:
        """Ours, or any other figure of our windows, in the windows of `other`."""
        amount = self.amount if amount is None else amount
        if np.array_equal(self.starts, other.starts) and np.array_equal(self.ends, other.ends):
            return amount
        return np.maximum(self.cumulative(amount, other.ends) - self.cumulative(amount, other.starts), 0)
