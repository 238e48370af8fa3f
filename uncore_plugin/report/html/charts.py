"""What assets/timeline.js draws, packed: curves, heat maps, threads' calls, and when each region ran."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._units import plain_unit, printable
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.report import timeline
from uncore_plugin.report.activity import Activity
from uncore_plugin.report.curves import Curve
from uncore_plugin.report.presence import presence_of

_POINTS, _MOST_STEPS = 120_000, 40_000
_STRETCHES = 40_000
_MANY_REGIONS = 200
"""Beyond so many, their tables need room that the timelines give up."""


def _packed(array: NDArray[Any], dtype: str) -> str:
    with np.errstate(over="ignore"):
        return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _panel(panel: timeline.Panel, axes: dict[str, int], with_band: bool) -> dict[str, Any]:
    """Curves with the same edges share an entry in `axes`."""

    def line(label: str, curve: Curve) -> dict[str, Any]:
        axis = axes.setdefault(_packed(curve.edges, "<f8"), len(axes))
        values = ("mean", "low", "high") if with_band and curve.has_band else ("mean",)
        return {"label": printable(label), "axis": axis} | {v: _packed(getattr(curve, v), "<f4") for v in values}

    lines = [line(label, curve) for label, curve in panel.lines.items()]
    return {"title": printable(panel.title), "unit": plain_unit(panel.unit), "family": panel.family, "lines": lines}


def _view(view: timeline.View, axes: dict[str, int]) -> dict[str, Any]:
    tracks = [
        {"label": printable(track.label), "rows": track.rows}
        | {name: _packed(getattr(track, name), "<f8") for name in ("start", "end")}
        | {name: _packed(getattr(track, name), "<i4") for name in ("region", "depth", "calls")}
        for track in view.tracks
    ]
    return {
        "name": view.name,
        "hosts": view.hosts,
        "panels": [_panel(panel, axes, with_band=True) for panel in view.panels],
        "heatMaps": [_panel(panel, axes, with_band=False) for panel in view.heat_maps],
        "tracks": tracks,
        "threads": view.threads,
        "note": view.note,
    }


def _presences(activities: Sequence[Activity], span: tuple[float, float]) -> list[dict[str, Any]]:
    """The regions of each set are numbered on from those of the set before."""
    packed, first = [], 0
    for regions in activities:
        hosts = timeline.grouped(regions.threads, lambda thread: thread.host)
        for host, threads in hosts.items():
            found = presence_of((regions.threads[each].entered() for each in threads), span, _STRETCHES // len(hosts))
            present, offsets = np.unique(found.region, return_index=True)
            columns = {"regions": present + first, "offsets": offsets, "start": found.start, "end": found.end}
            packed.append({"host": host, "ticks": found.ticks} | {k: _packed(v, "<i4") for k, v in columns.items()})
        first += len(regions.names)
    return packed


def _advice(results: Results) -> str:
    infos = results.data.infos
    sums_boxes = any(info.package is not None and info.details.get("boxes", 1) != 1 for info in infos)
    return "Record with --per-box for a heat map of the boxes." if sums_boxes and not any(i.box for i in infos) else ""


def chart_data(results: Results, activities: Sequence[Activity]) -> dict[str, Any]:
    axes: dict[str, int] = {}
    points = _POINTS // 2 if sum(len(each.names) for each in activities) > _MANY_REGIONS else _POINTS
    views = [_view(view, axes) for view in timeline.views_of(results, activities, points, _MOST_STEPS)]
    return {
        "span": results.data.span,
        "views": views,
        "axes": list(axes),
        "presences": _presences(activities, results.data.span),
        "advice": _advice(results),
        "lineColours": timeline.LINE_COLOURS,
        "heatColours": {"light": timeline.HEAT_COLOURS, "dark": timeline.DARK_HEAT_COLOURS},
        "heatShare": timeline.HEAT_SHARE,
    }
