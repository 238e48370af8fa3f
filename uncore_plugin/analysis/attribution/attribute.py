"""Finds the threads that share each series, and takes it through occupancy and the methods to rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np
from threadpoolctl import threadpool_limits

from uncore_plugin.analysis.attribution.call_tree import call_tree
from uncore_plugin.analysis.attribution.equal import Shares, split_equally
from uncore_plugin.analysis.attribution.estimates import Estimates
from uncore_plugin.analysis.attribution.host_fit import estimate_all, sharing
from uncore_plugin.analysis.attribution.occupancy import Occupancy, ThreadGroup
from uncore_plugin.analysis.attribution.regions import RegionSet
from uncore_plugin.analysis.attribution.rows import SeriesRows, rows_of, times_of
from uncore_plugin.analysis.attribution.stays import host_stays
from uncore_plugin.analysis.attribution.views import ByOwner, ByPath, ByRegion, View
from uncore_plugin.analysis.series.series_data import Floats, SeriesData
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.series.windows import Windows
from uncore_plugin.analysis.summary.summary import CallPath, RegionTime
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import Progress


@dataclass
class Attribution:
    series: list[SeriesRows]
    """In the order of the trace's series."""
    times: list[RegionTime] = field(default_factory=list)
    paths: dict[str, CallPath] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    foreign: dict[int, float] = field(default_factory=dict)
    """By series, its `Estimates.foreign`."""
    near_limit: dict[str, Floats] = field(default_factory=lambda: defaultdict(lambda: np.zeros(2)))
    """By row, the sum of the memory series' `Estimates.near_limit`."""


@dataclass(frozen=True)
class Question:
    by: str = "region"
    """The rows are the regions, unless this is `path`, `thread` or `rank`."""
    fitted: bool = True
    """Else the estimates are the equal split's."""
    near_limit: Mapping[int, Windows] = field(default_factory=dict)
    """By memory series, when its package ran near its limit."""


def attribute(data: TraceData, regions: RegionSet, question: Question, progress: Progress) -> Attribution:
    result = Attribution([SeriesRows()] * len(data.series))
    if not regions.threads:
        return result
    threads: dict[str, list[Location]] = defaultdict(list)
    for thread in regions.threads:
        threads[thread.host].append(thread)
    series: dict[str, list[int]] = {host: [] for host in threads}
    for index, info in enumerate(data.infos):
        series.setdefault(info.host, []).append(index)
    # The matrices are small. More threads would only wait for each other, and change the last digits.
    with threadpool_limits(1, "blas"):
        for done, (host, indices) in enumerate(series.items()):
            progress("Attributing", done / len(series))
            _Host(data, regions, question, threads[host]).add_rows(indices, result)
    return result


class _Host:
    def __init__(self, data: TraceData, regions: RegionSet, question: Question, threads: list[Location]) -> None:
        self._data = data
        self._threads = threads
        self._fitted = question.fitted
        self._near_limit = question.near_limit
        self._sampled = regions.period_s > 0
        self._everyone = ThreadGroup([regions.threads[thread] for thread in threads], len(regions.names))
        self._view = _view(regions, question.by, threads, self._everyone)
        if not isinstance(self._view, ByRegion):
            self._everyone = self._group(threads)

    def _group(self, threads: Sequence[Location]) -> ThreadGroup:
        return ThreadGroup([self._view.events(thread) for thread in threads], len(self._view.names))

    def _keeps_events(self, thread: Location) -> bool:
        """Whether the view has the very events that a thread's own counters were read among."""
        return not self._sampled and len(self._view.events(thread)) == len(self._view.regions.threads[thread])

    def add_rows(self, indices: Sequence[int], result: Attribution) -> None:
        data, view = self._data, self._view
        if self._threads:
            result.times += times_of(self._everyone, self._threads[0].host, view.names, sampled=self._sampled)
        if isinstance(view, ByPath):
            result.paths |= {path.region: path for path in view.paths}
            result.notes += view.notes
        fits = estimate_all(data, view, self._threads, indices, self._near_limit) if self._fitted else {}
        for index, found in fits.items():
            if found.near_limit is not None and index in data.addable:
                for row in np.flatnonzero(found.near_limit[1]).tolist():
                    result.near_limit[view.names[row]] += found.near_limit[:, row]
        result.foreign |= {index: found.foreign for index, found in fits.items() if found.foreign}
        groups: dict[tuple[Location, ...], list[int]] = defaultdict(list)
        for index in indices:
            groups[sharing(data.series[index].info, self._threads)].append(index)
        for sharers, shared in groups.items():
            group = self._everyone if len(sharers) == len(self._threads) else self._group(sharers)
            by_position = len(sharers) == 1 and self._keeps_events(sharers[0])
            for index, shares in _shares(group, data.series, shared, by_position):
                series, estimates = data.series[index], fits.get(index)
                if shares and not self._fitted and series.kind == "counter":
                    estimates = Estimates.of_equal_split(shares)
                result.series[index] = rows_of(
                    series,
                    group,
                    shares,
                    estimates,
                    everyone=self._everyone,
                    names=view.names,
                    addable=index in data.addable,
                    sampled=self._sampled,
                )


def _view(regions: RegionSet, by: str, threads: list[Location], everyone: ThreadGroup) -> View:
    tree = call_tree(regions, threads)
    host = host_stays(regions, tree, everyone.exclusive_s)
    if by == "thread":
        return ByOwner(regions, tree, host, {thread: thread.label for thread in threads})
    if by == "rank":
        return ByOwner(regions, tree, host, {thread: thread.process_name or thread.label for thread in threads})
    return (ByPath if by == "path" else ByRegion)(regions, tree, host)


def _by_time_axis(series: Sequence[SeriesData], indices: Iterable[int]) -> Iterable[list[int]]:
    digests: dict[int, bytes] = {}
    axes: dict[tuple[bytes, int], list[int]] = defaultdict(list)
    for index in indices:
        each = series[index]
        if id(each.time) not in digests:
            digests[id(each.time)] = blake2b(each.time.data).digest()
        axes[digests[id(each.time)], id(each.samples.positions) if each.info.synchronous else 0].append(index)
    return axes.values()


def _shares(
    group: ThreadGroup, series: Sequence[SeriesData], indices: Sequence[int], by_position: bool
) -> Iterator[tuple[int, Shares | None]]:
    yield from ((index, None) for index in indices if not series[index].counted)
    for together in _by_time_axis(series, (index for index in indices if series[index].counted)):
        first = series[together[0]]
        before = first.samples.positions if by_position and first.info.synchronous else None
        occupancy = Occupancy(group, first.time, before)
        yield from zip(together, split_equally(occupancy, [series[index] for index in together]), strict=True)
