"""One series' samples, and what happened in each interval between them."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.marks import Marks, touched
from uncore_plugin.analysis.summary import SeriesSummary, ratio, scaled
from uncore_plugin.trace.read.reader import Samples
from uncore_plugin.trace.read.series_info import Mode, SeriesInfo

Floats = NDArray[np.float64]
_RARE = 100
"""A counter that falls in at most one of so many changes was reset. One that falls more often is a gauge."""


@dataclass(frozen=True)
class Intervals:
    """Each array has an entry for each pair of neighbouring samples."""

    amount: Floats
    """A counter's increase, or a gauge's integral. 0 where the interval is left out."""
    covered: Floats
    """The interval's length. 0 where it is left out."""
    seconds: Floats
    """`covered`, less frozen time."""
    left_out: NDArray[np.bool_]
    stray: float
    """What a counter gained in the intervals that are left out."""
    resets: int
    incomplete: bool


def steps_of(raw: NDArray[Any]) -> NDArray[Any]:
    """Exact differences, with their signs."""
    steps = np.diff(raw)
    return steps.view(np.int64) if steps.dtype == np.uint64 else steps


def is_really_gauge(falls: int, changes: int) -> bool:
    return falls * _RARE > changes


class Series:
    """One counter or gauge at one place. `time` is in seconds from the trace's start."""

    def __init__(self, info: SeriesInfo, samples: Samples, marks: Marks, mode: Mode | None) -> None:
        self._info, self._samples, self._marks, self._asked_mode = info, samples, marks, mode
        self.name: str = info.name
        self.host: str = info.host
        self.package: int | None = info.package
        self.box: str = info.box
        self.location: str = info.location
        self.unit: str = info.unit
        self.description: str = info.description
        self.scale: Fraction = info.scale
        self.time: Floats = samples.time
        self.raw: NDArray[Any] = samples.raw

    def __repr__(self) -> str:
        return f"<Series {self._info.label} on {self.host}: {len(self.time)} samples in {self.unit}>"

    @cached_property
    def _mode(self) -> Mode:
        if self._asked_mode or self._info.mode is not Mode.TOTAL or self._info.ours:
            return self._asked_mode or self._info.mode
        steps = steps_of(self.raw)
        gauge = is_really_gauge(int(np.count_nonzero(steps < 0)), int(np.count_nonzero(steps)))
        return Mode.LEVEL if gauge else Mode.TOTAL

    @property
    def kind(self) -> str:
        """`counter` or `gauge`."""
        return "gauge" if self._mode.is_gauge else "counter"

    @property
    def values(self) -> Floats:
        """In `unit`: a counter's total so far, or a gauge's level. NaN if the series never had a counter."""
        if not self._info.coverage:
            return np.full(len(self.raw), np.nan)
        raw = running_total(self.raw, self._mode) if self._mode.is_delta else self.raw
        values: Floats = np.multiply(raw, float(self.scale), dtype=np.float64)
        return values

    @property
    def rates(self) -> Floats:
        """For each interval between two samples, a counter's `unit` a second or a gauge's mean. NaN in a gap."""
        return _divide(self._intervals()) if len(self.time) > 1 else np.empty(0)

    @property
    def _counted(self) -> bool:
        return len(self.time) > 1 and self._info.coverage > 0

    def _steps(self) -> NDArray[Any]:
        if self._mode is Mode.TOTAL:
            return steps_of(self.raw)
        if self._mode is Mode.LEVEL:
            return np.asarray(self.raw[:-1] / 2 + self.raw[1:] / 2)
        return self.raw[1:] if self._mode in (Mode.SINCE_LAST, Mode.LEVEL_SINCE_LAST) else self.raw[:-1]

    def _intervals(self) -> Intervals:
        covered, steps = np.diff(self.time), self._steps()
        amount = np.multiply(steps, float(self.scale), dtype=np.float64)
        if self._mode.is_gauge:
            amount *= covered
        fallen = steps < 0 if self._mode is Mode.TOTAL else np.zeros(len(steps), bool)
        unknown = fallen | ~np.isfinite(amount) if self._info.coverage else np.ones(len(steps), bool)
        missing = unknown | touched(self.time, self._marks.gaps)
        left_out = missing | touched(self.time, self._marks.pauses)
        stray = float(amount[left_out & ~unknown].sum())
        amount[left_out] = covered[left_out] = 0
        seconds = covered
        if self._marks.frozen and len(self._marks.frozen.time):
            frozen = np.interp(self.time, self._marks.frozen.time, self._marks.frozen.raw.astype(np.float64))
            seconds = np.maximum(covered - np.diff(frozen) * 1e-9, 0)
        incomplete = bool(missing.any()) or any(len(gaps.time) for gaps in self._marks.gaps)
        return Intervals(amount, covered, seconds, left_out, stray, int(np.count_nonzero(fallen)), incomplete)

    def _steady_rates(self, intervals: Intervals | None = None) -> Floats:
        """Rates for peaks and pictures.

        The sampler's last interval, or the one after a stall, can be a sliver in which the time that reading takes
        would pass for a spike. It is given the rate over itself and the interval before.
        """
        intervals = intervals or self._intervals()
        rates = _divide(intervals)
        if self._info.ours and not self._info.synchronous:
            slivers = np.flatnonzero((intervals.covered < self._interval / 2) & ~intervals.left_out)
            others = np.where(slivers > 0, slivers - 1, min(1, len(rates) - 1))
            with np.errstate(divide="ignore", invalid="ignore"):
                seconds = intervals.seconds[slivers] + intervals.seconds[others]
                joint = (intervals.amount[slivers] + intervals.amount[others]) / seconds
            rates[slivers] = np.where(seconds >= self._interval / 4, joint, np.nan)
        return rates

    @cached_property
    def _interval(self) -> float:
        """The usual time between samples."""
        if len(self.time) < 2:
            return 0.0
        starts = np.arange(0, len(self.time) - 1, 1 + len(self.time) // 10_000)
        return float(np.median(self.time[starts + 1] - self.time[starts]))

    def _summarize(self) -> tuple[SeriesSummary, int]:
        """Also how often the counter fell."""
        place = self.name, self.host, self.package, self.box, self.location, self.unit, len(self.time)
        if self.kind == "gauge" and not self._counted and len(self.time) == 1:
            level = float(self.values[0])
            return SeriesSummary(*place, kind="gauge", mean=level, minimum=level, maximum=level), 0
        if not self._counted:
            return SeriesSummary(*place, kind=self.kind), 0
        intervals = self._intervals()
        covered, seconds, amount = (float(a.sum()) for a in (intervals.covered, intervals.seconds, intervals.amount))
        span, mean = float(self.time[-1] - self.time[0]), ratio(amount, seconds)
        figures: dict[str, Any]
        if self.kind == "gauge":
            values = self.values
            figures = {"mean": mean, "minimum": float(np.fmin.reduce(values)), "maximum": float(np.fmax.reduce(values))}
        else:
            total = amount + intervals.stray
            if self._mode is Mode.TOTAL and self.raw.dtype.kind != "f" and not intervals.resets:
                total = scaled((int(self.raw[-1]) - int(self.raw[0])) % 2**64, self.scale)
            peak = None if mean is None else float(np.fmax.reduce(self._steady_rates(intervals), initial=mean))
            nothing = intervals.incomplete and not total and intervals.left_out.all()
            figures = {"total": None if nothing else total, "mean_rate": mean, "peak_rate": peak}
        share = min(1.0, covered / span) if intervals.left_out.any() and span > 0 else 1.0
        summary = SeriesSummary(
            *place,
            **figures,
            kind=self.kind,
            counted_s=seconds,
            counted_fraction=share * self._info.coverage,
            frozen_s=covered - seconds,
            incomplete=intervals.incomplete,
            averaged=self._info.averaged,
        )
        return summary, intervals.resets


def running_total(raw: NDArray[Any], mode: Mode) -> NDArray[Any]:
    """Increases, added up to each sample's time."""
    totals: NDArray[Any] = np.nancumsum(raw)
    return totals if mode is Mode.SINCE_LAST else np.concatenate([np.zeros(min(1, len(raw)), raw.dtype), totals[:-1]])


def _divide(intervals: Intervals) -> Floats:
    rates = np.full(len(intervals.amount), np.nan)
    np.divide(intervals.amount, intervals.seconds, out=rates, where=intervals.seconds > 0)
    return rates
