"""Books the increase of each series on regions. docs/analysis.md states the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.shares import share
from uncore_plugin.analysis.metrics import addable
from uncore_plugin.analysis.series import Floats, Intervals, Series
from uncore_plugin.analysis.summary import RegionRow, RegionTime, ratio
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import ENTER, OUTERMOST, REGION_EVENT, Progress
from uncore_plugin.trace.read.series_info import Mode, SeriesInfo

_EXCLUSIVE, _INCLUSIVE, _ACTIVE, _ALONE = range(4)
_SHORT_INTERVALS = 2
"""A region is short if its mean call lasts fewer sample intervals than this."""
_BLOCK_VALUES = 8_000_000
"""How many increases one sweep is given. It bounds the memory that wide traces need."""
_SLICE_EVENTS = 1 << 20

Events = NDArray[np.void]


class Crew:
    """The threads that share a series, with their region events in one order of time."""

    def __init__(self, threads: Sequence[Events], regions: int) -> None:
        self.threads, self.regions = len(threads), regions
        self.events = _interleave(threads)
        self.calls = np.zeros(regions, np.int64)
        outer_calls, self.inclusive_s, self.exclusive_s = np.zeros((3, regions))
        for first in range(0, len(self.events), _SLICE_EVENTS):
            events = self.events[first : first + _SLICE_EVENTS]
            region, entered, outer = events["region"], events["flags"] & ENTER > 0, events["flags"] & OUTERMOST > 0
            signed = np.where(entered, -events["time"], events["time"])
            self.calls += np.bincount(region[entered], minlength=regions)
            outer_calls += np.bincount(region[entered & outer], minlength=regions)
            self.inclusive_s += np.bincount(region, signed * outer, regions)
            self.exclusive_s += np.bincount(region, signed, regions)
            self.exclusive_s -= np.bincount(events["parent"] + 1, signed, regions + 1)[1:]
        self.mean_call_s = self.inclusive_s / np.maximum(outer_calls, 1)
        self.entered: list[int] = np.flatnonzero(self.calls).tolist()
        span = self.events["time"][[0, -1]] if len(self.events) else np.zeros(2)
        whole = self.share(span, np.array([0, len(self.events)]), [np.diff(span)])[:, :, 0]
        self.active_s, self.alone_s = whole[:, _ACTIVE], whole[:, _ALONE]

    def share(self, edges: Floats, before: NDArray[np.int64], columns: list[Floats], squared: bool = False) -> Floats:
        return share(self.events, self.regions, self.threads, edges, before, np.column_stack(columns), squared)

    def before(self, series: Series) -> NDArray[np.int64]:
        """How many events precede each sample. On the series' own thread that settles equal time stamps."""
        if series._info.synchronous:
            return series._samples.positions
        return np.searchsorted(self.events["time"], series.time)


def _interleave(threads: Sequence[Events]) -> Events:
    if len(threads) < 2:
        return threads[0] if threads else np.empty(0, REGION_EVENT)
    order = np.argsort(np.concatenate([events["time"] for events in threads]), kind="stable")
    opaque = f"V{REGION_EVENT.itemsize}"  # NumPy copies these far faster than records with fields
    return np.concatenate([events.view(opaque) for events in threads]).take(order).view(REGION_EVENT)


@dataclass(frozen=True)
class Booking:
    """One series' share of each region. The arrays go by region, "no region" last, then by kind of share."""

    amount: Floats
    seconds: Floats
    covered: Floats
    length: Floats
    stray: float


