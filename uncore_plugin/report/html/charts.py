"""What assets/timeline.js draws, packed: curves, heat maps, threads' calls, and when each region ran."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from uncore_plugin._units import plain_unit, printable
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.report import timeline
from uncore_plugin.report.activity import Activity
from uncore_plugin.report.curves import Curve
from uncore_plugin.report.html.packing import packed, varints
from uncore_plugin.report.presence import presence_of
from uncore_plugin.report.tracks import Track

_POINTS, _MOST_STEPS = 120_000, 40_000
_STRETCHES = 40_000
_MANY_REGIONS = 200
"""Beyond so many, their tables need room that the timelines give up."""


def _panel(panel: timeline.Panel, axes: dict[str, int], with_band: bool) -> dict[str, Any]:
    """Curves with the same edges share an entry in `axes`."""

    def line(label: str, curve: Curve) -> dict[str, Any]:
        axis = axes.setdefault(packed(curve.edges, "<f8"), len(axes))
        values = ("mean", "low", "high") if with_band and curve.has_band else ("mean",)
        return {"label": printable(label), "axis": axis} | {v: packed(getattr(curve, v), "<f4") for v in values}

    lines = [line(label, curve) for label, curve in panel.lines.items()]
    described = {"title": printable(panel.title), "unit": plain_unit(panel.unit), "family": panel.family}
    return described | {"lines": lines, "levels": panel.levels}


def _track(track: Track, origin: float) -> dict[str, Any]:
    """Times are in nanoseconds. `gap` is from the entry before. `share` is in thousandths plus 1, and 0 for a call."""
    found = track.entries
    start, end = (np.rint((each - origin) * 1e9) for each in (found.start, found.end))
    columns = {
        "gap": start - np.append(0, end[:-1]),
        "length": end - start,
        "region": found.region,
        "share": (1 + np.rint(1000 * found.share)) * found.is_mixed,
        "calls": found.calls[found.is_mixed],
    }
    described = {"label": printable(track.label), "rows": track.rows, "sizes": np.bincount(found.depth).tolist()}
    return described | {name: varints(column) for name, column in columns.items()}


def _view(view: timeline.View, axes: dict[str, int], origin: float) -> dict[str, Any]:
    return {
        "name": view.name,
        "hosts": view.hosts,
        "panels": [_panel(panel, axes, with_band=True) for panel in view.panels],
        "heatMaps": [_panel(panel, axes, with_band=False) for panel in view.heat_maps],
        "tracks": [_track(track, origin) for track in view.tracks],
        "threads": view.threads,
        "note": view.note,
    }


def _presences(activities: Sequence[Activity], span: tuple[float, float]) -> list[dict[str, Any]]:
    """The regions of each set are numbered on from those of the set before."""
    stretches, first = [], 0
    for regions in activities:
        hosts = timeline.grouped(regions.threads, lambda thread: thread.host)
        for host, threads in hosts.items():
            found = presence_of((regions.threads[each].entered() for each in threads), span, _STRETCHES // len(hosts))
            present, offsets = np.unique(found.region, return_index=True)
            columns = {"regions": present + first, "offsets": offsets, "start": found.start, "end": found.end}
            stretches.append({"host": host, "ticks": found.ticks} | {k: packed(v, "<i4") for k, v in columns.items()})
        first += len(regions.names)
    return stretches


def _advice(results: Results) -> str:
    """--series may have left the boxes out."""
    infos = [] if results.data.part.patterns else results.data.infos
    sums_boxes = any(info.package is not None and info.details.get("boxes", 1) != 1 for info in infos)
    return "Record with --per-box for a heat map of the boxes." if sums_boxes and not any(i.box for i in infos) else ""


def chart_data(results: Results, activities: Sequence[Activity]) -> dict[str, Any]:
    axes: dict[str, int] = {}
    points = _POINTS // 2 if sum(len(each.names) for each in activities) > _MANY_REGIONS else _POINTS
    views = [
        _view(view, axes, results.data.span[0]) for view in timeline.views_of(results, activities, points, _MOST_STEPS)
    ]
    return {
        "span": results.data.span,
        "views": views,
        "sampled": bool(activities) and activities[0].dimension != "region",
        "axes": list(axes),
        "presences": _presences(activities, results.data.span),
        "advice": _advice(results),
        "lineColours": timeline.LINE_COLOURS,
        "heatColours": {"light": timeline.HEAT_COLOURS, "dark": timeline.DARK_HEAT_COLOURS},
        "heatShare": timeline.HEAT_SHARE,
    }
