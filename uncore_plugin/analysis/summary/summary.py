"""The results of an analysis as plain data, and their JSON form. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from uncore_plugin.analysis.summary.objects import joined_objects
from uncore_plugin.analysis.summary.query import ACTIVITY, OBJECT, Query
from uncore_plugin.analysis.summary.ranking import Ranking
from uncore_plugin.analysis.summary.records import (
    CPU,
    EVENTS,
    WALL,
    CallPath,
    Finding,
    Limit,
    Metric,
    NodeComparison,
    ObjectRow,
    OwnLine,
    RankSpread,
    RegionMetric,
    RegionRow,
    RegionTime,
    RegionWork,
    RooflinePoint,
    SeriesSummary,
    ThreadPlacement,
    as_dict,
)

if TYPE_CHECKING:
    from uncore_plugin.trace.format.addresses import AddressProfile
    from uncore_plugin.trace.format.branches import BranchProfile
    from uncore_plugin.trace.format.run import Run
    from uncore_plugin.trace.format.sources import SourceFile

KEY_SEPARATOR = " / "
_PLURALS = {ACTIVITY: "activities"}
LISTED_ADDRESSES, COVERED_SHARE = 20, 0.9


def marked_first(keys: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The order of a summary's breakdowns, by their keys."""
    return sorted(keys, key=lambda by: by != ("region",))


def key_text(dimension: str, label: str | None) -> str:
    return f"(no {dimension.removeprefix('own-')})" if label is None else label


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    """One grouping of the profile: of a host's, or joined over all hosts."""

    by: tuple[str, ...] = ("region",)
    clock: str = WALL
    period_s: float = 0.0
    """What one call-stack sample stands for, if the times come from samples."""
    rows: Sequence[RegionRow] = ()
    times: Sequence[RegionTime] = ()
    metrics: Sequence[RegionMetric] = ()
    paths: Sequence[CallPath] = ()
    rankings: Sequence[Ranking] = ()
    """`rows`, added up over places."""
    ranks: Sequence[str] = ()
    spreads: Sequence[RankSpread] = ()
    """Over `ranks`."""
    lines: Sequence[OwnLine] = ()
    """For own functions."""

    @property
    def heading(self) -> str:
        """What a row is, such as `rank / function`."""
        return KEY_SEPARATOR.join(self.by)

    @property
    def unnamed(self) -> str:
        """What stands for the row that has no label, such as `(no function)`."""
        return "(no code)" if OBJECT in self.by else key_text(self.by[-1], None)

    @property
    def plural(self) -> str:
        """What the rows are, such as `Ranks and functions`."""
        return " and ".join(_PLURALS.get(each, f"{each.replace('-', ' ')}s") for each in self.by).capitalize()


def is_unexplained(ranking: Ranking, breakdown: Breakdown) -> bool:
    """Whether the row without a label holds only what no thread's events account for."""
    return list(ranking.bases) == [EVENTS] and "region" not in breakdown.by and breakdown.clock == CPU


@dataclass(frozen=True)
class Summary:
    simulated: bool
    series: Sequence[SeriesSummary]
    metrics: Sequence[Metric] = ()
    warnings: Sequence[str] = ()
    duration_s: float = 0.0
    nodes: Sequence[NodeComparison] = ()
    query: Query = field(default_factory=Query)
    breakdowns: Sequence[Breakdown] = ()
    """The one that `query` asks for. If it names no keys: the marked regions, and then the sampled functions."""
    unaddable: Container[int] = ()
    """The places in `series` of those that count what another does."""
    limits: Sequence[Limit] = ()
    findings: Sequence[Finding] | None = None
    """None if none were looked for."""
    roofline: Sequence[RooflinePoint] = ()
    work: Sequence[RegionWork] = ()
    run: Run | None = None
    """None if the trace does not say what ran."""
    addresses: AddressProfile | None = None
    branches: BranchProfile | None = None
    time_axis: Mapping[str, Any] | None = None
    """How `merge` has aligned the nodes' clocks."""
    activities: Mapping[str, float] = field(default_factory=dict)
    """The seconds that the program's sampled threads spent on each."""
    sources: Mapping[str, SourceFile] = field(default_factory=dict)
    """By path. Only where the rows are lines."""
    placements: Sequence[ThreadPlacement] = ()
    """Only where the rows are threads."""
    objects: Sequence[ObjectRow] = ()
    """By host. Only where the rows are objects, or where the query names no keys."""
    by_object: Breakdown | None = None
    """For a query for people that names no keys."""

    @property
    def main(self) -> Breakdown:
        return self.breakdowns[0] if self.breakdowns else Breakdown()

    def as_json(self) -> dict[str, Any]:
        main, functions = self.main, self.breakdowns[1] if self.breakdowns[1:] else Breakdown()
        always: dict[str, Sequence[Any]] = {
            "series": self.series,
            "metrics": self.metrics,
            "regions": main.rows,
            "region_metrics": main.metrics,
            "region_times": main.times,
            "nodes": self.nodes,
        }
        optional: dict[str, Sequence[Any]] = {
            "limits": self.limits,
            "roofline": self.roofline,
            "paths": main.paths,
            "rank_spread": main.spreads,
            "functions": functions.rows,
            "function_times": functions.times,
            "work": self.work,
            "thread_placement": self.placements,
            "objects": self.objects,
        }
        found: dict[str, Any] = {"simulated": self.simulated, "duration_s": self.duration_s}
        if self.run:
            found["run"] = self.run.as_json()
        found |= {
            name: list(map(as_dict, rows)) for name, rows in (always | optional).items() if rows or name in always
        }
        if OBJECT in main.by:
            objects = joined_objects(self.objects)
            for row in found["regions"]:
                about = objects.get(row["keys"][OBJECT])
                row |= {"size_bytes": about and about.size_bytes, "remote_share": about and about.remote_share}
        if main.rows or main.times:
            found |= {"by": ",".join(main.by), "attribution": "fitted" if self.query.fitted else "equal"}
            found["clock"] = main.clock.lower()
        if self.query.selection:
            found["selection"] = self.query.selection
        if self.findings is not None:
            found["findings"] = list(map(as_dict, self.findings))
        found["warnings"] = list(self.warnings)
        if self.addresses:
            covering = len(self.addresses.covering(COVERED_SHARE))
            found["addresses"] = {**self.addresses.as_json(LISTED_ADDRESSES), "covering_90": covering}
        if self.branches:
            found["branches"] = self.branches.as_json()
        if self.time_axis is not None:
            found["time_axis"] = self.time_axis
        return found
