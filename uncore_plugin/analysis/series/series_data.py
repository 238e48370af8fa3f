"""One series' samples, and what happened in each interval between them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.series.marks import Marks, touched
from uncore_plugin.analysis.series.modes import Course, steps_of
from uncore_plugin.analysis.series.totals import SLIVER, Sums, scaled, summarize
from uncore_plugin.analysis.summary.records import SeriesSummary
from uncore_plugin.trace.read.reader import Samples
from uncore_plugin.trace.read.series_info import Mode, SeriesInfo

Floats = NDArray[np.float64]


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


@dataclass(frozen=True, eq=False)
class SeriesData:
    """One counter or gauge at one place."""

    info: SeriesInfo
    samples: Samples
    marks: Marks
    asked_mode: Mode | None = None

    @property
    def time(self) -> Floats:
        """In seconds from the trace's start."""
        return self.samples.time

    @property
    def raw(self) -> NDArray[Any]:
        return self.samples.raw

    @cached_property
    def _course(self) -> Course | None:
        """None where the mode is beyond doubt."""
        if self.asked_mode or self.info.ours:
            return None
        course = Course()
        course.add(self.raw)
        return course

    @cached_property
    def mode(self) -> Mode:
        return self._course.mode_of(self.info) if self._course else self.asked_mode or self.info.mode

    @property
    def is_reread(self) -> bool:
        """Its values have overruled the mode that it claims."""
        return self._course is not None and self.mode is not self.info.mode

    @property
    def falls(self) -> int:
        return self._course.falls if self._course else 0

    @property
    def doubtful(self) -> bool:
        return self._course is not None and self._course.casts_doubt(self.info)

    @property
    def kind(self) -> str:
        """`counter` or `gauge`."""
        return "gauge" if self.mode.is_gauge else "counter"

    @property
    def values(self) -> Floats:
        """In `unit`: a counter's total so far, or a gauge's level. NaN if the series never had a counter."""
        if not self.info.coverage:
            return np.full(len(self.raw), np.nan)
        raw = running_total(self.raw, self.mode) if self.mode.is_delta else self.raw
        values: Floats = np.multiply(raw, float(self.info.scale), dtype=np.float64)
        return values

    @property
    def rates(self) -> Floats:
        """For each interval between two samples, a counter's `unit` a second or a gauge's mean. NaN in a gap."""
        return _divide(self.intervals()) if len(self.time) > 1 else np.empty(0)

    @property
    def counted(self) -> bool:
        return len(self.time) > 1 and self.info.coverage > 0

    def _steps(self) -> NDArray[Any]:
        if self.mode is Mode.TOTAL:
            return steps_of(self.raw)
        if self.mode is Mode.LEVEL:
            return np.asarray(self.raw[:-1] / 2 + self.raw[1:] / 2)
        return self.raw[1:] if self.mode in (Mode.SINCE_LAST, Mode.LEVEL_SINCE_LAST) else self.raw[:-1]

    def intervals(self) -> Intervals:
        covered, steps = np.diff(self.time), self._steps()
        amount = np.multiply(steps, float(self.info.scale), dtype=np.float64)
        if self.mode.is_gauge:
            amount *= covered
        fallen = steps < 0 if self.mode is Mode.TOTAL else np.zeros(len(steps), bool)
        unknown = fallen | ~np.isfinite(amount) if self.info.coverage else np.ones(len(steps), bool)
        missing = unknown | touched(self.time, self.marks.gaps)
        left_out = missing | touched(self.time, self.marks.pauses)
        stray = float(amount[left_out & ~unknown].sum())
        amount[left_out] = covered[left_out] = 0
        seconds = covered
        if self.marks.frozen and len(self.marks.frozen.time):
            frozen = np.interp(self.time, self.marks.frozen.time, self.marks.frozen.raw.astype(np.float64))
            seconds = np.maximum(covered - np.diff(frozen) * 1e-9, 0)
        incomplete = bool(missing.any()) or any(len(gaps.time) for gaps in self.marks.gaps)
        return Intervals(
            amount=amount,
            covered=covered,
            seconds=seconds,
            left_out=left_out,
            stray=stray,
            resets=int(np.count_nonzero(fallen)),
            incomplete=incomplete,
        )

    def steady_rates(self, intervals: Intervals | None = None) -> Floats:
        """Rates for peaks and pictures.

        The sampler's last interval, or the one after a stall, can be a sliver in which the time that reading takes
        would pass for a spike. It is given the rate over itself and the interval before.
        """
        intervals = intervals or self.intervals()
        rates = _divide(intervals)
        if self.info.ours and not self.info.synchronous:
            slivers = np.flatnonzero((intervals.covered < SLIVER * self.interval_s) & ~intervals.left_out)
            others = np.where(slivers > 0, slivers - 1, min(1, len(rates) - 1))
            with np.errstate(divide="ignore", invalid="ignore"):
                seconds = intervals.seconds[slivers] + intervals.seconds[others]
                joint = (intervals.amount[slivers] + intervals.amount[others]) / seconds
            rates[slivers] = np.where(seconds >= SLIVER * self.interval_s / 2, joint, np.nan)
        return rates

    @cached_property
    def interval_s(self) -> float:
        """The usual time between samples."""
        if len(self.time) < 2:
            return 0.0
        starts = np.arange(0, len(self.time) - 1, 1 + len(self.time) // 10_000)
        return float(np.median(self.time[starts + 1] - self.time[starts]))

    @cached_property
    def sums(self) -> Sums:
        if not self.counted:
            return Sums(samples=len(self.time))
        intervals = self.intervals()
        amount = float(intervals.amount.sum())
        total = peak = None
        if self.kind == "counter":
            total = amount + intervals.stray
            if self.mode is Mode.TOTAL and self.raw.dtype.kind != "f" and not intervals.resets:
                total = scaled((int(self.raw[-1]) - int(self.raw[0])) % 2**64, self.info.scale)
            if intervals.incomplete and not total and intervals.left_out.all():
                total = None
            peak = float(np.fmax.reduce(self.steady_rates(intervals), initial=-np.inf))
        return Sums(
            samples=len(self.time),
            total=total,
            amount=amount,
            stray=intervals.stray,
            counted_s=float(intervals.seconds.sum()),
            covered_s=float(intervals.covered.sum()),
            span_s=float(self.time[-1] - self.time[0]),
            peak_rate=peak,
            has_left_out=bool(intervals.left_out.any()),
            incomplete=intervals.incomplete,
            resets=intervals.resets,
        )


def summary_of(series: SeriesData, sums: Sums) -> SeriesSummary:
    summary = summarize(series.info, sums, series.kind)
    if series.kind == "counter" or not (series.counted or len(series.time) == 1):
        return summary
    values = series.values
    mean = summary.mean if series.counted else float(values[0])
    return replace(summary, mean=mean, minimum=float(np.fmin.reduce(values)), maximum=float(np.fmax.reduce(values)))


def running_total(raw: NDArray[Any], mode: Mode) -> NDArray[Any]:
    """Increases, added up to each sample's time."""
    totals: NDArray[Any] = np.nancumsum(raw)
    return totals if mode is Mode.SINCE_LAST else np.concatenate([np.zeros(min(1, len(raw)), raw.dtype), totals[:-1]])


def _divide(intervals: Intervals) -> Floats:
    rates = np.full(len(intervals.amount), np.nan)
    np.divide(intervals.amount, intervals.seconds, out=rates, where=intervals.seconds > 0)
    return rates
