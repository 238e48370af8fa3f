"""The HTML report: one file that needs no network. assets/report.js draws the timelines and the region table."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from uncore_plugin import __version__
from uncore_plugin._durations import format_duration
from uncore_plugin._units import SIMULATED, printable, quantity, rate_unit
from uncore_plugin.analysis.ranking import Ranking, rank, total_times
from uncore_plugin.analysis.results import Results
from uncore_plugin.analysis.summary import RegionRow, Summary
from uncore_plugin.report import tables, timeline
from uncore_plugin.report.curves import Curve, curve_of
from uncore_plugin.report.hotspots import address_tables, branch_tables
from uncore_plugin.report.html.flame import flame_data
from uncore_plugin.report.work import work_table
from uncore_plugin.trace.read.series_info import place_label

SIGNATURE = b"<!doctype html>\n<!-- uncore-trace report -->\n"
_ASSETS = Path(__file__).parent / "assets"
_POINTS, _MOST_STEPS = 400_000, 40_000
_MOST_CARDS = 4
_MOST_REGIONS = 1000
_MOST_DETAILED_ROWS = 20_000
_LONG_TABLE = 24


def _packed(array: NDArray[Any], dtype: str) -> str:
    with np.errstate(over="ignore"):
        return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _curve(label: str, curve: Curve) -> dict[str, str]:
    packed = {"label": label, "edges": _packed(curve.edges, "<f8"), "mean": _packed(curve.mean, "<f4")}
    if curve.low is not curve.mean:
        packed.update(low=_packed(curve.low, "<f4"), high=_packed(curve.high, "<f4"))
    return packed


def _panel(panel: timeline.Panel) -> dict[str, Any]:
    lines = [_curve(label, curve) for label, curve in panel.lines.items()]
    return {"title": panel.title, "unit": panel.unit, "family": panel.family, "lines": lines}


def _view(view: timeline.View) -> dict[str, Any]:
    tracks = [
        {"label": track.label, "rows": track.rows}
        | {name: _packed(getattr(track, name), "<f8") for name in ("start", "end")}
        | {name: _packed(getattr(track, name), "<i4") for name in ("region", "depth", "calls")}
        for track in view.tracks
    ]
    panels, heat_maps = list(map(_panel, view.panels)), list(map(_panel, view.heat_maps))
    return {"name": view.name, "panels": panels, "heatMaps": heat_maps, "tracks": tracks, "note": view.note}


def _rankings(summary: Summary, regions: Sequence[RegionRow], ranked: Sequence[Ranking]) -> Iterator[Ranking]:
    """Each series over all places, and then at each place."""
    rankings = [each for each in ranked if summary.fitted or not each.series]
    yield from sorted(rankings, key=lambda ranking: (ranking.kind != "counter", not ranking.total))
    hosts = len({each.host for each in summary.series})
    if len(regions) <= _MOST_DETAILED_ROWS:
        for name, rows in timeline.grouped(regions, lambda row: row.series).items():
            places = timeline.grouped(rows, lambda r: (r.host * (hosts > 1), place_label(r.package, r.box, r.location)))
            if len(places) > 1:
                yield from (rank(name, ", ".join(filter(None, place)), found) for place, found in places.items())


def _region_tables(summary: Summary) -> list[dict[str, Any]]:
    whole_paths = replace(summary, paths=())  # the page sorts its rows, which would tear a tree apart
    found = []
    for by, rows, ranked, times in (
        (summary.by, summary.regions, summary.rankings, summary.region_times),
        ("function", summary.functions, summary.function_rankings, summary.function_times),
    ):
        own = [tables.region_table(each, _MOST_REGIONS, whole_paths, by) for each in _rankings(summary, rows, ranked)]
        own.append(tables.time_table(total_times(times), _MOST_REGIONS, by))
        found += [replace(table, title=f"{by.capitalize()}s by {table.title}") for table in own]
    return [
        {"title": t.title, "headers": t.headers, "rows": t.rows, "keys": t.keys, "footnote": t.footnote}
        for t in found
        if t.rows
    ]


def _table(table: tables.Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        inner = (
            f"<{tag}{' class=number' * table.headers[at].startswith('>')}>{escape(printable(cells[at]))}</{tag}>"
            for at in table.columns
        )
        return f"<tr>{''.join(inner)}</tr>"

    head, body = row("th", [header.lstrip(">") for header in table.headers]), "".join(row("td", r) for r in table.rows)
    footnote = f"<p class=hint>{escape(table.footnote)}</p>" if table.footnote else ""
    long = " long" if len(table.rows) > _LONG_TABLE else ""
    return (
        f"<section><h2>{escape(table.title)}</h2>{footnote}<div class='scroll{long}'>"
        f"<table><thead>{head}</thead><tbody>{body}</tbody></table></div></section>"
    )


def _cards(results: Results) -> Iterator[str]:
    totals = {id(series): total for series, total in zip(results.data.series, results.totals, strict=True)}
    counters = [
        each for each in results.data.series if totals[id(each)].total and totals[id(each)].mean_rate is not None
    ]
    for name, found in list(timeline.grouped(counters, lambda each: each.info.name).items())[:_MOST_CARDS]:
        found = timeline.distinct(found)
        parts, unit = [totals[id(each)] for each in found], rate_unit(found[0].info.unit)
        count = len(parts) if parts[0].averaged else 1
        mean = sum(part.mean_rate or 0 for part in parts) / count
        peak = float(np.fmax.reduce(curve_of(found).high, initial=mean))
        words = [f"peak {quantity(peak, unit)}"]
        if not parts[0].averaged:
            words.insert(0, f"{quantity(sum(part.total or 0 for part in parts), found[0].info.unit)} in all")
        if any(each.incomplete or each.total is None for each in results.totals if each.name == name):
            words.append("incomplete")
        lines = ("name", f"{name}, mean"), ("figure", quantity(mean, unit)), ("hint", " \N{MIDDLE DOT} ".join(words))
        yield f"<div class=card>{''.join(f'<div class={kind}>{escape(text)}</div>' for kind, text in lines)}</div>"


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


def write_html(results: Results, out: BinaryIO) -> None:
    summary = results.summary
    colours = timeline.region_colours(results)
    data = {
        "span": results.data.span,
        "views": [_view(view) for view in timeline.views_of(results, _POINTS, _MOST_STEPS)],
        "regions": [[name, colours.get(name, timeline.OTHER_REGIONS)] for name in results.region_set.names],
        "lineColours": timeline.LINE_COLOURS,
        "heatColours": timeline.HEAT_COLOURS,
        "flame": flame_data(results),
        "regionTables": _region_tables(summary),
    }
    script = "".join((_ASSETS / name).read_text("utf-8") for name in ("report.js", "flame.js"))
    notes = [*summary.warnings, *filter(None, [summary.extras.get("time_axis", {}).get("statement")])]
    static = [
        *map(tables.node_table, summary.nodes),
        *tables.series_tables(summary),
        tables.region_metric_table(summary, _MOST_REGIONS),
        work_table(summary, _MOST_REGIONS),
        *address_tables(summary, 10),
        *branch_tables(summary, 10),
    ]
    page = (_ASSETS / "report.html").read_text("utf-8")
    page = page.format(
        title=escape(printable(results.data.path.resolve().parent.name)),
        facts=" \N{MIDDLE DOT} ".join(map(escape, filter(None, _facts(results)))),
        simulated=f"<p class=simulated>{SIMULATED}</p>" if summary.simulated else "",
        cards="".join(_cards(results)),
        warnings="".join(f"<li>{escape(printable(str(note)))}</li>" for note in notes),
        tables="".join(_table(table) for table in static if table.rows),
        version=__version__,
        style=(_ASSETS / "report.css").read_text("utf-8"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    out.write(SIGNATURE + page.encode("utf-8", "replace"))
