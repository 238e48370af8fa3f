"""Joins the results of hosts, which are independent, into a trace's summary."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from uncore_plugin._errors import UsageError
from uncore_plugin._words import listing
from uncore_plugin.analysis.findings.doubts import about_breakdown
from uncore_plugin.analysis.findings.imbalance import Workload, with_rank_imbalance
from uncore_plugin.analysis.findings.roofline import roofline_of
from uncore_plugin.analysis.findings.work import joined_work
from uncore_plugin.analysis.hosts.nodes import compare_nodes
from uncore_plugin.analysis.profile.filters import Unmatched
from uncore_plugin.analysis.profile.rank_spread import JoinedSpreads
from uncore_plugin.analysis.series.condensing import MOST_ROWS
from uncore_plugin.analysis.series.limits import memory_series, with_limit
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.summary.query import CALLER, OBJECT, OWN_FUNCTION, OWN_LINE, SOURCE, Query
from uncore_plugin.analysis.summary.ranking import as_one_host, rank_regions, total_times
from uncore_plugin.analysis.summary.records import (
    CallPath,
    Finding,
    Limit,
    Metric,
    ObjectRow,
    OwnLine,
    RegionMetric,
    RegionRow,
    RegionTime,
    RegionWork,
    SeriesSummary,
    ThreadPlacement,
)
from uncore_plugin.analysis.summary.summary import Breakdown, Summary, marked_first
from uncore_plugin.trace.format.branches import load_branches
from uncore_plugin.trace.format.sources import SourceFile
from uncore_plugin.trace.read.series_info import SeriesInfo

_HOSTS_AT_ONCE = 32
_MOST_WARNINGS = 40
_OF_SAMPLES = ("function", "line", "module", OWN_FUNCTION, OWN_LINE, CALLER, SOURCE)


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
    breakdowns: Sequence[Breakdown]
    unmatched: Unmatched
    is_marked: bool
    is_sampled: bool
    lacks_room: bool
    """Full buffers have cost many samples by count, or their callers."""
    at_limit: Set[str]
    """The names of the series that were level at a limit."""
    work: Sequence[RegionWork]
    findings: Sequence[Finding]
    warnings: Sequence[str]
    placements: Sequence[ThreadPlacement]
    objects: Sequence[ObjectRow]
    has_objects: bool
    ranks: Sequence[Workload]
    period_s: float
    activities: Mapping[str, float]
    sources: Mapping[str, SourceFile]


class _JoinedBreakdown:
    """Adds hosts' rows up as they come. It keeps each one only if that is asked for, or while there are few."""

    def __init__(self, first: Breakdown, every_row: bool) -> None:
        self._kind = Breakdown(by=first.by, clock=first.clock)
        self._every_row = every_row
        self._seen = self._added = 0
        self._to_rank: list[RegionRow] = []
        self._hosts: dict[str, int] = defaultdict(int)
        self._rows: list[RegionRow] = []
        self._times: list[RegionTime] = []
        self._metrics: list[RegionMetric] = []
        self._paths: dict[str, CallPath] = {}
        self._lines: dict[tuple[str, str], OwnLine] = {}
        self._spreads = JoinedSpreads()
        self._period_s = 0.0

    def add(self, found: Breakdown, averaged: Container[str]) -> None:
        if self._added and not self._added % _HOSTS_AT_ONCE:
            self._to_rank = as_one_host(self._to_rank, averaged)
            self._times = self._times if self._every_row else total_times(self._times)
        self._added += 1
        self._seen += len(found.rows)
        addable = [row for row in found.rows if row.addable]
        self._to_rank += addable
        for name in {row.series for row in addable}:
            self._hosts[name] += 1
        self._rows += found.rows
        self._metrics += found.metrics
        if not self._every_row and self._added > 1 and self._seen > MOST_ROWS:
            self._rows, self._metrics = [], []
        self._times += found.times
        self._paths |= {path.region: path for path in found.paths}
        for line in found.lines:
            first = self._lines.get((line.line, line.series))
            self._lines[line.line, line.series] = replace(first, amount=first.amount + line.amount) if first else line
        self._spreads.add(found.ranks, found.spreads)
        self._period_s = max(self._period_s, found.period_s)

    def result(self, series: Sequence[SeriesSummary]) -> Breakdown:
        return replace(
            self._kind,
            period_s=self._period_s,
            rows=self._rows,
            times=self._times,
            metrics=self._metrics,
            paths=list(self._paths.values()),
            rankings=rank_regions(self._to_rank, self._times, series, self._hosts),
            ranks=self._spreads.ranks,
            spreads=self._spreads.result(),
            lines=list(self._lines.values()),
        )


