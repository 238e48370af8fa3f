"""Each region's flop rate over its arithmetic intensity."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from uncore_plugin.analysis.series.limits import memory_ranking, memory_series
from uncore_plugin.analysis.summary.ranking import Ranking, total_times
from uncore_plugin.analysis.summary.records import RegionTime, RegionWork, RooflinePoint
from uncore_plugin.analysis.summary.summary import Summary

if TYPE_CHECKING:
    from uncore_plugin.analysis.series.trace_data import TraceData

_FLOPS = re.compile(r"\s*([kmgt]?)flops?\s*", re.IGNORECASE)
_NEAR_THE_ROOF = 0.7
"""The share of the roof from which a region counts as bound by it."""


class Roof(NamedTuple):
    """Of all packages together. None is unknown."""

    bandwidth: float | None
    flops: float | None
    source: str


def roofline_of(
    rankings: Sequence[Ranking], times: Sequence[RegionTime], work: Sequence[RegionWork]
) -> list[RooflinePoint]:
    """The regions with the most time come first. The flops that a region declares go before the counter's."""
    memory = memory_ranking(rankings)
    if memory is None:
        return []
    declared: dict[str | None, float] = defaultdict(float)
    for each in work:
        if each.series == memory.name and (unit := _FLOPS.fullmatch(each.unit)):
            declared[each.region] += each.counted_amount * 1000 ** " kmgt".index(unit[1].lower() or " ")
    counted = {row.region: row.inclusive for each in rankings if each.name == "flops" for row in each.rows}
    rows, points = {row.region: row for row in memory.rows}, []
    for span in total_times(times):
        row = rows.get(span.region)
        flops = declared.get(span.region) or (counted.get(span.region) if span.exclusive_s else None)
        if row and flops and row.coverage and (row.inclusive or row.high):
            moved, own = row.inclusive or 0, row.exclusive or 0
            least, most = (moved - own + (own if bound is None else bound) for bound in (row.low, row.high))
            point = RooflinePoint(
                region=span.region,
                flops=flops,
                bytes=moved,
                intensity=flops / (moved or most),
                intensity_low=flops / most,
                intensity_high=flops / least if least > 0 else None,
                flop_rate=flops / (span.active_s * row.coverage),
            )
            points.append(point)
    return points


def roof_of(summary: Summary) -> Roof:
    limits = summary.limits
    if not limits or len(limits) < len(memory_series(summary.series, summary.unaddable)):
        return Roof(None, None, "")
    flops = sum(each.flops or 0 for each in limits) if all(each.flops for each in limits) else None
    return Roof(sum(each.bandwidth for each in limits), flops, limits[0].source)


def attainable(roof: Roof, intensity: float) -> float | None:
    return min(roof.bandwidth * intensity, roof.flops or math.inf) if roof.bandwidth else None


def bound_by(roof: Roof, point: RooflinePoint) -> str:
    """The limit that the point is near, with any doubt that the bounds of its bytes leave. Empty without a roof."""
    if not roof.bandwidth:
        return ""
    near_intensity = point.flop_rate / (_NEAR_THE_ROOF * roof.bandwidth)
    intensities = {
        "memory bandwidth": point.intensity_high or math.inf,
        "probably memory bandwidth": point.intensity if point.bytes else math.inf,
        "perhaps memory bandwidth": point.intensity_low,
    }
    limits = ["flop rate"] if roof.flops and point.flop_rate >= _NEAR_THE_ROOF * roof.flops else []
    limits += [words for words, intensity in intensities.items() if intensity <= near_intensity][:1]
    return " and ".join(limits) or ("neither limit" if roof.flops else "not memory bandwidth")


def _for_points(summary: Summary, data: TraceData) -> str:
    """Names only a step that the trace shows to be still open."""
    chosen = "choose it with --series too, if the trace has it, or " * bool(data.part.patterns)
    memory = [summary.series[at] for each in memory_series(summary.series, summary.unaddable).values() for at in each]
    counters = [each for each in summary.series if each.name == "flops"]
    is_declared = any(_FLOPS.fullmatch(str(info.details.get("unit"))) for info in data.work)
    if not memory:
        return f"memory traffic: {chosen}record with -M memory."
    if not any(each.total for each in memory):
        return "memory traffic, and none was counted."
    if is_declared and (summary.query.by not in ((), ("region",)) or summary.query.selection):
        return "each region's flops. Those that the program declares are for whole regions: leave out --by and filters."
    if (counters or is_declared) and not summary.main.times:
        return "regions or functions: record with -g, or mark regions."
    if is_declared or any(each.total for each in counters):
        return "a region that has both flops and counted memory traffic, and none has."
    declare = 'declare them with uncore_region_work(name, amount, "flops", 0).'
    if counters:
        return f"each region's flops, and the counter has none: {declare}"
    return f"each region's flops: {chosen}{'record with -M memory,flops, or ' * (not summary.simulated)}{declare}"


def what_is_needed(summary: Summary, data: TraceData) -> str:
    """For the points, or else for the roof. Empty if nothing is."""
    if not summary.roofline:
        return f"A roofline needs {_for_points(summary, data)}"
    roof = roof_of(summary)
    if roof.bandwidth and roof.flops:
        return ""
    lacking = "The peak flop rate is" if roof.bandwidth else "The machine's limits are"
    if summary.simulated:
        return f"{lacking} unknown, as the machine is simulated." + " --peak gives the slope." * (not roof.bandwidth)
    return f"{lacking} unknown. Run `uncore-trace calibrate` before recording."
