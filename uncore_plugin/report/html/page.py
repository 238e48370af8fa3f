"""The HTML report: one file that needs no network."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, BinaryIO

from uncore_plugin import __version__
from uncore_plugin._durations import format_duration
from uncore_plugin._units import SIMULATED, quantity, rate_unit
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.summary.records import TIME
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report import tables, timeline
from uncore_plugin.report.activity import activities_of
from uncore_plugin.report.breakdown_tables import rank_table, region_metric_table
from uncore_plugin.report.curves import peak_of
from uncore_plugin.report.extent import extent
from uncore_plugin.report.hotspots import address_tables, branch_tables
from uncore_plugin.report.html.charts import chart_data
from uncore_plugin.report.html.flame import flame_data
from uncore_plugin.report.html.markup import TABLE_SCRIPTS, assets, script_hash, table_html, text
from uncore_plugin.report.html.regions import region_data
from uncore_plugin.report.html.roofline import roofline_section
from uncore_plugin.report.implied_units import with_implied_units
from uncore_plugin.report.overview import own_code_table
from uncore_plugin.report.roofline import roofline_table
from uncore_plugin.report.work import work_table
from uncore_plugin.trace.format.page import SIGNATURE

_SCRIPTS = (
    *TABLE_SCRIPTS,
    *("data.js", "numbers.js", "axis.js", "tracks.js", "lines.js", "heat.js", "timeline.js", "tooltip.js"),
    *("navigation.js", "regions.js", "flame.js", "start.js"),
)
_MOST_CARDS, _OWN_ROWS = 4, 20
_ROWS_BY_REGION, _FEWEST_REGIONS = 4000, 10


def _cards(results: Results) -> Iterator[str]:
    totals = {id(series): total for series, total in zip(results.data.series, results.totals, strict=True)}
    counters = [
        each for each in results.data.series if totals[id(each)].total and totals[id(each)].mean_rate is not None
    ]
    for name, named in list(timeline.grouped(counters, lambda each: each.info.name).items())[:_MOST_CARDS]:
        found = timeline.distinct(named)
        parts, unit = [totals[id(each)] for each in found], rate_unit(found[0].info.unit)
        count = len(parts) if parts[0].averaged else 1
        mean = sum(part.mean_rate or 0 for part in parts) / count
        peak = max(mean, peak_of(found), *(totals[id(each)].peak_rate or 0 for each in named))
        words = [f"peak {quantity(peak, unit)}"]
        if not parts[0].averaged:
            words.insert(0, f"{quantity(sum(part.total or 0 for part in parts), found[0].info.unit)} in all")
        if any(each.incomplete or each.total is None for each in results.totals if each.name == name):
            words.append("incomplete")
        lines = ("name", f"{name}, mean"), ("figure", quantity(mean, unit)), ("hint", " \N{MIDDLE DOT} ".join(words))
        yield f"<div class=card>{''.join(f'<div class={kind}>{text(line)}</div>' for kind, line in lines)}</div>"


def _facts(results: Results) -> Iterator[str]:
    hosts, properties = results.data.hosts, results.data.properties
    yield ", ".join(hosts) if len(hosts) <= 2 else f"{len(hosts):,} nodes"
    if isinstance(machine := properties.get("MACHINE"), dict):
        yield str(machine.get("chip") or machine.get("cpu") or "")
    yield quantity(results.summary.duration_s, "s")
    if isinstance(interval := properties.get("INTERVAL_NS"), int) and interval > 0:
        yield f"sampled every {format_duration(interval)}"
    if date := results.data.date_ns:
        yield f"{datetime.fromtimestamp(date / 1e9, UTC):%Y-%m-%d %H:%M} UTC"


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
    yield tables.limit_table(summary)
    yield from map(tables.node_table, summary.nodes)
    yield from tables.series_tables(summary)
    for breakdown in summary.breakdowns:
        for series, unit in [*((each.name, each.unit) for each in breakdown.rankings[:1]), (TIME, "s")]:
            yield rank_table(breakdown, series, unit, _FEWEST_REGIONS)
    yield _bounded(region_metric_table, summary)
    yield _bounded(work_table, summary)
    yield roofline_table(summary)
    yield from address_tables(summary, 10)
    yield from branch_tables(summary, 10)


def _own_code(summary: Summary) -> str:
    """The table can be sorted, so a line's row repeats its function's name."""
    table, rows, function = own_code_table(summary, _OWN_ROWS), [], ""
    for label, *cells in table.rows:
        function = function if label.startswith(" ") else label
        rows.append((function + label[1:] if label.startswith(" ") else label, *cells))
    return table_html(replace(table, rows=rows)) if rows else ""


def _data(results: Results) -> dict[str, Any]:
    """The charts need no fit, so they are made beside it."""
    activities = activities_of(results)
    with ThreadPoolExecutor(1) as pool:
        charts = pool.submit(chart_data, results, activities)
        others = region_data(results.summary, activities) | {"flame": flame_data(results)}
    return charts.result() | others


def write_html(results: Results, out: BinaryIO) -> None:
    results = with_implied_units(results)
    data, summary = _data(results), results.summary
    script = assets(*_SCRIPTS)
    notes = [*summary.warnings, *filter(None, [(summary.time_axis or {}).get("statement")])]
    name, headline = results.data.path.resolve().parent.name, summary.run and summary.run.headline
    page = assets("report.html").format(
        title=text(f"{headline}: {name}" if headline else name),
        facts=" \N{MIDDLE DOT} ".join(map(text, filter(None, _facts(results)))),
        simulated=f"<p class=simulated>{SIMULATED}</p>" if summary.simulated else "",
        extent=text(f"{summary.run.sentences() if summary.run else ''} {extent(results.data.part)}".strip()),
        cards="".join(_cards(results)),
        findings="".join(f"<li>{text(each.text)}</li>" for each in summary.findings or ()),
        own_code=_own_code(summary),
        roofline=roofline_section(summary),
        warnings="".join(f"<li>{text(str(note))}</li>" for note in notes),
        tables="".join(table_html(table) for table in _tables(summary) if table.rows),
        version=__version__,
        style=assets("report.css"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=script_hash(script),
    )
    out.write(SIGNATURE + page.encode("utf-8", "replace"))
