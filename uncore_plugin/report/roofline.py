"""What the page and `plot --roofline` draw of a roofline, on logarithmic axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from uncore_plugin._units import percent, quantity
from uncore_plugin._words import listing
from uncore_plugin.analysis.findings.roofline import Roof, attainable, bound_by, roof_of
from uncore_plugin.analysis.summary.ranking import total_times
from uncore_plugin.analysis.summary.records import RooflinePoint
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report.tables import Table, more_rows

X_LABEL = "arithmetic intensity, flop/B"
MOST_POINTS = 24


@dataclass(frozen=True)
class Chart:
    points: Sequence[RooflinePoint]
    x_decades: tuple[int, int]
    y_decades: tuple[int, int]
    roof: Sequence[tuple[float, float]]
    """Its corners. Empty if it is unknown."""
    roof_label: str

    def bar(self, point: RooflinePoint) -> tuple[float, float]:
        """The intensities that the bounds of its bytes allow, as far as the axis goes."""
        left, right = (10.0**decade for decade in self.x_decades)
        return max(left, point.intensity_low), min(right, point.intensity_high or right)


def _decades(values: Sequence[float]) -> tuple[int, int]:
    return math.floor(math.log10(min(values) / 1.5)), math.ceil(math.log10(max(values) * 1.5))


def chart_of(summary: Summary) -> Chart:
    """For a summary that has points."""
    points, roof = summary.roofline[:MOST_POINTS], roof_of(summary)
    ridge = [roof.flops / roof.bandwidth] if roof.flops and roof.bandwidth else []
    x_decades = _decades([*(point.intensity for point in points), *ridge])
    corners = [(x, y) for x in (10.0 ** x_decades[0], *ridge, 10.0 ** x_decades[1]) if (y := attainable(roof, x))]
    y_decades = _decades([*(point.flop_rate for point in points), *(y for _, y in corners)])
    return Chart(points, x_decades, y_decades, corners, _label(roof))


def _label(roof: Roof) -> str:
    bandwidth = f"{quantity(roof.bandwidth, 'B/s')} ({roof.source})" if roof.bandwidth else ""
    return ", ".join(filter(None, [bandwidth, quantity(roof.flops, "flop/s", "")]))


def not_drawn(summary: Summary) -> str:
    """Which rows the chart lacks, and why. Empty if it has all."""
    points = [each.region for each in summary.roofline]
    known = set(points)
    pointless = [each.region for each in total_times(summary.main.times) if each.region not in known]
    sentences = [f"The {MOST_POINTS} with the most time are drawn, of {len(points):,}."] * (len(points) > MOST_POINTS)
    sentences += [f"Not drawn, for want of flops or counted bytes: {listing(pointless, 5)}."] * bool(pointless)
    return " ".join(sentences)


def roofline_table(summary: Summary, top: int = MOST_POINTS) -> Table:
    roof = roof_of(summary)

    def of_roof(point: RooflinePoint) -> str:
        """Without the peak flop rate, the roof above a point is unknown."""
        most = attainable(roof, point.intensity) if roof.flops else None
        return percent(point.flop_rate / most) if most else ""

    rows = [
        (
            point.region,
            quantity(point.flop_rate, "flop/s"),
            f"{'>' * (not point.bytes)}{point.intensity:.3g} flop/B",
            of_roof(point),
            bound_by(roof, point),
        )
        for point in summary.roofline[:top]
    ]
    headers = (summary.main.heading, ">rate", ">intensity", ">of the roof", "bound by")
    return Table(f"{summary.main.plural} under the roofline", headers, rows, more_rows(len(summary.roofline), top))
