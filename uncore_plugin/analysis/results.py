"""Applies the functions of this package to a trace, each once and only when its result is wanted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from uncore_plugin._errors import UsageError
from uncore_plugin.analysis import cautions
from uncore_plugin.analysis.attribution.attribute import Attribution, Question, attribute
from uncore_plugin.analysis.attribution.regions import RegionSet, marked_regions
from uncore_plugin.analysis.attribution.rows import region_metrics
from uncore_plugin.analysis.attribution.sampled import LABELS, sampled_regions
from uncore_plugin.analysis.data import TraceData
from uncore_plugin.analysis.findings.balance import remote_traffic, uneven_channels, uneven_packages
from uncore_plugin.analysis.findings.bandwidth import NearLimit, bound_regions, bound_run, times_near_limit
from uncore_plugin.analysis.findings.waiting import waits
from uncore_plugin.analysis.limits import Place, about_limits, limits_of, memory_ranking, memory_series, with_limit
from uncore_plugin.analysis.metrics import Binding, bind, metrics_of
from uncore_plugin.analysis.nodes import compare_nodes
from uncore_plugin.analysis.ranking import Ranking, rank_regions
from uncore_plugin.analysis.roofline import roofline_of
from uncore_plugin.analysis.series import summary_of
from uncore_plugin.analysis.summary import (
    Finding,
    Limit,
    Metric,
    RegionMetric,
    RegionRow,
    RegionWork,
    SeriesSummary,
    Summary,
)
from uncore_plugin.analysis.totals import Sums
from uncore_plugin.analysis.work import work_of
from uncore_plugin.trace.format.branches import load_branches
from uncore_plugin.trace.read.reader import Progress, no_progress

_NO_TRAFFIC = ("s", "ns", "J", "cycles")
"""A thread that waits uses these up as one that works does."""


@dataclass(frozen=True, eq=False)
class Results:
    data: TraceData
    progress: Progress = no_progress
    by: str | None = None
    """As `report --by`. None is marked regions, or functions, or both, as the trace has them."""
    fitted: bool = True
    peak: float | None = None
    """One package's memory bandwidth, as `report --peak` gives it."""

    @cached_property
    def sums(self) -> list[Sums]:
        sums = []
        for series in self.data.series:
            sums.append(series.sums())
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

    def __post_init__(self) -> None:
        if self.by in LABELS and not self.data.stacks:
            raise UsageError(
                f"cannot report by {self.by}: {self.data.path} has no call-stack samples. Record it with -g."
            )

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
        return marked_regions(self.data)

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
    def attribution(self) -> Attribution:
        near = {index: each.times for each in self._near_limit for index in each.series}
        return attribute(self.data, self.region_set, Question(self._view, self.fitted, near), self.progress)

    @cached_property
    def functions(self) -> Results | None:
        """The view by function, where the trace has samples beside the marked regions that this one shows."""
        both = self.data.stacks and self.data.threads
        return replace(self, by="function") if both and self.by is None else None

    @cached_property
    def regions(self) -> list[RegionRow]:
        return [row for series in self.attribution.series for row in series.rows]

    @cached_property
    def rankings(self) -> list[Ranking]:
        return with_limit(rank_regions(self.regions, self.totals), self.limits, len(self._memory))

    @cached_property
    def region_metrics(self) -> list[RegionMetric]:
        return [metric for binding in self.bindings for metric in region_metrics(binding, self.attribution.series)]

    @cached_property
    def _work(self) -> tuple[list[RegionWork], list[str]]:
        is_by_region = self.data.work and self._view == "region" and not self.region_set.period_s
        return work_of(self.data, self.rankings, self.attribution.times) if is_by_region else ([], [])

    @cached_property
    def warnings(self) -> list[str]:
        of_series = cautions.about_series(self.data.series, self.totals, self.sums)
        found = [
            *self.data.notes,
            *self._bound[1],
            *of_series,
            *about_limits(self.data.infos, self.limits, self.peak),
            *self.warnings_about_rows(),
        ]
        return list(dict.fromkeys(found + (self.functions.warnings_about_rows() if self.functions else [])))

    def warnings_about_rows(self) -> list[str]:
        foreign = {self.data.series[index].info.label: share for index, share in self.attribution.foreign.items()}
        return [
            *self.attribution.notes,
            *self._work[1],
            *cautions.about_regions(self.regions),
            *cautions.about_bounds(self.rankings, self.region_set.period_s > 0),
            *cautions.about_foreign_bursts(foreign),
        ]

    def findings_about_rows(self) -> Iterator[Finding]:
        if memory := memory_ranking(self.rankings):
            yield from bound_regions(memory, self.attribution.near_limit, self._near_limit)
        counts = (each for each in self.rankings if each.kind == "counter" and each.unit not in _NO_TRAFFIC)
        if (ranking := memory or next(counts, None)) and self._view in ("region", "function"):
            yield from waits(ranking, self.attribution.times, self.region_set)

    @cached_property
    def findings(self) -> list[Finding]:
        found = [*self.findings_about_rows(), *(self.functions.findings_about_rows() if self.functions else ())]
        if not any(each.kind == "bandwidth_bound" for each in found):
            found[:0] = bound_run(self._near_limit, bool(self.regions))
        found += uneven_packages(self.data, self.totals, self._memory, self.regions)
        found += remote_traffic(self.totals, self._unaddable, self._memory)
        found += uneven_channels(self.totals)
        return list({(each.kind, each.region): each for each in found}.values())

    @cached_property
    def summary(self) -> Summary:
        data, extras = self.data, {}
        if data.addresses:
            extras["addresses"] = {**data.addresses.as_json(20), "covering_90": len(data.addresses.covering(0.9))}
        if self.by == "branch":
            extras["branches"] = load_branches(data.path.parent).as_json()
        if isinstance(time_axis := data.properties.get("TIME_AXIS"), dict):
            extras["time_axis"] = time_axis
        return Summary(
            simulated=data.simulated,
            series=self.totals,
            metrics=self.metrics,
            regions=self.regions,
            warnings=self.warnings,
            duration_s=data.span[1] - data.span[0],
            region_metrics=self.region_metrics,
            region_times=self.attribution.times,
            nodes=compare_nodes(data.infos, self.totals),
            extras=extras,
            by=self._view if self._view != "region" else "function" if self.region_set.period_s else "region",
            fitted=self.fitted,
            paths=list(self.attribution.paths.values()),
            functions=self.functions.regions if self.functions else (),
            rankings=self.rankings,
            unaddable=self._unaddable,
            limits=self.limits,
            findings=self.findings,
            roofline=roofline_of(self.rankings, self.attribution.times, self._work[0]),
            work=self._work[0],
            function_rankings=self.functions.rankings if self.functions else (),
            function_times=self.functions.attribution.times if self.functions else (),
        )
