"""The page's figures by rank: what assets/ranks.js shows for a chosen row, and the tab of the ranks."""

from __future__ import annotations

from typing import Any

from uncore_plugin._units import plain_unit, printable
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.summary.records import TIME
from uncore_plugin.analysis.summary.summary import Breakdown
from uncore_plugin.report.breakdown_tables import rank_table
from uncore_plugin.report.by_rank import FIGURES, activity_table, rank_dimension, rank_figures
from uncore_plugin.report.html.markup import table_html, tables_html
from uncore_plugin.report.html.packing import packed
from uncore_plugin.report.top_rows import TopRows

_PAIRS = 16_000
"""Of a row and a rank, for all breakdowns together."""
_MOST_RANKS, _SPREAD_ROWS = 1024, 10


def _of_breakdown(results: Results, breakdown: Breakdown, dimension: str | None) -> dict[str, Any] | None:
    if dimension is None or {"rank", "thread"} & set(breakdown.by):
        return None
    top, room = TopRows(breakdown, results.summary.query), _PAIRS // len(results.summary.breakdowns)
    rows = [name for name in top.by_importance() if name is not None]
    found = rank_figures(results, dimension, breakdown, top.ranking, rows, room)
    if not found.ranks:
        return None
    return {
        "dimension": dimension,
        "by": ",".join([dimension, *breakdown.by[-1:]]),
        "clock": breakdown.clock,
        "series": printable(top.ranking.name) if top.ranking else "",
        "unit": plain_unit(top.ranking.unit) if top.ranking else "",
        "ranks": list(map(printable, found.ranks)),
        "rows": list(map(printable, found.rows)),
        "whole": len(found.rows) == len(rows),
        "figures": FIGURES,
        "values": packed(found.values, "<f4"),
    }


def rank_data(results: Results) -> list[dict[str, Any] | None]:
    """For each of the summary's breakdowns. None where there is nothing to divide it by."""
    dimension = rank_dimension(results)
    return [_of_breakdown(results, each, dimension) for each in results.summary.breakdowns]


def ranks_html(results: Results) -> str:
    """What each rank spent its time on, and how the largest rows differ among the ranks."""
    spreads = [
        rank_table(breakdown, series, unit, _SPREAD_ROWS)
        for breakdown in results.summary.breakdowns
        for series, unit in [*((each.name, each.unit) for each in breakdown.rankings[:1]), (TIME, "s")]
    ]
    dimension = rank_dimension(results)
    activity = table_html(activity_table(results, dimension, _MOST_RANKS), "sortable activity") if dimension else ""
    return activity + tables_html(spreads)
