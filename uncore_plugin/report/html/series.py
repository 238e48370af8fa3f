"""The page's tab of plain tables: the series, derived metrics, work and hot addresses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from uncore_plugin.analysis.findings.roofline import what_is_needed
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report import tables
from uncore_plugin.report.breakdown_tables import region_metric_table
from uncore_plugin.report.hotspots import address_tables, branch_tables
from uncore_plugin.report.html.markup import prose, tables_html
from uncore_plugin.report.work import work_table

_ROWS_BY_REGION, _FEWEST_REGIONS = 4000, 10


def _bounded(table_of: Callable[[Summary, int], tables.Table], summary: Summary) -> tables.Table:
    """A table that has several rows for each region, for as many regions as there is room for."""
    table = table_of(summary, len(summary.main.times) + len(summary.work))
    if len(table.rows) <= _ROWS_BY_REGION:
        return table
    top = max(_FEWEST_REGIONS, _ROWS_BY_REGION // max(1, len(table_of(summary, 1).rows)))
    cut = table_of(summary, top)
    left_out = len(table.rows) - len(cut.rows)
    return replace(cut, footnote=f"and {left_out:,} more rows, which report --json has") if left_out else cut


def _tables(summary: Summary) -> Iterator[tables.Table]:
    yield from map(tables.node_table, summary.nodes)
    yield from tables.series_tables(summary)
    yield _bounded(region_metric_table, summary)
    yield _bounded(work_table, summary)
    yield from address_tables(summary, 10)
    yield from branch_tables(summary, 10)


def series_html(results: Results) -> str:
    """Where there is no roofline, it ends with what one needs."""
    summary = results.summary
    needed = "" if summary.roofline else what_is_needed(summary, results.data)
    return tables_html(_tables(summary)) + f"<p class=hint>{prose(needed)}</p>"
