"""Answers queries about one host from its profile, and finds what its figures mean."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from uncore_plugin.analysis.evidence.design import Design
from uncore_plugin.analysis.evidence.own_frames import activity_of_region
from uncore_plugin.analysis.evidence.rows import rows_of
from uncore_plugin.analysis.findings.balance import remote_traffic, uneven_channels, uneven_packages
from uncore_plugin.analysis.findings.bandwidth import bound_regions, bound_run
from uncore_plugin.analysis.findings.imbalance import Workloads, thread_imbalance
from uncore_plugin.analysis.findings.pinning import placements_of, unpinned
from uncore_plugin.analysis.findings.waiting import waits
from uncore_plugin.analysis.findings.work import work_of
from uncore_plugin.analysis.fit.parallel import one_blas_thread
from uncore_plugin.analysis.hosts.host_objects import HostObjects
from uncore_plugin.analysis.hosts.joining import HostSummary
from uncore_plugin.analysis.hosts.series_results import SeriesResults
from uncore_plugin.analysis.profile.activities import thread_times
from uncore_plugin.analysis.profile.breakdown import breakdown_of
from uncore_plugin.analysis.profile.dimensions import Source
from uncore_plugin.analysis.profile.estimates import Estimator
from uncore_plugin.analysis.profile.filters import select
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.profile.profile import Profile
from uncore_plugin.analysis.series import cautions
from uncore_plugin.analysis.series.condensing import MOST_ROWS, condensed
from uncore_plugin.analysis.series.limits import (
    NO_TRAFFIC,
    about_limits,
    memory_ranking,
)
from uncore_plugin.analysis.series.trace_data import span_of
from uncore_plugin.analysis.summary.query import OBJECT, OWN_FUNCTION, OWN_LINE, SOURCE, Query
from uncore_plugin.analysis.summary.ranking import rank_regions
from uncore_plugin.analysis.summary.records import CPU, Finding, RegionWork
from uncore_plugin.analysis.summary.summary import Breakdown
from uncore_plugin.machine.limits import MEMORY_SERIES

_OF_LINES = {"line", OWN_LINE, SOURCE, OBJECT}


class HostResults:
    """`series` are one host's. Its profile is made once, whatever is asked."""

    def __init__(self, series: SeriesResults) -> None:
        self._series = series
        self._groupings: dict[tuple[tuple[str, ...], Query], Grouping] = {}
        self._overviews: dict[tuple[Grouping, bool], Breakdown] = {}

    @cached_property
    def design(self) -> Design:
        return Design.of(rows_of(self._series.data))

    @cached_property
    def _divided(self) -> tuple[SeriesResults, list[str]]:
        """The series that are divided among the rows, and warnings if those are not all."""
        series = self._series
        groups = max((len(each) - 1 for each in self.groupings(series.settings.query)), default=0)
        if series.settings.every_row or groups * len(series.data.series) <= MOST_ROWS:
            return series, []
        data, warnings = condensed(series.data)
        return replace(series, data=data), warnings

    @cached_property
    def profile(self) -> Profile:
        series = self._divided[0]
        limits = {each.package: each.bandwidth for each in series.limits if each.package is not None}
        return Profile(series.data, self.design, limits)

    def grouping(self, by: Sequence[str], query: Query) -> Grouping:
        key = tuple(by), query.filters
        if key not in self._groupings:
            self._groupings[key] = Grouping(self.design.rows, by, select(self.design.rows, query))
        return self._groupings[key]

    def groupings(self, query: Query) -> list[Grouping]:
        """Those that the query asks for, as far as the host has the evidence. Without marks, `region` is `function`.

        Objects are no rows of the profile, so for them these are the groupings that their amounts come from.
        """
        rows = self.design.rows
        if OBJECT in query.by:
            query = replace(query, by=tuple(key for key in query.by if key != OBJECT) or (OWN_FUNCTION,))
        if not rows.threads:
            return []
        if not query.by:
            return [
                self.grouping([by], query)
                for by, known in (("region", rows.marked), (query.lead, rows.sampled))
                if known
            ]
        by = ("function",) if query.by == ("region",) and not rows.marked else query.by
        grouping = self.grouping(by, query)
        is_lacking = (Source.FRAME in grouping.sources and not rows.sampled) or ("region" in by and not rows.marked)
        return [] if is_lacking else [grouping]

    def _breakdown(self, grouping: Grouping, fitted: bool) -> Breakdown:
        """Those of all regions and of all functions are kept, as the findings go by them whatever is asked."""
        key, is_whole = (grouping, fitted), grouping.selection.rows is None
        if is_whole and key in self._overviews:
            return self._overviews[key]
        breakdown = breakdown_of(Estimator(self.profile, grouping, fitted), self._divided[0].bindings)
        if is_whole and grouping.by in (("region",), ("function",), (OWN_FUNCTION,)):
            self._overviews[key] = breakdown
        return breakdown

    def _about_rows(self, grouping: Grouping, fitted: bool, has_known_waits: bool) -> Iterator[Finding]:
        series, breakdown = self._divided[0], self._breakdown(grouping, fitted)
        counts = (each.name for each in series.totals if each.kind == "counter" and each.unit not in NO_TRAFFIC)
        judged = {*MEMORY_SERIES, next(counts, "")}
        rows = (row for row in breakdown.rows if row.series in judged)
        rankings = rank_regions(rows, breakdown.times, series.totals, only_sums=True)
        memory = memory_ranking(rankings)
        if memory and fitted:
            yield from bound_regions(memory, self.profile, grouping, series.near_limit)
        ranking = memory or next((each for each in rankings if each.name in judged), None)
        # The work that a runtime's wait is for also ends when that does, and must not pass for a wait.
        if ranking and not (has_known_waits and grouping.clock == CPU):
            yield from waits(ranking, breakdown.times, grouping)

    def _findings(self, query: Query, workloads: Workloads | None) -> list[Finding]:
        """They are about the whole run, whatever is asked."""
        series, groupings, fitted = self._series, self.groupings(Query(own=query.own).for_people), query.fitted
        is_sampled, period_s = bool(self.design.rows.sampled), self.design.rows.period_s
        uneven = list(thread_imbalance(workloads, period_s)) if workloads and is_sampled else []
        has_known_waits = bool(uneven or (workloads and workloads.wait_notably))
        found = [finding for grouping in groupings for finding in self._about_rows(grouping, fitted, has_known_waits)]
        found += uneven * all(each.kind != "waiting" for each in found)  # the user knows a marked region by its name
        rows = self._breakdown(groupings[0], fitted).rows if groupings else ()
        if not any(each.kind == "bandwidth_bound" for each in found):
            found[:0] = bound_run(series.near_limit, bool(rows))
        found += uneven_packages(series.data, series.totals, series.memory, rows)
        found += remote_traffic(series.totals, series.unaddable, series.memory)
        return [*found, *uneven_channels(series.totals)]

    def _work(self, query: Query) -> tuple[list[RegionWork], list[str]]:
        """Work is reported for whole marked regions, so it goes with no other rows."""
        series = self._divided[0]
        if not series.data.work or query.by not in ((), ("region",)) or query.selection:
            return [], []
        is_marked = self.design.rows.marked
        regions = self._breakdown(self.grouping(["region"], query), query.fitted) if is_marked else Breakdown()
        return work_of(series.data, rank_regions(regions.rows, regions.times, series.totals), regions.times)

    def _objects(self, query: Query, groupings: Sequence[Grouping]) -> HostObjects | None:
        is_paired = OBJECT in query.by and len(query.by) > 1
        if not self.design.rows.objects or (is_paired and not (groupings and groupings[0].by[0] in query.by)):
            return None
        functions = Estimator(self.profile, self.grouping(["function"], Query()), fitted=True)
        return HostObjects(functions, groupings[0] if is_paired else None, query)

    def summary(self, query: Query) -> HostSummary:
        series, groupings = self._series, self.groupings(query)
        rows = self.design.rows
        is_timed = rows.sampled or any(map(activity_of_region, rows.region_names))
        times = thread_times(rows, query.own) if rows.threads and is_timed else None
        workloads = Workloads(rows, query.own, times) if times else None
        objects = self._objects(query, groupings)
        with one_blas_thread():
            breakdowns = [self._breakdown(grouping, query.fitted) for grouping in groupings if OBJECT not in query.by]
            breakdowns += objects.breakdowns() if objects else ()
            findings, (work, about_work) = self._findings(query, workloads), self._work(query)
        placements = placements_of(rows, times) if times else {}
        findings += unpinned(rows, times, placements) if times else ()
        findings += objects.findings(times) if objects and times else ()
        selection = select(rows, query) if "thread" in query.by or query.filters != Query() else None
        chosen = selection.threads if selection and "thread" in query.by else None
        models = self.profile.models if query.fitted and groupings else {}
        shares = self.profile.event_shares if query.fitted and groupings else {}
        infos = self.profile.data.infos
        warnings = [
            *series.bound[1],
            *cautions.about_series(series.data.series, series.totals, series.sums),
            *about_limits(series.data.infos, series.limits, series.settings.peak),
            *(note for grouping in groupings for note in grouping.notes),
            *about_work,
            *(objects.warnings() if objects else ()),
            *(series.data.stacks.notes if series.data.stacks else ()),
            *cautions.about_foreign_bursts({infos[i].label: m.foreign_share for i, m in models.items() if m.foreign}),
            *cautions.about_remote_traffic({infos[i].name: each.elsewhere for i, each in shares.items()}),
            *self._divided[1],
        ]
        return HostSummary(
            host=series.data.hosts[0] if series.data.hosts else "",
            span=span_of(series.data.times),
            infos=series.data.infos,
            series=series.totals,
            unaddable=series.unaddable,
            metrics=series.metrics,
            limits=series.limits,
            breakdowns=breakdowns,
            unmatched=selection.unmatched if selection else {},
            is_marked=bool(self.design.rows.marked),
            is_sampled=bool(self.design.rows.sampled),
            lacks_room=any(each.is_incomplete for each in rows.events),
            at_limit={infos[i].name for i, m in models.items() if m.uncertainty and m.uncertainty.is_at_limit},
            work=work,
            findings=findings,
            warnings=warnings,
            placements=[each for number, each in placements.items() if chosen is not None and chosen[number]],
            objects=objects.table() if objects else [],
            has_objects=rows.objects is not None,
            ranks=list(workloads.ranks()) if workloads else [],
            period_s=rows.period_s,
            activities=times.totals() if times and rows.sampled else {},
            sources=series.data.stacks.sources if series.data.stacks and _OF_LINES & set(query.by) else {},
        )
