"""Finds the threads that share each series, and takes it through occupancy and a method to rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from uncore_plugin.analysis.attribution.equal import Shares, split_equally
from uncore_plugin.analysis.attribution.occupancy import Occupancy, ThreadGroup
from uncore_plugin.analysis.attribution.rows import SeriesRows, rows_of, times_of
from uncore_plugin.analysis.data import TraceData
from uncore_plugin.analysis.metrics import addable
from uncore_plugin.analysis.series import SeriesData
from uncore_plugin.analysis.summary import RegionTime
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import Progress
from uncore_plugin.trace.read.series_info import SeriesInfo


@dataclass(frozen=True)
class Attribution:
    series: Sequence[SeriesRows]
    """In the order of the trace's series."""
    times: Sequence[RegionTime] = ()


def attribute(data: TraceData, progress: Progress) -> Attribution:
    found = [SeriesRows()] * len(data.series)
    if not data.threads:
        return Attribution(found)
    threads = _Threads(data.threads)
    groups: dict[tuple[Location, ...], list[int]] = {tuple(all): [] for all in threads.by_host.values()}
    for index, info in enumerate(data.infos):
        groups.setdefault(threads.sharing(info), []).append(index)
    adding = _addable(data)
    times: list[RegionTime] = []
    done = 0
    for locations, indices in groups.items():
        group = ThreadGroup([data.threads[location] for location in locations], len(data.region_names))
        if locations and len(locations) == len(threads.by_host[locations[0].host]):
            times += times_of(group, locations[0].host, data.region_names)
        for index, shares in _shares(group, data.series, indices):
            found[index] = rows_of(data.series[index], group, shares, names=data.region_names, addable=index in adding)
            done += 1
            progress("Attributing", done / len(data.series))
        del group  # before the next one takes as much memory again
    return Attribution(found, times)


class _Threads:
    def __init__(self, locations: Iterable[Location]) -> None:
        self._by_id = {location.id: location for location in locations}
        self.by_host: dict[str, list[Location]] = defaultdict(list)
        for location in self._by_id.values():
            self.by_host[location.host].append(location)

    def sharing(self, info: SeriesInfo) -> tuple[Location, ...]:
        if info.threads is not None:
            return tuple(self._by_id[thread] for thread in info.threads if thread in self._by_id)
        return tuple(
            location
            for location in self.by_host.get(info.host, ())
            if location.runs_on_cpu and (None in (location.package, info.package) or location.package == info.package)
        )


def _addable(data: TraceData) -> set[int]:
    infos, by_name = data.infos, defaultdict(list)
    for index, info in enumerate(infos):
        by_name[info.host, info.name].append(index)
    spans = [float(each.time[-1] - each.time[0]) if each.counted else 0.0 for each in data.series]
    return {index for indices in by_name.values() for index in addable(infos, indices, spans)}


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
    group: ThreadGroup, series: Sequence[SeriesData], indices: Sequence[int]
) -> Iterator[tuple[int, Shares | None]]:
    yield from ((index, None) for index in indices if not series[index].counted)
    for together in _by_time_axis(series, (index for index in indices if series[index].counted)):
        occupancy = Occupancy.during(series[together[0]], group)
        yield from zip(together, split_equally(occupancy, [series[index] for index in together]), strict=True)
