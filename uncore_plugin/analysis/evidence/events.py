"""A count that each thread has of its own, and which rows of the profile it fell into."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.evidence.arrays import Indices, add_by
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_SHORTEST_S = 1e-9
"""Samples with one time stamp are taken to be so far apart."""
_MUCH_IN_DOUBT = 0.1
"""Of the events. With that share lost or guessed, it is the main cause of wide bounds."""


class Portions(NamedTuple):
    """One thread's events in the order of time. Portion `k` lies in `row[k]`, or outside all rows if that is -1."""

    time: Floats
    """When each sample was taken. For a counter, when each portion began, and then when the last one ended."""
    row: Indices
    amount: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnEvents:
    """They come from samples by count, or from a counter that was read at each entry and exit."""

    name: str
    threads: Mapping[int, Portions]
    is_sampled: bool
    rows: int
    lost: float = 0.0
    """The share of the events whose samples were lost."""
    guessed: float = 0.0
    """The share whose samples may have the wrong callers."""

    @property
    def is_incomplete(self) -> bool:
        return self.lost + self.guessed > _MUCH_IN_DOUBT

    def by_row(self, threads: Floats) -> Floats:
        """`threads` are 1 for those that count, and else 0."""
        amounts = np.zeros(self.rows)
        for each in self.of(threads):
            add_by(each.row, each.amount, amounts)
        return amounts

    def of(self, threads: Floats) -> list[Portions]:
        return [each for number, each in self.threads.items() if threads[number]]

    @cached_property
    def segments(self) -> Mapping[int, Segments]:
        """Between two samples one period has passed. Its first half is taken to be the earlier one's."""
        found = {}
        for number, each in self.threads.items():
            time, row, amount = _halves(each) if self.is_sampled else each
            density = amount / np.maximum(np.diff(time), _SHORTEST_S)
            found[number] = Segments(time, np.append(row, np.int32(-1)), np.append(density, 0).astype(np.float32))
        return found

    def in_windows(self, threads: Floats, windows: Windows, outside_rows: bool = False) -> Floats:
        """The threads' events in each window: all, or only those in no row."""
        found = np.zeros(len(windows))
        for each in self.of(threads):
            time, row, amount = _halves(each) if self.is_sampled else each
            so_far = np.append(0, np.cumsum(amount * (row < 0) if outside_rows else amount))
            found += np.interp(windows.ends, time, so_far) - np.interp(windows.starts, time, so_far)
        return found

    def period(self, threads: Floats) -> float:
        """What the sample stands for in which a random event lies. 0 for a counter."""
        own = self.of(threads) if self.is_sampled else []
        return sum(float(each.amount @ each.amount) for each in own) / (sum(each.amount.sum() for each in own) or 1)

    def usual_gap_s(self, threads: Floats) -> float:
        """The mean time from one sample of a thread to its next."""
        own = [each for each in self.of(threads) if self.is_sampled]
        return sum(each.time[-1] - each.time[0] for each in own) / max(sum(len(each.time) - 1 for each in own), 1)


def _halves(samples: Portions) -> Portions:
    """Each sample as two portions, one up to it and one from it on."""
    time = np.maximum.accumulate(samples.time - _SHORTEST_S * np.arange(len(samples.time)))
    time += _SHORTEST_S * np.arange(len(time))
    gaps = np.diff(time) if time[1:].size else np.full(1, _SHORTEST_S)
    edges = np.empty(2 * len(time) + 1)
    edges[0], edges[1::2], edges[-1] = time[0] - gaps[0] / 2, time, time[-1] + gaps[-1] / 2
    edges[2:-1:2] = (time[:-1] + time[1:]) / 2
    return Portions(edges, np.repeat(samples.row, 2), np.repeat(samples.amount / 2, 2))