def _book(crew: Crew, group: Sequence[Series]) -> Iterator[Booking]:
    """`group` has one time axis, so its series go through the sweep together."""
    edges, before = group[0].time, crew.before(group[0])
    length, width = np.diff(edges), max(1, _BLOCK_VALUES // len(edges))
    for first in range(0, len(group), width):
        block = group[first : first + width]
        clocks, amounts, plan = [length], [], []
        for series in block:
            intervals = series._intervals()
            amounts.append(intervals.amount)
            places = _index(clocks, intervals.seconds), _index(clocks, intervals.covered)
            plan.append((*places, intervals.stray, _ramp(crew, series, intervals, before)))
        totals = crew.share(edges, before, [*clocks, *amounts])
        for column, (seconds, covered, stray, ramp) in enumerate(plan, len(clocks)):
            yield Booking(totals[..., column] + ramp, totals[..., seconds], totals[..., covered], totals[..., 0], stray)


def _index(columns: list[Floats], column: Floats) -> int:
    for index, known in enumerate(columns[:4]):
        if np.array_equal(known, column):
            return index
    columns.append(column)
    return len(columns) - 1


def _ramp(crew: Crew, series: Series, intervals: Intervals, before: NDArray[np.int64]) -> Floats | float:
    """What a gauge's slope within each interval adds to the interval's mean."""
    if series._mode is not Mode.LEVEL:
        return 0.0
    rise = [np.where(intervals.left_out, 0, np.diff(series.values)) * intervals.covered / 2]
    return (crew.share(series.time, before, rise, squared=True) - crew.share(series.time, before, rise))[..., 0]


def _rows(crew: Crew, series: Series, booking: Booking | None, names: Sequence[str], adds: bool) -> Iterator[RegionRow]:
    info = series._info
    place = info.name, info.host, info.package, info.box, info.location
    chosen = [*crew.entered, crew.regions]
    if booking:
        amounts, seconds, covered = (a[chosen].tolist() for a in (booking.amount, booking.seconds, booking.covered))
    for row, region in enumerate(chosen):
        named = region < crew.regions
        active = float(crew.active_s[region] if named else booking.length[region, _ACTIVE] if booking else 0)
        shared = _fraction(active - float(crew.alone_s[region]), active) if named else 0.0
        short = named and not info.synchronous and crew.mean_call_s[region] < _SHORT_INTERVALS * series._interval
        exclusive = inclusive = rate = None
        coverage: float | None = 0.0
        if booking:
            coverage = _fraction(covered[row][_ACTIVE], active)
            if series.kind == "gauge":
                exclusive, inclusive = (ratio(amounts[row][k], seconds[row][k]) for k in (_EXCLUSIVE, _INCLUSIVE))
            else:
                stray = 0.0 if named else booking.stray
                exclusive, inclusive = amounts[row][_EXCLUSIVE] + stray, amounts[row][_INCLUSIVE] + stray
                rate = ratio(amounts[row][_ACTIVE], seconds[row][_ACTIVE])
        name, calls = (names[region], int(crew.calls[region])) if named else (None, 0)
        figures = exclusive, inclusive, rate, shared, coverage
        yield RegionRow(name, *place, calls, *figures, info.unit, series.kind, active, bool(short), adds)


def _fraction(part: float, whole: float) -> float | None:
    return round(min(1.0, max(0.0, part / whole)), 9) if whole > 0 else None


class Attribution:
    """`rows[i]` are the region rows of `series[i]`, and `tallies[i]` its inclusive count and time by region."""

    def __init__(
        self,
        series: Sequence[Series],
        threads: Mapping[Location, Events],
        names: Sequence[str],
        progress: Progress,
    ) -> None:
        self.rows: list[list[RegionRow]] = [[] for _ in series]
        self.tallies: list[dict[str | None, tuple[float | None, float]]] = [{} for _ in series]
        self.times: list[RegionTime] = []
        if not threads:
            return
        self._by_id = {location.id: location for location in threads}
        self._by_host: dict[str, list[Location]] = defaultdict(list)
        for location in threads:
            self._by_host[location.host].append(location)
        crews: dict[tuple[Location, ...], list[int]] = {tuple(all): [] for all in self._by_host.values()}
        for index, each in enumerate(series):
            crews.setdefault(self._sharers(each._info), []).append(index)
        done, adding = 0, _addable(series)
        for locations, indices in crews.items():
            crew = Crew([threads[location] for location in locations], len(names))
            if locations and len(locations) == len(self._by_host[locations[0].host]):
                self.times += _times(crew, locations[0].host, names)
            for index, booking in _bookings(crew, series, indices):
                self.rows[index] = list(_rows(crew, series[index], booking, names, index in adding))
                self.tallies[index] = _tallies(crew, booking, self.rows[index])
                done += 1
                progress("Attributing", done / len(series))
            del crew  # before the next one takes as much memory again

    def _sharers(self, info: SeriesInfo) -> tuple[Location, ...]:
        if info.threads is not None:
            return tuple(self._by_id[thread] for thread in info.threads if thread in self._by_id)
        return tuple(
            location
            for location in self._by_host.get(info.host, ())
            if location.runs_on_cpu
            and (None in (location.package, info.package) or location.package == info.package)
        )


def _addable(series: Sequence[Series]) -> set[int]:
    by_name = defaultdict(list)
    for index, each in enumerate(series):
        by_name[each.host, each.name].append(index)
    infos = [each._info for each in series]
    spans = [float(each.time[-1] - each.time[0]) if each._counted else 0.0 for each in series]
    return {index for indices in by_name.values() for index in addable(infos, indices, spans)}


def _bookings(crew: Crew, series: Sequence[Series], indices: Sequence[int]) -> Iterator[tuple[int, Booking | None]]:
    digests: dict[int, bytes] = {}
    groups: dict[tuple[bytes, int], list[int]] = defaultdict(list)
    for index in indices:
        each = series[index]
        if not each._counted:
            yield index, None
            continue
        if id(each.time) not in digests:
            digests[id(each.time)] = blake2b(each.time.data).digest()
        groups[digests[id(each.time)], id(each._samples.positions) if each._info.synchronous else 0].append(index)
    for group in groups.values():
        yield from zip(group, _book(crew, [series[index] for index in group]), strict=True)


def _tallies(
    crew: Crew, booking: Booking | None, rows: Sequence[RegionRow]
) -> dict[str | None, tuple[float | None, float]]:
    if booking is None:
        return {row.region: (None, 0.0) for row in rows}
    chosen = [*crew.entered, crew.regions]
    amounts, seconds = booking.amount[chosen, _INCLUSIVE].tolist(), booking.seconds[chosen, _INCLUSIVE].tolist()
    return {row.region: (amount, time) for row, amount, time in zip(rows, amounts, seconds, strict=True)}


def _times(crew: Crew, host: str, names: Sequence[str]) -> Iterator[RegionTime]:
    for region in crew.entered:
        seconds = (max(0.0, float(a[region])) for a in (crew.exclusive_s, crew.inclusive_s, crew.active_s))
        yield RegionTime(names[region], host, int(crew.calls[region]), *seconds)
