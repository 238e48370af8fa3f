"""The results that need no regions: totals, derived metrics and limits."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from uncore_plugin.analysis.findings.bandwidth import NearLimit, times_near_limit
from uncore_plugin.analysis.series.limits import (
    Place,
    limits_of,
    memory_series,
)
from uncore_plugin.analysis.series.metrics import Binding, bind, metrics_of
from uncore_plugin.analysis.series.series_data import summary_of
from uncore_plugin.analysis.series.totals import Sums
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.summary.query import Query
from uncore_plugin.analysis.summary.records import Limit, Metric, SeriesSummary
from uncore_plugin.trace.read.reader import Progress, no_progress


@dataclass(frozen=True, kw_only=True)
class Settings:
    query: Query = field(default_factory=Query)
    peak: float | None = None
    """One package's memory bandwidth, as `report --peak` gives it."""
    every_row: bool = True
    """Else a host with many regions and series gets only the rows that the terminal and the page show."""


@dataclass(frozen=True, eq=False)
class SeriesResults:
    data: TraceData
    progress: Progress = no_progress
    settings: Settings = field(default_factory=Settings)

    @cached_property
    def sums(self) -> list[Sums]:
        sums = []
        for series in self.data.series:
            sums.append(series.sums)
            self.progress("Adding up", len(sums) / len(self.data.series))
        return sums

    @cached_property
    def totals(self) -> list[SeriesSummary]:
        return list(map(summary_of, self.data.series, self.sums))

    @cached_property
    def bound(self) -> tuple[list[Binding], list[str]]:
        """The derived metrics with their series, and warnings."""
        return bind(self.data.infos, [each.counted_s for each in self.sums])

    @property
    def bindings(self) -> list[Binding]:
        return self.bound[0]

    @cached_property
    def metrics(self) -> list[Metric]:
        return metrics_of(self.bindings, self.sums)

    @cached_property
    def unaddable(self) -> set[int]:
        return set(range(len(self.data.series))) - self.data.addable

    @cached_property
    def memory(self) -> dict[Place, list[int]]:
        return memory_series(self.totals, self.unaddable)

    @cached_property
    def limits(self) -> list[Limit]:
        return limits_of(self.data.infos, self.totals, self.unaddable, self.settings.peak)

    @cached_property
    def near_limit(self) -> list[NearLimit]:
        return times_near_limit(self.data, self.limits, self.memory)
