"""Summaries of a recording that is still running: a table for each interval, and the totals at the end."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from uncore_plugin.analysis.limits import limits_of
from uncore_plugin.analysis.metrics import bind, metrics_of
from uncore_plugin.analysis.running import RunningSums
from uncore_plugin.analysis.summary import Summary
from uncore_plugin.analysis.totals import Sums, summarize
from uncore_plugin.plan.model import Plan
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Status
from uncore_plugin.trace.format.header import lanes_of
from uncore_plugin.trace.read.series_info import SeriesInfo


class LiveTotals:
    """A sink. `on_interval` gets a summary, and the seconds since the start, whenever all lanes have a new row.

    With `period_ns` it gets one only that often.
    """

    def __init__(self, plan: Plan, on_interval: Callable[[Summary, float], None] | None, period_ns: int = 0) -> None:
        self._period_ns, self._periods = period_ns, 0
        self._plan = plan
        self._layouts = lanes_of(plan)
        self._on_interval = on_interval
        self._lanes = [RunningSums(layout, plan.request.interval_ns) for layout in self._layouts]
        self._rows: list[deque[Sequence[int]]] = [deque() for _ in self._layouts]
        self._coverage: Sequence[Sequence[float]] = [[1.0] * len(layout.members) for layout in self._layouts]

    def write(self, chunk: Chunk) -> None:
        if chunk.kind == ChunkKind.STATUS:
            self._coverage = Status.from_chunk(chunk).coverage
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
                    self._on_interval(self._of_interval(), self._seconds())

    def _is_due(self) -> bool:
        if not self._period_ns:
            return True
        elapsed_ns = self._lanes[0].last_ns - self._lanes[0].first_ns + self._plan.request.interval_ns // 2
        before, self._periods = self._periods, elapsed_ns // self._period_ns
        return self._periods > before

    def _seconds(self) -> float:
        return (max(lane.last_ns for lane in self._lanes) - min(lane.first_ns for lane in self._lanes)) / 1e9

    def _summary(self, lanes: Sequence[Mapping[int, Sums]], warnings: Sequence[str]) -> Summary:
        found = [
            (SeriesInfo.of_member(layout.members[index], self._plan.machine.host, coverage[index]), sums)
            for layout, coverage, lane in zip(self._layouts, self._coverage, lanes, strict=True)
            for index, sums in lane.items()
        ]
        order = {name: place for place, name in enumerate(dict.fromkeys(info.name for info, _ in found))}
        found.sort(key=lambda pair: order[pair[0].name])
        infos = [info for info, _ in found]
        all_sums = [sums if info.coverage else Sums(samples=sums.samples) for info, sums in found]
        bindings, unbound = bind(infos, [sums.counted_s for sums in all_sums])
        series = list(map(summarize, infos, all_sums))
        return Summary(
            simulated=self._plan.machine.simulated,
            series=series,
            limits=limits_of(infos, series, ()),
            metrics=metrics_of(bindings, all_sums),
            warnings=[*warnings, *unbound],
            duration_s=self._seconds(),
        )

    def _of_interval(self) -> Summary:
        """One interval has no peak."""
        summary = self._summary([lane.recent() for lane in self._lanes], ())
        return replace(summary, series=[replace(each, peak_rate=None) for each in summary.series])

    def total(self, status: Status) -> Summary:
        for lane, rows in zip(self._lanes, self._rows, strict=True):
            while rows:
                lane.add(rows.popleft())
        self._coverage = status.coverage
        return self._summary([lane.whole() for lane in self._lanes], status.warnings)
