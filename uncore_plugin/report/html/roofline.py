"""The page's roofline, as SVG that needs no script."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from uncore_plugin._units import prefixed, quantity
from uncore_plugin.analysis.findings.roofline import bound_by, roof_of, what_is_needed
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report.html.label_layout import Box, place_labels
from uncore_plugin.report.html.markup import prose, table_html, text
from uncore_plugin.report.labels import distinct_labels
from uncore_plugin.report.roofline import X_LABEL, chart_of, not_drawn, roofline_table

_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 16, 12, 48
_MOST_ROWS = 1000


class _Size(NamedTuple):
    """The style sheet shows the one that suits the window."""

    name: str
    width: int
    height: int
    longest_label: int


_SIZES = _Size("wide", 960, 440, 30), _Size("narrow", 370, 380, 14)


def _place(value: float, decades: tuple[int, int], first: float, last: float) -> float:
    return round(first + (math.log10(value) - decades[0]) / (decades[1] - decades[0]) * (last - first), 1)


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x={x} y={y} text-anchor="{anchor}">{text(words)}</text>'


def _shapes(summary: Summary, size: _Size) -> Iterator[str]:
    chart, roof, right, bottom = chart_of(summary), roof_of(summary), size.width - _RIGHT, size.height - _BOTTOM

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
        yield _text(_LEFT - 6, y_of(value) + 4, f"{value / factor:g} {unit}", "end")
    yield _text((_LEFT + right) / 2, size.height - 8, X_LABEL, "middle")
    if corners := [(x_of(x), y_of(y)) for x, y in chart.roof]:
        yield f'<polyline class=roof points="{" ".join(f"{x},{y}" for x, y in corners)}"/>'
    names = distinct_labels([point.region for point in chart.points], size.longest_label)
    centres = [(x_of(point.intensity), y_of(point.flop_rate)) for point in chart.points]
    choices = [(f"{number}. {name}", str(number)) for number, name in enumerate(names, 1)]
    labels = place_labels(centres, choices, Box(_LEFT, 0, size.width, bottom), corners)
    for point, (x, y), (words, box) in zip(chart.points, centres, labels, strict=True):
        (low, high), (to_x, to_y), bound = map(x_of, chart.bar(point)), box.nearest(x, y), bound_by(roof, point)
        title = f"{point.region}: {quantity(point.flop_rate, 'flop/s')} at {point.intensity:.3g} flop/B"
        yield (
            f"<g class=point><title>{text(title + f', bound by {bound}' * bool(bound))}</title>"
            f'<path class=range d="M{low} {y}H{high}"/><path class=leader d="M{x} {y}L{to_x:.1f} {to_y:.1f}"/>'
            f"<circle cx={x} cy={y} r=4></circle><text x={box.left:.1f} y={box.bottom - 3:.1f}>{text(words)}</text></g>"
        )


def roofline_html(results: Results) -> str:
    """Empty without points. The table's rows have the points' numbers."""
    summary = results.summary
    if not summary.roofline:
        return ""
    roof = chart_of(summary).roof_label
    notes = [roof and f"The roof is that of all packages: {roof}.", "A bar spans the bounds of a point's bytes."]
    charts = "".join(
        f'<svg class="roofline {size.name}" viewBox="0 0 {size.width} {size.height}" role=img aria-label=Roofline>'
        f"{''.join(_shapes(summary, size))}</svg>"
        for size in _SIZES
    )
    table = roofline_table(summary, _MOST_ROWS)
    table = replace(table, rows=[(f"{number}. {name}", *cells) for number, (name, *cells) in enumerate(table.rows, 1)])
    return (
        f"<section id=roofline><h2>Roofline</h2><p class=hint>{text(' '.join(filter(None, notes)))}</p>{charts}"
        f"<p class=hint>{text(not_drawn(summary))}</p><p class=hint>{prose(what_is_needed(summary, results.data))}</p>"
        f"</section>{table_html(table)}"
    )
