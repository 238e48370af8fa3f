"""Summaries of a recording that is still running: one for each interval, and the totals at the end."""

from __future__ import annotations

import time
from array import array
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from uncore_plugin.analysis.live.running import RunningSums
from uncore_plugin.analysis.series.limits import about_limits, limits_of
from uncore_plugin.analysis.series.metrics import bind, metrics_of
from uncore_plugin.analysis.series.totals import Sums, summarize
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.plan.model import Plan
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Status
from uncore_plugin.trace.format.header import lanes_of
from uncore_plugin.trace.format.ticks import about_missed_ticks
from uncore_plugin.trace.read.series_info import SeriesInfo


@dataclass(frozen=True, kw_only=True)
class Interval:
    summary: Summary
    """Of this interval alone."""
    totals: Sequence[float | None]
    """Of the summary's series, since the start."""
    host: str
    time: float
    """Its end, in seconds since 1970."""
    elapsed_s: float
    length_s: float
    warnings: Sequence[str]
    """The recording's, so far."""


class LiveTotals:
    """A sink. `on_interval` is called whenever all lanes have a new row, or with `period_ns` only that often.

    `peak` is one package's memory bandwidth, if the user gave it.
    """

    def __init__(
        self, plan: Plan, on_interval: Callable[[Interval], None] | None, period_ns: int = 0, peak: float | None = None
    ) -> None:
        self._period_ns, self._periods = period_ns, 0
        self._plan = plan
        self._peak = peak
        self._layouts = lanes_of(plan)
        self._on_interval = on_interval
        self._lanes = [RunningSums(layout, plan.request.interval_ns) for layout in self._layouts]
        self._rows: list[deque[Sequence[int]]] = [deque() for _ in self._layouts]
        self._status = Status(
            coverage=tuple((1.0,) * len(layout.members) for layout in self._layouts), warnings=tuple(plan.notes)
        )
        self._reported_s = 0.0

    def write(self, chunk: Chunk) -> None:
        if chunk.kind == ChunkKind.STATUS:
            self._status = Status.from_chunk(chunk)
        if chunk.kind != ChunkKind.ROWS:
            return
        words, size = array("Q", chunk.payload), self._layouts[chunk.stream].row_words
        self._rows[chunk.stream].extend(words[start : start + size] for start in range(0, len(words), size))
        while all(self._rows):
            # A lane that missed a tick is a row short, so go by time.
            until = max(rows[0][0] for rows in self._rows) + self._plan.request.interval_ns // 2
            for lane, rows in zip(self._lanes, self._rows, strict=True):
                lane.add(rows.popleft())
                while rows and rows[0][0] < until:
                    lane.add(rows.popleft())
            if self._on_interval and self._lanes[0].last_ns > self._lanes[0].first_ns and self._is_due():
                with suppress(BrokenPipeError):  # the last print will meet it again
                    self._on_interval(self._interval())

    def _is_due(self) -> bool:
        if not self._period_ns:
            return True
        elapsed_ns = self._lanes[0].last_ns - self._lanes[0].first_ns + self._plan.request.interval_ns // 2
        before, self._periods = self._periods, elapsed_ns // self._period_ns
        return self._periods > before

    def _seconds(self) -> float:
        return (max(lane.last_ns for lane in self._lanes) - min(lane.first_ns for lane in self._lanes)) / 1e9

    def _series(self, lanes: Sequence[Mapping[int, Sums]]) -> tuple[list[SeriesInfo], list[Sums]]:
        found = [
            (SeriesInfo.of_member(layout.members[index], self._plan.machine.host, coverage[index]), sums)
            for layout, coverage, lane in zip(self._layouts, self._status.coverage, lanes, strict=True)
            for index, sums in lane.items()
        ]
        order = {name: place for place, name in enumerate(dict.fromkeys(info.name for info, _ in found))}
        found.sort(key=lambda pair: order[pair[0].name])
        all_sums = [sums if info.coverage else Sums(samples=sums.samples) for info, sums in found]
        return [info for info, _ in found], all_sums

    def _summary(self, infos: Sequence[SeriesInfo], all_sums: Sequence[Sums]) -> Summary:
        bindings, unbound = bind(infos, [sums.counted_s for sums in all_sums])
        series = list(map(summarize, infos, all_sums))
        return Summary(
            simulated=self._plan.machine.simulated,
            series=series,
            limits=limits_of(infos, series, (), self._peak),
            metrics=metrics_of(bindings, all_sums),
            warnings=unbound,
            duration_s=self._seconds(),
        )

    def _interval(self) -> Interval:
        """One interval has no peak."""
        summary = self._summary(*self._series([lane.recent() for lane in self._lanes]))
        before, self._reported_s = self._reported_s, summary.duration_s
        age_ns = time.monotonic_ns() - max(lane.last_ns for lane in self._lanes)
        return Interval(
            time=(time.time_ns() - age_ns) / 1e9,
            summary=replace(summary, series=[replace(each, peak_rate=None) for each in summary.series]),
            totals=[sums.total for sums in self._series([lane.whole() for lane in self._lanes])[1]],
            host=self._plan.machine.host,
            elapsed_s=summary.duration_s,
            length_s=summary.duration_s - before,
            warnings=[*self._status.warnings, *summary.warnings],
        )

    def _end(self, status: Status) -> None:
        for lane, rows in zip(self._lanes, self._rows, strict=True):
            while rows:
                lane.add(rows.popleft())
        self._status = status

    def rest(self, status: Status) -> Interval | None:
        """Once the recording has stopped: what no interval has covered yet."""
        self._end(status)
        return self._interval() if self._seconds() > self._reported_s else None

    def total(self, status: Status) -> Summary:
        self._end(status)
        infos, all_sums = self._series([lane.whole() for lane in self._lanes])
        summary = self._summary(infos, all_sums)
        about_peak = about_limits(infos, summary.limits, self._peak) if self._peak else ()
        about_ticks = about_missed_ticks(status.missed_ticks, status.ticks)
        return replace(
            summary, run=status.run, warnings=[*status.warnings, *summary.warnings, *about_ticks, *about_peak]
        )
