"""From a counter's sums to its total and rates. `report`, `stat` and the Python API all end here. No NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from uncore_plugin.analysis.summary.records import SeriesSummary
from uncore_plugin.trace.read.series_info import SeriesInfo

SLIVER = 0.5
"""An interval shorter than this share of the usual one shows no peak by itself, as reading takes time too."""


class Tally(NamedTuple):
    """A series' increase, as formulas take it."""

    amount: float | None
    seconds: float
    stray: float = 0.0
    """What it also gained in gaps, whose time is not among the seconds."""


@dataclass(frozen=True, kw_only=True)
class Sums:
    """Over a series' intervals, in its unit. Pauses and gaps are left out of all but `total` and `span_s`."""

    samples: int
    total: float | None = None
    amount: float = 0.0
    stray: float = 0.0
    counted_s: float = 0.0
    """`covered_s`, less frozen time."""
    covered_s: float = 0.0
    span_s: float = 0.0
    peak_rate: float | None = None
    has_left_out: bool = False
    incomplete: bool = False
    resets: int = 0
    """How often the counter fell."""

    @property
    def tally(self) -> Tally:
        if self.total is None or not self.stray:
            return Tally(self.total, self.counted_s)
        return Tally(self.amount, self.counted_s, self.stray)


def scaled(count: float, scale: Fraction) -> float:
    """`count` times `scale`, as an integer where that is exact."""
    if isinstance(count, int) and scale.denominator == 1:
        return count * scale.numerator
    return count * scale.numerator / scale.denominator


def ratio(amount: float | None, whole: float) -> float | None:
    return amount / whole if amount is not None and whole > 0 else None


def add_up(values: Sequence[float | None], averaged: bool) -> float | None:
    """Over packages, boxes, threads or hosts. None if any is."""
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return None
    return sum(known) / len(known) if averaged else sum(known)


def uncounted(info: SeriesInfo, samples: int, kind: str = "counter") -> SeriesSummary:
    return SeriesSummary(info.name, info.host, info.package, info.box, info.location, info.unit, samples, kind=kind)


def summarize(info: SeriesInfo, sums: Sums, kind: str = "counter") -> SeriesSummary:
    """For a gauge `amount` is its integral, and the caller adds the extremes."""
    summary = uncounted(info, sums.samples, kind)
    if sums.samples < 2 or not info.coverage:
        return replace(summary, incomplete=sums.incomplete)
    mean = ratio(sums.amount, sums.counted_s)
    share = min(1.0, sums.covered_s / sums.span_s) if sums.has_left_out and sums.span_s > 0 else 1.0
    summary = replace(
        summary,
        counted_s=sums.counted_s,
        counted_fraction=share * info.coverage,
        frozen_s=sums.covered_s - sums.counted_s,
        incomplete=sums.incomplete,
        averaged=info.averaged,
    )
    if kind == "gauge":
        return replace(summary, mean=mean)
    peak = mean if mean is None or sums.peak_rate is None else max(mean, sums.peak_rate)
    return replace(summary, total=sums.total, mean_rate=mean, peak_rate=peak)
