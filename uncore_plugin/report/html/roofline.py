"""The page's roofline, as SVG that needs no script."""

from __future__ import annotations

import math
from collections.abc import Iterator
from html import escape

from uncore_plugin._units import prefixed, printable, quantity
from uncore_plugin.analysis.findings.roofline import what_is_needed
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report.roofline import X_LABEL, Chart, chart_of

_WIDTH, _HEIGHT = 760, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 96, 24, 16, 48
_LINE_HEIGHT, _LONGEST_LABEL, _LETTER_WIDTH = 13, 32, 6.6


def _place(value: float, decades: tuple[int, int], first: float, last: float) -> float:
    return round(first + (math.log10(value) - decades[0]) / (decades[1] - decades[0]) * (last - first), 1)


def _text(x: float, y: float, text: str, anchor: str, kind: str = "hint") -> str:
    return f'<text class={kind} x={x} y={y} text-anchor="{anchor}">{escape(text)}</text>'


def _shapes(chart: Chart) -> Iterator[str]:
    right, bottom = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM

    def x_of(intensity: float) -> float:
        return _place(intensity, chart.x_decades, _LEFT, right)

    def y_of(rate: float) -> float:
        return _place(rate, chart.y_decades, bottom, _TOP)

    for value in (10.0**decade for decade in range(chart.x_decades[0], chart.x_decades[1] + 1)):
        yield f'<path class=grid d="M{x_of(value)} {_TOP}V{bottom}"/>'
        yield _text(x_of(value), bottom + 18, f"{value:g}", "middle")
    for value in (10.0**decade for decade in range(chart.y_decades[0], chart.y_decades[1] + 1)):
        factor, unit = prefixed(value, "flop/s")
        yield f'<path class=grid d="M{_LEFT} {y_of(value)}H{right}"/>'
        yield _text(_LEFT - 8, y_of(value) + 4, f"{value / factor:g} {unit}", "end")
    yield _text((_LEFT + right) / 2, _HEIGHT - 8, X_LABEL, "middle")
    if chart.roof:
        yield f'<polyline class=roof points="{" ".join(f"{x_of(x)},{y_of(y)}" for x, y in chart.roof)}"/>'
        yield _text(_LEFT + 8, _TOP + 16, f"roof: {chart.roof_label}", "start")
    labels: list[tuple[float, float, float]] = []
    for point in sorted(chart.points, key=lambda point: -point.flop_rate):
        x, y, (low, high) = x_of(point.intensity), y_of(point.flop_rate), map(x_of, chart.bar(point))
        name = printable(point.region)
        title = escape(f"{name}: {quantity(point.flop_rate, 'flop/s')} at {point.intensity:.3g} flop/B")
        yield f'<path class=range d="M{low} {y}H{high}"/><circle cx={x} cy={y} r=5><title>{title}</title></circle>'
        name = name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 3] + "..."
        width = len(name) * _LETTER_WIDTH
        left = x + 8 if x + 8 + width < _WIDTH else x - 8 - width
        line = max([y + 15, *(at + _LINE_HEIGHT for start, end, at in labels if start < left + width and left < end)])
        labels.append((left, left + width, line))
        yield _text(round(left, 1), line, name, "start", "name")


def roofline_section(summary: Summary) -> str:
    """Without points it only says what they need."""
    needed = f"<p class=hint>{escape(what_is_needed(summary))}</p>"
    shapes = "".join(_shapes(chart_of(summary))) if summary.roofline else ""
    chart = f'<svg id=roofline viewBox="0 0 {_WIDTH} {_HEIGHT}" role=img aria-label=Roofline>{shapes}</svg>'
    return f"<section><h2>Roofline</h2>{needed}<div class=scroll>{chart * bool(shapes)}</div></section>"
