"""When the threads were in each group of a grouping, and what the series did meanwhile."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from uncore_plugin._native.call_paths import node_spans
from uncore_plugin._native.presence import Sweep
from uncore_plugin.analysis.evidence.arrays import Indices
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.fit.parallel import in_parallel
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.series.series_data import Floats, SeriesData

_BLOCK_VALUES = 500_000
"""How many readings one sweep is given. It bounds the memory that wide traces need."""


class WhileActive(NamedTuple):
    """A whole series in the time in which any thread was in a group. For the last group: in which none was busy."""

    amount: Floats
    seconds: Floats
    covered: Floats
    """As the fields of `Intervals`."""
    length: Floats
    """The time between the series' first and last sample."""


class Spans(NamedTuple):
    """When one thread was in or below each group."""

    group: Indices
    start: Floats
    end: Floats


class Presence:
    """The calls and the times of some threads. The arrays go by group."""

    def __init__(self, grouping: Grouping, threads: Iterable[int]) -> None:
        segments = grouping.segments
        numbers = [thread for thread in threads if thread in segments]
        self._grouping, self._threads = grouping, [(segments[each].time, segments[each].row) for each in numbers]
        chosen = None if len(numbers) == len(segments) else np.isin(grouping.rows.thread, numbers)
        seconds = grouping.rows.seconds(segments[each] for each in numbers)
        self.exclusive_s, self.inclusive_s = grouping.exclusive(seconds), grouping.timing.inclusive(seconds)
        self.calls, outer_calls = grouping.calls(chosen)
        self.mean_call_s = self.inclusive_s / np.maximum(outer_calls, 1)
        self.entered = (self.calls > 0) | (self.inclusive_s > 0)
        self._times: tuple[Floats, Floats] | None = None

    @property
    def active_s(self) -> Floats:
        """The time in which any of the threads was in the group."""
        return self._active_and_alone()[0]

    @property
    def alone_s(self) -> Floats:
        """The time in which all of them that were busy were in it."""
        return self._active_and_alone()[1]

    def _active_and_alone(self) -> tuple[Floats, Floats]:
        if self._times is None:
            self._sweep(np.zeros(2), [np.zeros(1)])
        assert self._times is not None
        return self._times

    def _sweep(self, edges: Floats, columns: Sequence[Floats]) -> Floats:
        cumulative = np.zeros((len(edges), len(columns)))
        for number, column in enumerate(columns):
            np.cumsum(column, out=cumulative[1:, number])
        tree, groups = self._grouping.timing, len(self._grouping) - 1
        sweep = Sweep(self._threads, groups, edges, cumulative)
        active, alone, increases = sweep.run(tree.parent, tree.outermost.astype(np.int32, copy=False))
        self._times = active, alone
        return increases

    def while_active(self, series: Mapping[int, SeriesData]) -> Iterator[tuple[int, WhileActive]]:
        """The series that have one time axis go through a sweep together."""
        batches = []
        for indices in _by_time_axis(series):
            width = max(1, _BLOCK_VALUES // len(series[indices[0]].time))
            batches += [indices[first : first + width] for first in range(0, len(indices), width)]
        swept = in_parallel(lambda batch: self._while_active([series[index] for index in batch]), batches)
        for batch, found in zip(batches, swept, strict=True):
            yield from zip(batch, found, strict=True)

    def _while_active(self, series: Sequence[SeriesData]) -> list[WhileActive]:
        edges = series[0].time
        clocks, amounts, places = [np.diff(edges)], [], []
        for intervals in (each.intervals() for each in series):
            amounts.append(intervals.amount)
            places.append((_place_in(clocks, intervals.seconds), _place_in(clocks, intervals.covered)))
        found = self._sweep(edges, [*clocks, *amounts]).T
        pairs = zip(found[len(clocks) :], places, strict=True)
        return [WhileActive(amount, found[seconds], found[covered], found[0]) for amount, (seconds, covered) in pairs]


def spans_of(grouping: Grouping, segments: Segments) -> Spans:
    tree = grouping.timing
    row, start, end = node_spans(segments.time, segments.row, tree.parent)
    kept = tree.outermost[row] >= 0
    return Spans(tree.outermost[row[kept]], start[kept], end[kept])


def _place_in(columns: list[Floats], column: Floats) -> int:
    """Add a column, unless it is among the first few. Most series of one time axis have the same gaps, or none."""
    for place, known in enumerate(columns[:4]):
        if np.array_equal(known, column):
            return place
    columns.append(column)
    return len(columns) - 1


def _by_time_axis(series: Mapping[int, SeriesData]) -> Iterable[list[int]]:
    digests: dict[int, bytes] = {}
    axes: dict[bytes, list[int]] = defaultdict(list)
    for index, each in series.items():
        if id(each.time) not in digests:
            digests[id(each.time)] = blake2b(each.time.data).digest()
        axes[digests[id(each.time)]].append(index)
    return axes.values()