class Joiner:
    def __init__(self, query: Query, every_row: bool) -> None:
        self._query, self._every_row = query, every_row
        self._breakdowns: dict[tuple[str, ...], _JoinedBreakdown] = {}
        self._unmatched: Unmatched = {}
        self._is_marked = self._is_sampled = self._lacks_room = self._has_objects = False
        self._objects: list[ObjectRow] = []
        self._at_limit: set[str] = set()
        self._work: list[RegionWork] = []
        self._hosts = 0
        self._infos: list[SeriesInfo] = []
        self._series: list[SeriesSummary] = []
        self._unaddable: set[int] = set()
        self._averaged: set[str] = set()
        self._metrics: list[Metric] = []
        self._limits: list[Limit] = []
        self._findings: dict[tuple[str, str | None], dict[str, Finding]] = defaultdict(dict)
        self._warnings: dict[str, list[str]] = defaultdict(list)
        self._placements: list[ThreadPlacement] = []
        self._ranks: list[Workload] = []
        self._period_s = 0.0
        self._activities: dict[str, float] = defaultdict(float)
        self._sources: dict[str, SourceFile] = {}
        self.span: tuple[float, float] | None = None

    def add(self, found: HostSummary) -> None:
        self._hosts += 1
        self._unaddable.update(len(self._series) + index for index in found.unaddable)
        self._infos += found.infos
        self._series += found.series
        self._averaged.update(each.name for each in found.series if each.averaged)
        self._metrics += found.metrics
        self._limits += found.limits
        for each in found.breakdowns:
            self._breakdowns.setdefault(each.by, _JoinedBreakdown(each, self._every_row)).add(each, self._averaged)
        earlier = self._unmatched if self._hosts > 1 else found.unmatched
        self._unmatched = {
            key: names or found.unmatched[key] for key, names in earlier.items() if key in found.unmatched
        }
        self._is_marked |= found.is_marked
        self._is_sampled |= found.is_sampled
        self._lacks_room |= found.lacks_room
        self._at_limit |= found.at_limit
        self._work += found.work
        self._placements += found.placements
        self._objects += found.objects
        self._has_objects |= found.has_objects
        self._ranks += found.ranks
        self._period_s = max(self._period_s, found.period_s)
        self._sources |= found.sources
        for activity, seconds in found.activities.items():
            self._activities[activity] += seconds
        for finding in found.findings:
            self._findings[finding.kind, finding.region].setdefault(found.host, finding)
        for warning in dict.fromkeys(found.warnings):
            self._warnings[warning].append(found.host)
        if found.span:
            first, last = self.span or found.span
            self.span = min(first, found.span[0]), max(last, found.span[1])

    @property
    def has_work(self) -> bool:
        return bool(self._work)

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

    def _refuse_unanswered(self, path: Path) -> None:
        """A key or a filter that no host has the rows for must not pass for an empty table."""
        keys = self._query.by
        if OBJECT in keys and not self._has_objects:
            raise UsageError(f"cannot report by object: {path} has no data objects. Record it with --objects.")
        if not (self._is_sampled or self._query.branches) and (wanting := [key for key in keys if key in _OF_SAMPLES]):
            raise UsageError(f"cannot report by {wanting[0]}: {path} has no call-stack samples. Record it with -g.")
        if not self._is_marked and "region" in keys and keys[1:]:
            raise UsageError(f"cannot report by {','.join(keys)}: {path} has no marked regions. Try function instead.")
        for (kind, word), names in self._unmatched.items():
            known = (
                f"It has {listing(names, len(names))}, for example." if names else "It has no regions and no samples."
            )
            raise UsageError(f"{path} has no {kind} {word!r}. {known}")

    def _finished(self, joined: _JoinedBreakdown) -> Breakdown:
        breakdown = joined.result(self._series)
        counted = {info.name: _what_is_counted(info) for info in self._infos}
        rankings = [replace(each, counted=counted[(*each.series, each.name)[0]]) for each in breakdown.rankings]
        rankings = with_limit(rankings, self._limits, len(memory_series(self._series, self._unaddable)))
        breakdown = replace(breakdown, rankings=rankings)
        return _by_inclusive(breakdown) if self._query.sort == "inclusive" else breakdown

    def summary(self, whole: TraceData) -> Summary:
        """Of `whole`, it takes only what is about the trace, and no host's."""
        branches = load_branches(whole.path.parent) if self._query.branches else None
        self._refuse_unanswered(whole.path)
        breakdowns = [self._finished(self._breakdowns[by]) for by in marked_first(self._breakdowns)]
        is_beside = not self._query.by and (OBJECT,) in self._breakdowns
        by_object = next((each for each in breakdowns if is_beside and each.by == (OBJECT,)), None)
        breakdowns = [each for each in breakdowns if each is not by_object]
        about_rows = [
            note
            for each in breakdowns
            for note in about_breakdown(each, self._query.fitted, self._at_limit, self._is_marked, self._lacks_room)
        ]
        work, main = joined_work(self._work), breakdowns[0] if breakdowns else Breakdown()
        time_axis = whole.properties.get("TIME_AXIS")
        return Summary(
            simulated=whole.simulated,
            series=self._series,
            metrics=self._metrics,
            warnings=list(dict.fromkeys([*whole.notes, *self._joined_warnings(), *about_rows])),
            duration_s=whole.span[1] - whole.span[0],
            nodes=compare_nodes(self._infos, self._series),
            query=self._query,
            breakdowns=breakdowns,
            unaddable=self._unaddable,
            limits=self._limits,
            findings=with_rank_imbalance(
                list(self._joined_findings()), self._ranks, self._period_s if self._is_sampled else None
            ),
            roofline=roofline_of(main.rankings, main.times, work),
            work=work,
            run=whole.run,
            activities=dict(self._activities),
            sources=self._sources,
            placements=self._placements,
            objects=self._objects,
            by_object=by_object,
            addresses=whole.addresses,
            branches=branches,
            time_axis=time_axis if isinstance(time_axis, dict) else None,
        )


def _what_is_counted(info: SeriesInfo) -> str:
    if info.package is not None:
        return "node"
    return "threads" if info.location else "command" if info.ours else ""


def _by_inclusive(breakdown: Breakdown) -> Breakdown:
    """Order the rows of each series, and the times."""
    places = {key: place for place, key in enumerate(dict.fromkeys(map(_series_of, breakdown.rows)))}
    return replace(
        breakdown,
        rows=sorted(breakdown.rows, key=lambda row: (places[_series_of(row)], -(row.inclusive or 0))),
        times=sorted(breakdown.times, key=lambda each: -each.inclusive_s),
        rankings=[
            replace(each, rows=sorted(each.rows, key=lambda row: -(row.inclusive or 0))) for each in breakdown.rankings
        ],
    )


def _series_of(row: RegionRow) -> tuple[object, ...]:
    return row.series, row.host, row.package, row.box, row.location
