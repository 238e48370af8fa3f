"""Joins the results of hosts, which are independent, into a trace's summary."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from uncore_plugin._errors import UsageError
from uncore_plugin.analysis.attribution.sampled import LABELS
from uncore_plugin.analysis.findings.roofline import roofline_of
from uncore_plugin.analysis.findings.work import joined_work
from uncore_plugin.analysis.hosts.nodes import compare_nodes
from uncore_plugin.analysis.series import cautions
from uncore_plugin.analysis.series.condensing import MOST_ROWS
from uncore_plugin.analysis.series.limits import memory_series, with_limit
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.summary.ranking import Ranking, as_one_host, rank_regions, total_times
from uncore_plugin.analysis.summary.summary import (
    CallPath,
    Finding,
    Limit,
    Metric,
    RegionMetric,
    RegionRow,
    RegionTime,
    RegionWork,
    SeriesSummary,
    Summary,
)
from uncore_plugin.trace.format.branches import load_branches
from uncore_plugin.trace.read.series_info import SeriesInfo

_HOSTS_AT_ONCE = 32
_MOST_WARNINGS = 40


@dataclass(frozen=True, kw_only=True)
class RegionResults:
    """One host's, for its marked regions or for its samples."""

    rows: Sequence[RegionRow]
    times: Sequence[RegionTime]
    metrics: Sequence[RegionMetric]
    paths: Sequence[CallPath]
    work: Sequence[RegionWork]
    findings: Sequence[Finding]
    warnings: Sequence[str]
    period_s: float
    """Of the samples. 0 for marked regions."""


@dataclass(frozen=True, kw_only=True)
class HostSummary:
    """Plain data, which can go to another process."""

    host: str
    span: tuple[float, float] | None
    infos: Sequence[SeriesInfo]
    series: Sequence[SeriesSummary]
    unaddable: Collection[int]
    metrics: Sequence[Metric]
    limits: Sequence[Limit]
    marked: RegionResults | None
    sampled: RegionResults | None
    findings: Sequence[Finding]
    warnings: Sequence[str]


class _Regions:
    """Adds hosts' rows up as they come. It keeps each one only if that is asked for, or while there are few."""

    def __init__(self, every_row: bool) -> None:
        self._every_row = every_row
        self._seen = self._added = 0
        self._to_rank: list[RegionRow] = []
        self._hosts: dict[str, int] = defaultdict(int)
        self.rows: list[RegionRow] = []
        self.times: list[RegionTime] = []
        self.metrics: list[RegionMetric] = []
        self.paths: dict[str, CallPath] = {}
        self.work: list[RegionWork] = []
        self.period_s = 0.0

    def add(self, found: RegionResults, averaged: Container[str]) -> None:
        if self._added and not self._added % _HOSTS_AT_ONCE:
            self._to_rank = as_one_host(self._to_rank, averaged)
            self.times = self.times if self._every_row else total_times(self.times)
        self._added += 1
        self._seen += len(found.rows)
        addable = [row for row in found.rows if row.addable]
        self._to_rank += addable
        for name in {row.series for row in addable}:
            self._hosts[name] += 1
        self.rows += found.rows
        self.metrics += found.metrics
        if not self._every_row and self._added > 1 and self._seen > MOST_ROWS:
            self.rows, self.metrics = [], []
        self.times += found.times
        self.paths |= {path.region: path for path in found.paths}
        self.work += found.work
        self.period_s = max(self.period_s, found.period_s)

    def rankings(self, series: Sequence[SeriesSummary]) -> list[Ranking]:
        return rank_regions(self._to_rank, series, self._hosts)

    def warnings(self, rankings: Sequence[Ranking], sampled: bool) -> list[str]:
        return [*cautions.about_regions(self._to_rank), *cautions.about_bounds(rankings, sampled)]


