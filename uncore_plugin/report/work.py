"""Regions' work as a table of text."""

from __future__ import annotations

from uncore_plugin._units import quantity
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report.tables import Table


def work_table(summary: Summary, top: int) -> Table:
    """The first `top` pairs of region and unit, in the order of the first ranking."""
    places = {row.region: place for ranking in summary.main.rankings[:1] for place, row in enumerate(ranking.rows)}
    pairs = sorted(
        dict.fromkeys((each.region, each.unit) for each in summary.work),
        key=lambda pair: places.get(pair[0], len(places)),
    )
    shown = {pair: place for place, pair in enumerate(pairs[:top])}
    rows = [
        (
            each.region,
            quantity(each.amount, each.unit),
            "" if each.counted_amount == each.amount else quantity(each.counted_amount, each.unit),
            each.series or "",
            quantity(each.per_unit, each.series_unit, "-"),
            quantity(each.model_per_unit, "B", ""),
            "" if each.over_model is None else f"{each.over_model:.2f}",
        )
        for each in sorted(
            (each for each in summary.work if (each.region, each.unit) in shown),
            key=lambda each: shown[each.region, each.unit],
        )
    ]
    headers = ("region", ">work", ">counted", "series", ">per unit", ">model", ">over model")
    return Table("Counts per unit of work", headers, rows, f"and {len(pairs) - top:,} more" if pairs[top:] else "")
