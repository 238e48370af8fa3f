"""Each region's flop rate over its arithmetic intensity."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from uncore_plugin.analysis.series.limits import memory_ranking, memory_series
from uncore_plugin.analysis.summary.ranking import Ranking, total_times
from uncore_plugin.analysis.summary.records import RegionTime, RegionWork, RooflinePoint
from uncore_plugin.analysis.summary.summary import Summary

_FLOPS = re.compile(r"\s*([kmgt]?)flops?\s*", re.IGNORECASE)
_MOST_POINTS = 12


class Roof(NamedTuple):
    """Of all packages together. None is unknown."""

    bandwidth: float | None
    flops: float | None
    source: str


def roofline_of(
    rankings: Sequence[Ranking], times: Sequence[RegionTime], work: Sequence[RegionWork]
) -> list[RooflinePoint]:
    """The regions with the most time. The flops that a region declares go before the counter's."""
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
    return points[:_MOST_POINTS]


def roof_of(summary: Summary) -> Roof:
    limits = summary.limits
    if not limits or len(limits) < len(memory_series(summary.series, summary.unaddable)):
        return Roof(None, None, "")
    flops = sum(each.flops or 0 for each in limits) if all(each.flops for each in limits) else None
    return Roof(sum(each.bandwidth for each in limits), flops, limits[0].source)


def attainable(roof: Roof, intensity: float) -> float | None:
    return min(roof.bandwidth * intensity, roof.flops or math.inf) if roof.bandwidth else None


def what_is_needed(summary: Summary) -> str:
    """For the points, or else for the roof. Empty if nothing is."""
    if not memory_series(summary.series, summary.unaddable):
        return "A roofline needs memory traffic: record with -M memory."
    if not summary.roofline:
        return (
            "A roofline needs each region's flops: record with -M memory,flops, "
            'or declare them with uncore_region_work(name, amount, "flops", 0).'
        )
    roof = roof_of(summary)
    if not (roof.bandwidth and roof.flops):
        lacking = "The peak flop rate is" if roof.bandwidth else "The machine's limits are"
        return f"{lacking} unknown. Run `uncore-trace calibrate` before recording."
    return ""
