"""What the rows of a CSV or Parquet export hold: running totals, rates or derived metrics."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from numpy.typing import NDArray

from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.report.curves import derived_curve, derived_unit, metrics_over_time, shown_unit
from uncore_plugin.report.export.pieces import SeriesPieces, totals_in_pieces
from uncore_plugin.trace.read.reader import Progress, TraceReader
from uncore_plugin.trace.read.series_info import SeriesInfo


class Rows(NamedTuple):
    """Some rows of one series or metric."""

    info: SeriesInfo
    time: Floats
    raw: NDArray[Any]
    """Times `info.scale`, these are in `info.unit`. NaN is not counted."""


def totals(archive: TraceReader, part: Part, progress: Progress) -> Iterator[Rows]:
    return map(Rows._make, totals_in_pieces(archive, part, progress))


def rates(archive: TraceReader, part: Part, progress: Progress) -> Iterator[Rows]:
    """A row for each interval, at the time of its end."""
    for _, found in SeriesPieces(archive, part, progress).read(regions=False):
        for series in found:
            yield Rows(replace(series.info, unit=shown_unit(series), scale=Fraction(1)), series.time[1:], series.rates)


def metrics(results: Results) -> Iterator[Rows]:
    """A row for each interval, at the time of its end."""
    series, bindings = results.data.series, metrics_over_time(results)
    for done, binding in enumerate(bindings):
        results.progress("Evaluating", done / len(bindings))
        name, unit = binding.derived.name, derived_unit(binding)
        info = SeriesInfo(name, binding.host, binding.package, location=binding.location, unit=unit)
        curve = derived_curve(binding, series, max(len(series[index].time) for index in binding.series))
        yield Rows(info, curve.edges[1:], curve.mean)
