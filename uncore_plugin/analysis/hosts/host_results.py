"""Applies the functions of this package to one host, each once and only when its result is wanted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from uncore_plugin.analysis.attribution.attribute import Question, attribute
from uncore_plugin.analysis.attribution.regions import RegionSet, marked_regions
from uncore_plugin.analysis.attribution.rows import region_metrics
from uncore_plugin.analysis.attribution.sampled import LABELS, sampled_regions
from uncore_plugin.analysis.findings.balance import remote_traffic, uneven_channels, uneven_packages
from uncore_plugin.analysis.findings.bandwidth import NearLimit, bound_regions, bound_run, times_near_limit
from uncore_plugin.analysis.findings.waiting import waits
from uncore_plugin.analysis.findings.work import work_of
from uncore_plugin.analysis.hosts.joining import HostSummary, RegionResults
from uncore_plugin.analysis.series import cautions
from uncore_plugin.analysis.series.condensing import MOST_ROWS, condensed
from uncore_plugin.analysis.series.limits import Place, about_limits, limits_of, memory_ranking, memory_series
from uncore_plugin.analysis.series.metrics import Binding, bind, metrics_of
from uncore_plugin.analysis.series.series_data import summary_of
from uncore_plugin.analysis.series.totals import Sums
from uncore_plugin.analysis.series.trace_data import TraceData, span_of
from uncore_plugin.analysis.summary.ranking import rank_regions
from uncore_plugin.analysis.summary.summary import (
    Finding,
    Limit,
    Metric,
    SeriesSummary,
)
from uncore_plugin.machine.limits import MEMORY_SERIES
from uncore_plugin.trace.read.reader import Progress, no_progress

_NO_TRAFFIC = ("s", "ns", "J", "cycles")
"""A thread that waits uses these up as one that works does."""


@dataclass(frozen=True, eq=False)
class HostResults:
    data: TraceData
    progress: Progress = no_progress
    by: str | None = None
    """As `report --by`. None is marked regions, or functions, or both, as the trace has them."""
    fitted: bool = True
    peak: float | None = None
    """One package's memory bandwidth, as `report --peak` gives it."""
    every_row: bool = True
    """Else a host with many regions and series gets only the rows that the terminal and the page show."""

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
    def _bound(self) -> tuple[list[Binding], list[str]]:
        return bind(self.data.infos, [each.counted_s for each in self.sums])

    @property
    def bindings(self) -> list[Binding]:
        return self._bound[0]

    @cached_property
    def metrics(self) -> list[Metric]:
        return metrics_of(self.bindings, self.sums)

    @property
    def _view(self) -> str:
        """Branches have a table of their own, beside that of the functions."""
        return self.by if self.by and self.by != "branch" else "region"

    @cached_property
    def region_set(self) -> RegionSet:
        """Marked regions, unless there are none or the question is about samples or whole stacks."""
        stacks = self.data.stacks
        if stacks and (self.by in (*LABELS, "path", "branch") or not self.data.threads):
            return sampled_regions(stacks, self.by if self.by and self.by in (*LABELS, "path") else "function")
        return RegionSet(threads={}, names=()) if self.by in LABELS else marked_regions(self.data)

    @cached_property
    def _unaddable(self) -> set[int]:
        return set(range(len(self.data.series))) - self.data.addable

    @cached_property
    def _memory(self) -> dict[Place, list[int]]:
        return memory_series(self.totals, self._unaddable)

    @cached_property
    def limits(self) -> list[Limit]:
        return limits_of(self.data.infos, self.totals, self._unaddable, self.peak)

    @cached_property
    def _near_limit(self) -> list[NearLimit]:
        return times_near_limit(self.data, self.limits, self._memory)

    @cached_property
    def functions(self) -> Self | None:
        """The view by function, where the trace has samples beside the marked regions that this one shows."""
        both = self.data.stacks and self.data.threads
        return replace(self, by="function") if both and self.by is None else None

    def rows_of(self, regions: RegionSet) -> RegionResults:
        near = {index: each.times for each in self._near_limit for index in each.series}
        found = attribute(self.data, regions, Question(self._view, self.fitted, near), self.progress)
        rows = [row for series in found.series for row in series.rows]
        is_by_region = self.data.work and self._view == "region" and not regions.period_s
        counts = (each.name for each in self.totals if each.kind == "counter" and each.unit not in _NO_TRAFFIC)
        judged = {*MEMORY_SERIES, next(counts, "")}
        rankings = rank_regions((row for row in rows if is_by_region or row.series in judged), self.totals)
        work, about_work = work_of(self.data, rankings, found.times) if is_by_region else ([], [])
        foreign = {self.data.series[index].info.label: share for index, share in found.foreign.items()}
        memory = memory_ranking(rankings)
        findings = list(bound_regions(memory, found.near_limit, self._near_limit)) if memory else []
        ranking = memory or next((each for each in rankings if each.name in judged), None)
        if ranking and self._view in ("region", "function"):
            findings += waits(ranking, found.times, regions)
        return RegionResults(
            rows=rows,
            times=found.times,
            metrics=[metric for binding in self.bindings for metric in region_metrics(binding, found.series)],
            paths=list(found.paths.values()),
            work=work,
            period_s=regions.period_s,
            findings=findings,
            warnings=[*found.notes, *about_work, *cautions.about_foreign_bursts(foreign)],
        )

    @cached_property
    def own_rows(self) -> RegionResults:
        if self.every_row or len(self.region_set.names) * len(self.data.series) <= MOST_ROWS:
            return self.rows_of(self.region_set)
        data, warnings = condensed(self.data)
        rows = replace(self, data=data).rows_of(self.region_set)
        return replace(rows, warnings=[*rows.warnings, *warnings])

    def _findings(self, rows: Sequence[RegionResults]) -> list[Finding]:
        found = [finding for each in rows for finding in each.findings]
        if not any(each.kind == "bandwidth_bound" for each in found):
            found[:0] = bound_run(self._near_limit, bool(rows[0].rows))
        found += uneven_packages(self.data, self.totals, self._memory, rows[0].rows)
        found += remote_traffic(self.totals, self._unaddable, self._memory)
        return [*found, *uneven_channels(self.totals)]

    @cached_property
    def host_summary(self) -> HostSummary:
        rows = [each.own_rows for each in (self, self.functions) if each]
        sampled = self.region_set.period_s > 0
        warnings = [
            *self._bound[1],
            *cautions.about_series(self.data.series, self.totals, self.sums),
            *about_limits(self.data.infos, self.limits, self.peak),
            *(warning for each in rows for warning in each.warnings),
        ]
        return HostSummary(
            host=self.data.hosts[0] if self.data.hosts else "",
            span=span_of(self.data.times),
            infos=self.data.infos,
            series=self.totals,
            unaddable=self._unaddable,
            metrics=self.metrics,
            limits=self.limits,
            marked=None if sampled else rows[0],
            sampled=rows[-1] if sampled or self.functions else None,
            findings=self._findings(rows),
            warnings=warnings,
        )
