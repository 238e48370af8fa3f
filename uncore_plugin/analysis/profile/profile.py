"""A host's profile: one table, with a row for each thread, call and stack, and a column for each series."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from uncore_plugin.analysis.evidence.arrays import add_by
from uncore_plugin.analysis.evidence.design import Design
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.fit.division import Division
from uncore_plugin.analysis.fit.equal import EqualSplit
from uncore_plugin.analysis.fit.host_events import EventShare, fit_host_events
from uncore_plugin.analysis.fit.host_fit import fit_host, peak_rate, sharing
from uncore_plugin.analysis.fit.model import Model
from uncore_plugin.analysis.fit.own_counters import as_events, differences, within_calls
from uncore_plugin.analysis.series.series_data import Floats, SeriesData
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.series.windows import Windows
from uncore_plugin.analysis.summary.records import WALL
from uncore_plugin.trace.read.series_info import SeriesInfo

_MOST_KEPT_VALUES = 1_000_000
"""A larger table is not held in memory: each of its columns is divided again from its model when it is wanted."""
_ROUNDING = 1e-7
"""A rest below this share of the total comes from the background's not being quite 0."""


class Profile:
    """All series are fitted once, when the first estimate is wanted. `limits` are the packages' memory bandwidths."""

    def __init__(self, data: TraceData, design: Design, limits: Mapping[int, float]) -> None:
        self.data, self.design, self.rows, self._limits = data, design, design.rows, limits
        self._kept: dict[int, Division] = {}
        self._sharers: dict[object, tuple[int, ...]] = {}

    def sharers(self, info: SeriesInfo) -> tuple[int, ...]:
        """The threads that the trace scopes a series to."""
        scope = info.package, info.threads
        if scope not in self._sharers:
            self._sharers[scope] = sharing(info, self.rows.threads)
        return self._sharers[scope]

    def is_fitted(self, index: int) -> bool:
        """Gauges and clocks are means over time. They do not add up over threads, so there is nothing to fit."""
        series = self.data.series[index]
        return series.counted and series.kind == "counter" and not series.info.averaged

    @cached_property
    def event_shares(self) -> dict[int, EventShare]:
        """The series that the threads' own events divide."""
        series = self.data.series
        own = [index for index in self._fitted if self._is_own(series[index])]
        counters = ((series[index], self.sharers(series[index].info)[0]) for index in own)
        needed = [index for index in self._fitted if self.rows.events or index not in own]
        sources = [*self.rows.events, *(as_events(counters, self.rows) if len(own) < len(self._fitted) else ())]
        return fit_host_events(self.data, self.design, needed, sources)

    @cached_property
    def models(self) -> dict[int, Model]:
        """The fits by time. A counter that is read at entries and exits needs one for the functions within a call."""

        def needs_model(index: int) -> bool:
            share = self.event_shares.get(index)
            if share or self._is_own(self.data.series[index]):
                return bool(self.rows.sampled) and not (share and share.model.events.is_sampled)
            return True

        return fit_host(self.data, self.design, filter(needs_model, self._fitted), self._limits)

    @cached_property
    def _fitted(self) -> list[int]:
        return list(filter(self.is_fitted, range(len(self.data.series))))

    def _reader(self, series: SeriesData) -> Segments | None:
        """The marked segments of the one thread among whose events a series was read."""
        sharers = self.sharers(series.info) if series.info.synchronous else ()
        return self.rows.marked.get(sharers[0]) if len(sharers) == 1 else None

    def _is_own(self, series: SeriesData) -> bool:
        return not series.info.socket_wide and self._reader(series) is not None

    def fitted(self, index: int) -> Division:
        """The caller may change the amounts."""
        division = self._kept.get(index) or self._divide(index)
        if len(self.rows) * len(self.data.series) > _MOST_KEPT_VALUES:
            return division
        self._kept[index] = division
        return replace(division, amount=division.amount.copy())

    def _divide(self, index: int) -> Division:
        series, model, share = self.data.series[index], self.models.get(index), self.event_shares.get(index)
        intervals, windows = series.intervals(), Windows.of(series)
        total, rest_s = float(intervals.amount.sum()) + intervals.stray, None
        if model and (divided := float(windows.amount.sum())):
            amount = model.divide(windows.joined(self.design.window_s), peak_rate(series))
            if divided > total:  # some increases were negative
                amount *= max(total, 0) / divided
            if 0 < total - amount.sum() < _ROUNDING * total:
                amount *= total / amount.sum()
            rest_s = float(windows.length.sum())
        else:
            amount, model = np.zeros(len(self.rows)), None
        if share:
            by_events = share.model.amounts() * share.of_threads[self.rows.thread]
            by_events *= min(1.0, max(total, 0) / (float(by_events.sum()) or 1))
            amount = within_calls(self.rows, by_events, amount, total - by_events.sum()) if model else by_events
            rest_s = float(windows.length.sum())
        reader = self._reader(series) if self._is_own(series) else None
        if reader:
            exact = np.maximum(differences(series, intervals.amount, reader, len(self.rows)), 0)
            amount, rest_s = (
                within_calls(self.rows, exact, amount, total - exact.sum()) if model or share else exact,
                None,
            )
        rest = total - float(amount.sum())
        return Division(
            amount=amount,
            rest=rest if abs(rest) > 1e-12 * abs(total) else 0.0,
            rest_s=rest_s,
            model=model,
            events=share,
            is_exact=bool(reader),
        )

    def equal_split(self, index: int, clock: str) -> Division:
        """Among the threads that are in marked regions, or else among those that are sampled."""
        series, size, segments = self.data.series[index], len(self.rows), self.rows.segments_on(clock)
        if clock == WALL and series.kind == "counter" and (reader := self._reader(series)):
            intervals = series.intervals()
            amount, seconds = (
                differences(series, each, reader, size) for each in (intervals.amount, intervals.seconds)
            )
            rest, rest_s = (
                intervals.amount.sum() - amount.sum() + intervals.stray,
                intervals.seconds.sum() - seconds.sum(),
            )
            return Division(amount=amount, rest=float(rest), seconds=seconds, rest_s=float(rest_s), is_exact=True)
        sharers = [segments[thread] for thread in self.sharers(series.info) if thread in segments]
        return EqualSplit(sharers, size).divide(series)

    def moved_within(self, index: int, times: Windows) -> tuple[Floats, Floats] | None:
        """By row: what it moved within `times`, and what it would have if all threads had had one intensity."""
        if not (model := self.models.get(index)):
            return self._events_within(share, times) if (share := self.event_shares.get(index)) else None
        series = self.data.series[index]
        windows = Windows.of(series).joined(self.design.window_s)
        within = replace(windows, amount=windows.amount * times.amount_in(windows, times.length) / windows.length)
        peak = peak_rate(series)
        return model.divide(within, peak), model.with_equal_intensities().divide(within, peak)

    def _events_within(self, share: EventShare, times: Windows) -> tuple[Floats, Floats]:
        events, rows = share.model.events, self.rows
        clock = rows.sampled if events.is_sampled else rows.marked
        counted, seconds, whole = (
            _within(events.segments, times, len(rows)),
            _within(clock, times, len(rows)),
            rows.seconds(),
        )
        part = np.divide(seconds, whole, out=np.zeros(len(rows)), where=whole > 0)
        moved = (counted * share.model.ratio + part * share.model.by_time) * share.of_threads[rows.thread]
        seconds *= share.of_threads[rows.thread]
        return moved, seconds * moved.sum() / (seconds.sum() or 1)


def _within(threads: Mapping[int, Segments], times: Windows, rows: int) -> Floats:
    """By row, the segments' evidence within those times."""
    amounts = np.zeros(rows)
    for each in threads.values():
        seconds = np.diff(times.cumulative(times.length, each.time), append=0.0)
        add_by(each.row, seconds if each.density is None else seconds * each.density, amounts)
    return amounts
