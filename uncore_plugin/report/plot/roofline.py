"""A roofline as a picture."""

from __future__ import annotations

from typing import Any, BinaryIO

from uncore_plugin._errors import UncoreError
from uncore_plugin._units import prefixed
from uncore_plugin.analysis.findings.roofline import what_is_needed
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.report.labels import distinct_labels
from uncore_plugin.report.plot.figure import LONGEST_LABEL, drawing, new_figure, save, short_label
from uncore_plugin.report.roofline import X_LABEL, Chart, chart_of, not_drawn
from uncore_plugin.report.timeline import LINE_COLOURS

_SIZE = 9.0, 5.0
_MARKERS = "os^"


def _rate(value: float, position: int) -> str:
    factor, unit = prefixed(value, "flop/s")
    return f"{value / factor:g} {unit}"


def _draw(axes: Any, chart: Chart) -> None:
    axes.set(xscale="log", yscale="log", xlabel=X_LABEL)
    axes.set(xlim=[10.0**decade for decade in chart.x_decades], ylim=[10.0**decade for decade in chart.y_decades])
    for axis, label in ((axes.xaxis, "{x:g}"), (axes.yaxis, _rate)):
        axis.set_major_formatter(label)
        axis.set_minor_formatter("")
    axes.grid()
    handles = axes.plot(*zip(*chart.roof, strict=True), color="#1b2430") if chart.roof else []
    for number, point in enumerate(chart.points):
        shape, colour = divmod(number, len(LINE_COLOURS))
        axes.plot(chart.bar(point), [point.flop_rate] * 2, color=LINE_COLOURS[colour], linewidth=1)
        handles += axes.plot(point.intensity, point.flop_rate, _MARKERS[shape], color=LINE_COLOURS[colour])
    names = [point.region for point in chart.points]
    labels = [*[chart.roof_label] * bool(chart.roof), *distinct_labels(names, LONGEST_LABEL)]
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1))


def write_roofline(results: Results, out: BinaryIO, kind: str, size: tuple[float, float] | None) -> str:
    """Says which regions are missing and what the roof lacks, if anything."""
    summary = results.summary
    if not summary.roofline:
        raise UncoreError(f"cannot draw {results.data.path}. {what_is_needed(summary, results.data)}")
    with drawing():
        figure = new_figure(size or _SIZE)
        _draw(figure.subplots(), chart_of(summary))
        save(figure, short_label(f"Roofline of {results.data.path.resolve().parent.name}"), results.data, out, kind)
    return " ".join(filter(None, [not_drawn(summary), what_is_needed(summary, results.data)]))
