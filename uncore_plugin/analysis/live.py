"""Summaries of a recording that is still running: a table for each interval, and the totals at the end."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from uncore_plugin.analysis.running import RunningTotals
from uncore_plugin.analysis.summary import Summary
from uncore_plugin.analysis.totals import Count, summarize_counts
from uncore_plugin.plan.model import Plan
from uncore_plugin.trace.format.header import header_of
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Status


class LiveTotals:
    """A sink. `on_interval` gets a summary, and the seconds since the start, whenever all lanes have a new row."""

    def __init__(self, plan: Plan, on_interval: Callable[[Summary, float], None] | None) -> None:
        self._plan, self._layouts, self._on_interval = plan, header_of(plan).lanes, on_interval
        self._lanes = [RunningTotals(layout, plan.request.interval_ns) for layout in self._layouts]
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
            if self._on_interval and self._lanes[0].last_ns > self._lanes[0].first_ns:
                counts = [lane.recent(shares) for lane, shares in zip(self._lanes, self._coverage, strict=True)]
                with suppress(BrokenPipeError):  # the last print will meet it again
                    self._on_interval(self._summary(counts, ()), self._seconds())

    def _seconds(self) -> float:
        return (max(lane.last_ns for lane in self._lanes) - min(lane.first_ns for lane in self._lanes)) / 1e9

    def _summary(self, lanes: Sequence[Sequence[Count]], warnings: Sequence[str]) -> Summary:
        counts = [count for lane in lanes for count in lane]
        order = {name: place for place, name in enumerate(dict.fromkeys(count.member.name for count in counts))}
        counts.sort(key=lambda count: order[count.member.name])
        machine = self._plan.machine
        return summarize_counts(machine.host, counts, self._seconds(), simulated=machine.simulated, warnings=warnings)

    def total(self, status: Status) -> Summary:
        for lane, rows in zip(self._lanes, self._rows, strict=True):
            while rows:
                lane.add(rows.popleft())
        counts = [lane.whole(shares) for lane, shares in zip(self._lanes, status.coverage, strict=True)]
        return self._summary(counts, status.warnings)
