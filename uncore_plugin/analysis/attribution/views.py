"""The rows that a host's stays are added up to: regions, call paths, threads or ranks.

A view divides the stays into cells, each within one row and one column of the fit.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.attribution.call_tree import CallTree, Indices
from uncore_plugin.analysis.attribution.regions import RegionSet, sums_by
from uncore_plugin.analysis.attribution.stays import HostStays
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.summary import CallPath
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import ENTER, OUTERMOST, Events

PATH_SEPARATOR = " > "
MOST_PATHS = 5000
_DEEPEST = 128


class View(ABC):
    names: Sequence[str]
    row_of_cell: Indices
    column_of_cell: NDArray[np.int16]

    def __init__(self, regions: RegionSet, tree: CallTree, host: HostStays) -> None:
        self.regions = regions
        self.tree = tree
        self.host = host

    @property
    def cells(self) -> int:
        return len(self.row_of_cell)

    @abstractmethod
    def events(self, thread: Location) -> Events:
        """The thread's, with rows in place of regions."""

    def cells_of(self, thread: Location) -> Indices:
        """By stay. -1 is outside regions."""
        return self.tree.after[thread]

    def exclusive(self, cells: Floats) -> Floats:
        return sums_by(self.row_of_cell, cells, len(self.names))

    @abstractmethod
    def inclusive(self, cells: Floats) -> Floats: ...

    def seconds(self, weights: Mapping[Location, float]) -> Floats:
        """By cell."""
        seconds = np.zeros(self.cells + 1)
        for thread, weight in weights.items():
            np.add.at(seconds, self.cells_of(thread)[:-1], weight * np.diff(self.host.threads[thread].time))
        return seconds[:-1]

    @cached_property
    def _regions_in_columns(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The pairs of a region and a column that it has a part in."""
        pairs = np.unique(self.tree.region.astype(np.int64) * self.host.columns + self.host.column_of)
        return np.divmod(pairs, self.host.columns)

    @cached_property
    def _pooled(self) -> NDArray[np.bool_]:
        """By column, whether several regions share it."""
        return np.bincount(self._regions_in_columns[1], minlength=self.host.columns) > 1

    @cached_property
    def only_pooled(self) -> NDArray[np.bool_]:
        """By row, whether it has no appetite of its own."""
        entered = self.seconds(dict.fromkeys(self.host.threads, 1.0)) > 0 if self._pooled.any() else np.ones(self.cells)
        return ~self.exclusive(np.where(self._pooled[self.column_of_cell], 0.0, entered)).astype(bool)

    def bounds(
        self, cells: Floats, weights: Mapping[Location, float], low: Floats, high: Floats
    ) -> tuple[Floats, Floats]:
        """From those of the columns. A cell has its part of them, and its departure from its part of the time."""
        column, seconds = self.column_of_cell, self.seconds(weights)
        amount = sums_by(column, cells, len(low))[column]
        by_time = seconds / np.maximum(sums_by(column, seconds, len(low)), 1e-300)[column]
        part = np.maximum(by_time, np.divide(cells, amount, out=np.zeros(len(cells)), where=amount > 0))
        # Samples are counted, so a small cell's time is itself uncertain.
        chance = 2 * np.sqrt(self.host.period_s * (1 - np.minimum(by_time, 1)) / np.maximum(seconds, 1e-12))
        margin = np.abs(cells - by_time * amount) / 2 + chance * cells
        own = ~self._pooled[column]
        lows = np.maximum(cells - part * (amount - low[column]) - margin, 0) * own
        highs = (cells + part * (high[column] - amount) + margin) * own
        # A row may have all of each pool that it has a part in.
        shared = ~own & (seconds > 0)
        row, pool = np.divmod(
            np.unique(self.row_of_cell[shared].astype(np.int64) * len(low) + column[shared]), len(low)
        )
        return self.exclusive(lows), self.exclusive(highs) + sums_by(row, high[pool], len(self.names))


class ByRegion(View):
    def __init__(self, regions: RegionSet, tree: CallTree, host: HostStays) -> None:
        super().__init__(regions, tree, host)
        self.names = regions.names
        self.row_of_cell = tree.region
        self.column_of_cell = host.column_of

    def events(self, thread: Location) -> Events:
        return self.regions.threads[thread]

    def inclusive(self, cells: Floats) -> Floats:
        sums = self.tree.subtrees(cells)
        sums *= self.tree.outermost
        return self.exclusive(sums)

    def bounds(
        self, cells: Floats, weights: Mapping[Location, float], low: Floats, high: Floats
    ) -> tuple[Floats, Floats]:
        region, column = self._regions_in_columns
        rows = len(self.names)
        return sums_by(region, (low * ~self._pooled)[column], rows), sums_by(region, high[column], rows)


class ByPath(View):
    """The paths with the least time are part of their parent's row."""

    def __init__(self, regions: RegionSet, tree: CallTree, host: HostStays) -> None:
        super().__init__(regions, tree, host)
        self.column_of_cell = host.column_of
        self.row_of_cell = np.arange(len(tree), dtype=np.int32)
        kept = tree.parent < 0
        kept[np.argsort(-tree.subtrees(self.seconds(dict.fromkeys(host.threads, 1.0))), kind="stable")[:MOST_PATHS]] = (
            True
        )
        kept &= ~self._too_deep()
        self._kept = kept
        note = f"Only the {MOST_PATHS:,} call paths with the most time, to a depth of {_DEEPEST}, have rows."
        self.notes = [] if kept.all() else [f"{note} The others count for their callers."]
        while not kept[self.row_of_cell].all():
            self.row_of_cell = np.where(kept[self.row_of_cell], self.row_of_cell, tree.parent[self.row_of_cell])
        self.row_of_cell = (np.cumsum(kept, dtype=np.int32) - 1)[self.row_of_cell]
        parents = np.where(tree.parent < 0, -1, self.row_of_cell[tree.parent])[kept].tolist()
        self.paths: list[CallPath] = []
        for parent, region in zip(parents, tree.region[kept].tolist(), strict=True):
            above, name = None if parent < 0 else self.paths[parent].region, regions.names[region]
            self.paths.append(CallPath(name if above is None else above + PATH_SEPARATOR + name, above, name))
        self.names = [path.region for path in self.paths]

    def _too_deep(self) -> NDArray[np.bool_]:
        """A path's name holds all its callers', so deep recursion would take memory by the square."""
        ancestor = self.tree.parent
        for _ in range(_DEEPEST.bit_length() - 1):
            ancestor = np.where(ancestor < 0, -1, ancestor[ancestor])
        return ancestor >= 0

    def events(self, thread: Location) -> Events:
        events, after = self.regions.threads[thread].copy(), self.tree.after[thread]
        path = np.where(events["flags"] & ENTER, after, np.roll(after, 1))
        events["parent"] = np.where(events["parent"] < 0, -1, self.row_of_cell[self.tree.parent[path]])
        events["region"] = self.row_of_cell[path]
        events["flags"] |= OUTERMOST
        kept: Events = events[self._kept[path] | (events["parent"] < 0)]
        return kept

    def inclusive(self, cells: Floats) -> Floats:
        return self.tree.subtrees(cells)[self._kept]


class ByOwner(View):
    """A row for each thread, or for each set of threads with one label."""

    def __init__(self, regions: RegionSet, tree: CallTree, host: HostStays, labels: Mapping[Location, str]) -> None:
        super().__init__(regions, tree, host)
        self.names = list(dict.fromkeys(labels.values()))
        rows = {name: row for row, name in enumerate(self.names)}
        self._rows = {thread: rows[label] for thread, label in labels.items()}
        self.row_of_cell = np.repeat(np.arange(len(rows), dtype=np.int32), host.columns)
        self.column_of_cell = np.tile(np.arange(host.columns, dtype=np.int16), len(rows))

    def events(self, thread: Location) -> Events:
        events = self.regions.threads[thread]
        outermost: Events = events[events["parent"] < 0]
        outermost["region"] = self._rows[thread]
        return outermost

    def cells_of(self, thread: Location) -> Indices:
        column = self.host.threads[thread].column.astype(np.int32)
        return np.where(column < 0, -1, self._rows[thread] * self.host.columns + column)

    def inclusive(self, cells: Floats) -> Floats:
        return self.exclusive(cells)
