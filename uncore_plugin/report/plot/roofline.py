"""A roofline as a picture."""

from __future__ import annotations

from typing import Any

from uncore_plugin.report.roofline import X_LABEL, Y_LABEL, Chart
from uncore_plugin.report.timeline import LINE_COLOURS

_MARKERS = "os"


def draw_roofline(axes: Any, chart: Chart) -> list[tuple[Any, str]]:
    """Returns what the legend lists."""
    axes.set(xscale="log", yscale="log", xlabel=X_LABEL, ylabel=Y_LABEL)
    axes.set(xlim=[10.0**decade for decade in chart.x_decades], ylim=[10.0**decade for decade in chart.y_decades])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    axes.grid()
    listed = []
    if chart.roof:
        listed.append((axes.plot(*zip(*chart.roof, strict=True), color="#1b2430")[0], chart.roof_label))
    for number, point in enumerate(chart.points):
        shape, colour = divmod(number, len(LINE_COLOURS))
        axes.plot(chart.bar(point), [point.flop_rate] * 2, color=LINE_COLOURS[colour], linewidth=1)
        (dot,) = axes.plot(point.intensity, point.flop_rate, _MARKERS[shape], color=LINE_COLOURS[colour])
        listed.append((dot, point.region))
    return listed
