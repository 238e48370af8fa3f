"""The HTML report: one file that needs no network."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, BinaryIO

from uncore_plugin import __version__
from uncore_plugin._durations import format_duration
from uncore_plugin._units import SIMULATED, quantity
from uncore_plugin._words import counted
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.report.activity import activities_of
from uncore_plugin.report.by_rank import rank_dimension
from uncore_plugin.report.extent import extent
from uncore_plugin.report.html.answer import answer_html
from uncore_plugin.report.html.charts import chart_data
from uncore_plugin.report.html.flame import flame_data
from uncore_plugin.report.html.markup import TABLE_SCRIPTS, assets, script_hash, tables_html, text, warnings_html
from uncore_plugin.report.html.ranks import rank_data, ranks_html
from uncore_plugin.report.html.regions import region_data
from uncore_plugin.report.html.roofline import roofline_html
from uncore_plugin.report.html.series import series_html
from uncore_plugin.report.html.source import source_html
from uncore_plugin.report.implied_units import with_implied_units
from uncore_plugin.report.objects import object_tables
from uncore_plugin.trace.format.page import SIGNATURE

_MOST_OBJECTS = 200
_SCRIPTS = (
    *TABLE_SCRIPTS,
    *("data.js", "numbers.js", "axis.js", "tracks.js", "lines.js", "heat.js", "timeline.js", "tooltip.js"),
    *("navigation.js", "regions.js", "ranks.js", "flame_tree.js", "flame.js", "tabs.js", "start.js"),
)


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


def _data(results: Results) -> dict[str, Any]:
    """The charts need no fit, so they are made beside it."""
    activities = activities_of(results)
    with ThreadPoolExecutor(1) as pool:
        charts = pool.submit(chart_data, results, activities)
        others = region_data(results.summary, activities) | {"flame": flame_data(results), "ranks": rank_data(results)}
    return charts.result() | others


def _tabs(results: Results, data: Mapping[str, Any], warnings: str, with_source: bool) -> dict[str, str]:
    """Each tab's content by its title. Empty ones are dropped, so one made of tables is `tables_html(...)`."""
    timeline = assets("timeline.html") * bool(data["views"])
    regions = assets("regions.html") * bool(data["regionTables"])
    return {
        "Summary": answer_html(results) + warnings + timeline * (not regions),
        "Timeline": regions and timeline + regions,
        "Call stacks": assets("flame.html") * bool(data["flame"]),
        "Threads" if rank_dimension(results) == "thread" else "Ranks": ranks_html(results),
        "Objects": tables_html(object_tables(results.summary, _MOST_OBJECTS)),
        "Roofline": roofline_html(results),
        "Source": source_html(results) if with_source else "",
        "Tables": series_html(results),
    }


def write_html(results: Results, out: BinaryIO, *, with_source: bool = False) -> None:
    """Without `with_source`, the page names source files and lines, but has none of their text."""
    results = with_implied_units(results)
    data, summary = _data(results), results.summary
    script = assets(*_SCRIPTS)
    notes = [*summary.warnings, *map(str, filter(None, [(summary.time_axis or {}).get("statement")]))]
    contents = _tabs(results, data, warnings_html(notes), with_source)
    tabs = [(title, title.replace(" ", "-"), content) for title, content in contents.items() if content]
    name, headline = results.data.path.resolve().parent.name, summary.run and summary.run.headline
    scope = [summary.run.sentences() if summary.run else "", extent(results.data.part)]
    scope += [f"The rows are only those of {summary.query.selection}."] * bool(summary.query.selection)
    page = assets("report.html").format(
        title=text(f"{headline}: {name}" if headline else name),
        facts=" \N{MIDDLE DOT} ".join(map(text, filter(None, _facts(results)))),
        simulated=f"<p class=simulated>{SIMULATED}</p>" if summary.simulated else "",
        extent=text(" ".join(filter(None, scope))),
        links="".join(f"<a href=#{key}>{title}</a>" for title, key, _ in tabs),
        warning_count=counted(len(summary.warnings), "warning") * bool(summary.warnings),
        tabs="".join(f"<div class=tab data-tab={key}>{content}</div>" for _, key, content in tabs),
        version=__version__,
        style=assets("report.css", "charts.css"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=script_hash(script),
    )
    out.write(SIGNATURE + page.encode("utf-8", "replace"))
