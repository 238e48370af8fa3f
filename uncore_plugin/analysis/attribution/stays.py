"""Occupancy as the fit takes it: each thread's stays in the innermost region, and a column for each appetite."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.stays import add_seconds
from uncore_plugin.analysis.attribution.call_tree import CallTree, Indices
from uncore_plugin.analysis.attribution.regions import RegionSet, sums_by
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows
from uncore_plugin.trace.read.definitions import Location

MOST_COLUMNS = 256
FEWEST_SAMPLES = 12
"""Of a sampled region that gets an appetite of its own."""
_SAMPLES_A_WINDOW = 8
_MAJOR_PATH, _MAJOR_PATH_SAMPLES = 0.015, 50


@dataclass(frozen=True, eq=False)
class Stays:
    """One thread's. Stay `k` lasts from `time[k]` to `time[k + 1]`; its path and column are -1 outside regions."""

    time: Floats
    path: Indices
    column: NDArray[np.int16]


@dataclass(frozen=True, eq=False, kw_only=True)
class HostStays:
    threads: Mapping[Location, Stays]
    column_of: NDArray[np.int16]
    """By call path. The regions with the least time share columns."""
    columns: int
    usual_stay_s: float
    """The length of the stay that a random moment falls into, as a geometric mean."""
    period_s: float

    @property
    def window_s(self) -> float:
        """What a window must last for its occupancy to be worth anything."""
        return _SAMPLES_A_WINDOW * self.period_s

    def windows_to_fit(self, windows: Windows, most: int) -> Windows:
        """Too many are joined as far as that hides no stay, and then thinned."""
        needed = windows.usual_length * len(windows) / most
        return windows.joined(min(needed, self.usual_stay_s / 2)).thinned(most)

    def table(self, weights: Mapping[Location, float], windows: Windows) -> NDArray[np.float32]:
        """The threads' seconds by window and column. A last column, for the background, has the window's length."""
        table = np.zeros((len(windows), self.columns + 1), np.float32)
        for thread, weight in weights.items():
            stays = self.threads[thread]
            add_seconds(stays.time, stays.column, weight, windows.starts, windows.ends, table)
        table[:, -1] = windows.length
        return table

    def sampling_noise(self, weights: Mapping[Location, float], windows: Windows, row_weights: Floats) -> Floats:
        """The most that sampling adds to the weighted product of the table with itself.

        That is if no sample says anything about the next. Then each change of column is noise of a whole period.
        """
        size = self.columns + 1
        changes = np.zeros(size * size)
        for thread, weight in weights.items():
            stays = self.threads[thread]
            lasting = np.flatnonzero(np.diff(stays.time) > 0)
            column, moment = stays.column[lasting].astype(np.intp) % size, stays.time[lasting[1:]]
            row = np.maximum(np.searchsorted(windows.starts, moment, "right") - 1, 0)
            inside = (moment >= windows.starts[row]) & (moment < windows.ends[row])
            np.add.at(changes, column[:-1] * size + column[1:], weight**2 * row_weights[row] * inside)
        both_ways = changes.reshape(size, size) + changes.reshape(size, size).T
        noise: Floats = (np.diag(both_ways.sum(axis=0)) - both_ways) * self.period_s**2 / 2
        noise[-1] = noise[:, -1] = 0  # it stood for "outside regions", and a window's length is exact
        return noise


def host_stays(regions: RegionSet, tree: CallTree, seconds: Floats) -> HostStays:
    """`seconds` are each region's exclusive ones."""
    column_of = _sampled_columns(regions, tree) if regions.period_s else _columns(seconds, regions)[tree.region]
    of_path = np.append(column_of, np.int16(-1))
    threads = {
        thread: Stays(regions.threads[thread]["time"], paths, of_path[paths]) for thread, paths in tree.after.items()
    }
    return HostStays(
        threads=threads,
        column_of=column_of,
        columns=int(column_of.max(initial=0)) + 1,
        usual_stay_s=_usual_stay(list(threads.values())),
        period_s=regions.period_s,
    )


def _sampled_columns(regions: RegionSet, tree: CallTree) -> NDArray[np.int16]:
    """A function such as memcpy has another appetite under each caller, so a path with much time gets its own."""
    seconds = np.zeros(len(tree) + 1)
    for thread, paths in tree.after.items():
        np.add.at(seconds, paths[:-1], np.diff(regions.threads[thread]["time"]))
    seconds = seconds[:-1]
    major = seconds >= max(_MAJOR_PATH * seconds.sum(), _MAJOR_PATH_SAMPLES * regions.period_s)
    of_others = sums_by(tree.region, seconds * ~major, len(regions.names))
    columns = _columns(of_others, regions, MOST_COLUMNS - int(major.sum()))[tree.region]
    columns[major] = columns.max() + 1 + np.arange(major.sum())
    # A few more samples of such a function, under other callers, are most like those of its largest path.
    largest = np.full(len(regions.names), -1, np.int16)
    for path in sorted(np.flatnonzero(major).tolist(), key=lambda path: seconds[path]):
        largest[tree.region[path]] = columns[path]
    few = ~major & (largest >= 0)[tree.region] & (of_others < FEWEST_SAMPLES * regions.period_s)[tree.region]
    columns[few] = largest[tree.region[few]]
    return columns


def _columns(seconds: Floats, regions: RegionSet, most: int = MOST_COLUMNS) -> NDArray[np.int16]:
    """Regions with enough time get their own, then families of the others, and the rest share one."""
    least = max(FEWEST_SAMPLES * regions.period_s, 1e-12)
    columns = np.full(len(seconds), -1, np.int16)

    def largest(times: Floats, count: int) -> NDArray[np.intp]:
        order = np.argsort(-times, kind="stable")[:count]
        return order[times[order] >= least]

    own = largest(seconds, most - 1 if regions.families is None else most // 2)
    columns[own] = np.arange(len(own))
    if regions.families is not None:
        of_family = np.full(len(seconds) + int(regions.families.max()), -1, np.int16)
        kept = largest(sums_by(regions.families, seconds * (columns < 0)), most // 2 - 1)
        of_family[kept] = len(own) + np.arange(len(kept))
        columns = np.where(columns < 0, of_family[regions.families], columns)
    columns[columns < 0] = columns.max() + 1
    return columns


def _usual_stay(threads: Sequence[Stays]) -> float:
    total = weighted = 0.0
    for stays in threads:
        picked = np.arange(0, len(stays.time) - 1, 2 * (len(stays.time) // 4000) + 1)
        lengths = (stays.time[picked + 1] - stays.time[picked])[stays.column[picked] >= 0]
        lengths = lengths[lengths > 0]
        weights = lengths * (len(stays.time) / len(picked))
        total += float(weights.sum())
        weighted += float(weights @ np.log(lengths))
    return float(np.exp(weighted / total)) if total else 0.0