class Joiner:
    def __init__(self, by: str | None, *, fitted: bool, every_row: bool) -> None:
        self._by = by
        self._fitted = fitted
        self._marked, self._sampled = _Regions(every_row), _Regions(every_row)
        self._hosts = 0
        self._infos: list[SeriesInfo] = []
        self._series: list[SeriesSummary] = []
        self._unaddable: set[int] = set()
        self._averaged: set[str] = set()
        self._metrics: list[Metric] = []
        self._limits: list[Limit] = []
        self._findings: dict[tuple[str, str | None], dict[str, Finding]] = defaultdict(dict)
        self._warnings: dict[str, list[str]] = defaultdict(list)
        self.span: tuple[float, float] | None = None

    def add(self, found: HostSummary) -> None:
        self._hosts += 1
        self._unaddable.update(len(self._series) + index for index in found.unaddable)
        self._infos += found.infos
        self._series += found.series
        self._averaged.update(each.name for each in found.series if each.averaged)
        self._metrics += found.metrics
        self._limits += found.limits
        for regions, rows in ((self._marked, found.marked), (self._sampled, found.sampled)):
            if rows:
                regions.add(rows, self._averaged)
        for finding in found.findings:
            self._findings[finding.kind, finding.region].setdefault(found.host, finding)
        for warning in dict.fromkeys(found.warnings):
            self._warnings[warning].append(found.host)
        if found.span:
            first, last = self.span or found.span
            self.span = min(first, found.span[0]), max(last, found.span[1])

    @property
    def has_work(self) -> bool:
        return bool(self._marked.work)

    def _joined_findings(self) -> Iterator[Finding]:
        """The first host's words stand for all that have the finding."""
        for by_host in self._findings.values():
            host, finding = next(iter(by_host.items()))
            where = f" Seen on {len(by_host):,} of {self._hosts:,} nodes; the figures are those of {host}."
            yield replace(finding, text=finding.text + where * (self._hosts > 1))

    def _joined_warnings(self) -> Iterator[str]:
        for warning, hosts in list(self._warnings.items())[:_MOST_WARNINGS]:
            others = f" and {len(hosts) - 1:,} more" * (len(hosts) > 1)
            yield warning if len(hosts) == self._hosts else f"On {hosts[0]}{others}: {warning}"
        if len(self._warnings) > _MOST_WARNINGS:
            yield f"{len(self._warnings) - _MOST_WARNINGS:,} more warnings are in the reports of single nodes."

    def _extras(self, whole: TraceData) -> Mapping[str, Any]:
        extras = {}
        if whole.addresses:
            extras["addresses"] = {**whole.addresses.as_json(20), "covering_90": len(whole.addresses.covering(0.9))}
        if self._by == "branch":
            extras["branches"] = load_branches(whole.path.parent).as_json()
        if isinstance(time_axis := whole.properties.get("TIME_AXIS"), dict):
            extras["time_axis"] = time_axis
        return extras

    def summary(self, whole: TraceData) -> Summary:
        """Of `whole`, it takes only what is about the trace, and no host's."""
        if self._by in LABELS and not self._sampled.times:
            raise UsageError(f"cannot report by {self._by}: {whole.path} has no call-stack samples. Record it with -g.")
        is_sampled = bool(self._sampled.times and not self._marked.times)
        first, second = (self._sampled, self._marked) if is_sampled else (self._marked, self._sampled)
        packages = len(memory_series(self._series, self._unaddable))
        rankings, function_rankings = (
            with_limit(each.rankings(self._series), self._limits, packages) for each in (first, second)
        )
        about_rows = [*first.warnings(rankings, is_sampled), *second.warnings(function_rankings, True)]
        work = joined_work(first.work)
        return Summary(
            simulated=whole.simulated,
            series=self._series,
            metrics=self._metrics,
            regions=first.rows,
            warnings=list(dict.fromkeys([*whole.notes, *self._joined_warnings(), *about_rows])),
            duration_s=whole.span[1] - whole.span[0],
            region_metrics=first.metrics,
            region_times=first.times,
            nodes=compare_nodes(self._infos, self._series),
            extras=self._extras(whole),
            by=self._by
            if self._by and self._by not in ("region", "branch")
            else "function"
            if is_sampled
            else "region",
            fitted=self._fitted,
            paths=list(first.paths.values()),
            functions=second.rows,
            rankings=rankings,
            unaddable=self._unaddable,
            limits=self._limits,
            findings=list(self._joined_findings()),
            roofline=roofline_of(rankings, first.times, work),
            work=work,
            run=whole.run,
            sample_period_s=first.period_s,
            function_rankings=function_rankings,
            function_times=second.times,
        )
