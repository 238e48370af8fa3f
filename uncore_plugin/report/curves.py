"""Rates over time as step curves: from series, added up, and thinned so that every peak stays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uncore_plugin._errors import UncoreError
from uncore_plugin._units import rate_unit
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.series.metrics import Binding
from uncore_plugin.analysis.series.series_data import Floats, SeriesData
from uncore_plugin.analysis.series.totals import Tally
from uncore_plugin.events.metrics.formula import TIME

_MOST_GRID_STEPS = 4000


@dataclass(frozen=True)
class Curve:
    """Step `i` lasts from `edges[i]` to `edges[i + 1]`. NaN is a gap."""

    edges: Floats
    mean: Floats
    low: Floats
    high: Floats

    @classmethod
    def exact(cls, edges: Floats, values: Floats) -> Curve:
        values = np.where(np.isfinite(values), values, np.nan)
        return cls(edges, values, values, values)

    @property
    def has_band(self) -> bool:
        return self.high is not self.mean

    def thinned(self, steps: int) -> Curve:
        """About so many steps. Each keeps the lowest and highest of those that it stands for, and gaps stay gaps."""
        if len(self.mean) <= steps:
            return self
        known = ~np.isnan(self.mean)
        starts = np.searchsorted(self.edges[:-1], np.linspace(self.edges[0], self.edges[-1], steps, endpoint=False))
        borders = np.flatnonzero(known[1:] != known[:-1]) + 1
        starts = np.union1d(starts[starts < len(known)], borders if len(borders) <= steps else starts[:1])
        weights = np.where(known, np.diff(self.edges), 0)
        with np.errstate(invalid="ignore"):
            mean = np.add.reduceat(np.where(known, self.mean, 0) * weights, starts) / np.add.reduceat(weights, starts)
        low, high = np.fmin.reduceat(self.low, starts), np.fmax.reduceat(self.high, starts)
        return Curve(np.append(self.edges[starts], self.edges[-1]), np.clip(mean, low, high), low, high)


def _grid(series: Sequence[SeriesData], most: int) -> Floats:
    first, last = min(each.time[0] for each in series), max(each.time[-1] for each in series)
    step = max(each.interval_s for each in series)
    return np.linspace(first, last, 1 + (min(most, max(1, round((last - first) / step))) if step else 1))


def _on_grid(series: SeriesData, grid: Floats) -> tuple[Floats, Floats, Floats]:
    """The increase, the counted seconds and the seconds left out, in each step of the grid."""
    intervals = series.intervals()
    parts = intervals.amount, intervals.seconds, np.diff(series.time) * intervals.left_out
    amount, seconds, lost = (np.diff(np.interp(grid, series.time, np.append(0, np.cumsum(part)))) for part in parts)
    return amount, seconds, lost


def _peaks_on_grid(series: SeriesData, grid: Floats) -> Floats:
    """The highest rate among the intervals whose middle lies in each step of the grid. NaN if there is none."""
    steps = np.searchsorted(grid[1:-1], (series.time[:-1] + series.time[1:]) / 2)
    heads = np.flatnonzero(np.diff(steps, prepend=-1))
    peaks = np.full(len(grid) - 1, np.nan)
    peaks[steps[heads]] = np.fmax.reduceat(series.steady_rates(), heads)
    return peaks


def _one_axis(series: Sequence[SeriesData]) -> bool:
    return all(each.time is series[0].time or np.array_equal(each.time, series[0].time) for each in series)


def shown_unit(series: SeriesData) -> str:
    return series.info.unit if series.kind == "gauge" else rate_unit(series.info.unit)


def curve_of(series: Sequence[SeriesData]) -> Curve:
    """The sum of the series' rates, or their mean if they are clocks or gauges.

    Series that were read at different times are added on a grid, which flattens short peaks. The sum was at least as
    high as any of its parts, so its band reaches their peaks.
    """
    averaged = series[0].info.averaged or series[0].kind == "gauge"
    if _one_axis(series):
        total = sum((each.steady_rates() for each in series[1:]), series[0].steady_rates())
        return Curve.exact(series[0].time, total / len(series) if averaged else total)
    grid = _grid(series, _MOST_GRID_STEPS)
    total, running = np.zeros((2, len(grid) - 1))
    for each in series:
        amount, seconds, lost = _on_grid(each, grid)
        total += np.divide(amount, seconds, out=np.where(lost > 0, np.nan, 0), where=seconds > 0)
        running += seconds > 0
    total[running == 0] = np.nan
    if averaged:
        return Curve.exact(grid, total / np.maximum(running, 1))
    mean = high = Curve.exact(grid, total).mean
    for each in series:
        high = np.fmax(high, _peaks_on_grid(each, grid))
    return Curve(grid, mean, mean, np.where(np.isnan(mean), np.nan, high))


def peak_of(series: Sequence[SeriesData]) -> float:
    """Of their `curve_of`."""
    return float(np.fmax.reduce(curve_of(series).high, initial=0))


def has_curve(binding: Binding, series: Sequence[SeriesData]) -> bool:
    return binding.formula.variables != (TIME,) and all(len(series[index].time) > 1 for index in binding.series)


def metrics_over_time(results: Results) -> list[Binding]:
    """Those that have a curve. It is an error if none has."""
    data = results.data
    if found := [binding for binding in results.bindings if has_curve(binding, data.series)]:
        return found
    if results.bindings:
        cause = "none has two samples of each of its series to go by"
    elif data.part.patterns:
        cause = "none can be computed from the series that --series names"
    else:
        cause = "its series carry no formulas. Record with -M, as in -M memory"
    raise UncoreError(f"cannot give derived metrics of {data.path}: {cause}.")


def derived_unit(binding: Binding) -> str:
    """Of its `derived_curve`."""
    return rate_unit(binding.derived.unit) if is_amount(binding) else binding.derived.unit


def derived_curve(binding: Binding, series: Sequence[SeriesData], steps: int) -> Curve:
    """NaN in a step in which one of its series did not count."""
    inputs = [series[index] for index in binding.series]
    time = inputs[0].time
    grid = time if len(time) <= steps and _one_axis(inputs) else _grid(inputs, steps)
    if grid is time and len(time) > 2:  # a sliver of an interval joins the next, as in `SeriesData.steady_rates`
        grid = time[np.append(np.diff(time) >= inputs[0].interval_s / 2, True)]
        grid = grid if len(grid) > 1 else time
    parts = {index: [part.tolist() for part in _on_grid(series[index], grid)] for index in binding.series}
    values = [
        binding.evaluate({index: Tally(amount[step], seconds[step]) for index, (amount, seconds, _) in parts.items()})
        for step in range(len(grid) - 1)
    ]
    unknown = np.any([(np.array(seconds) <= 0) & (np.array(lost) > 0) for _, seconds, lost in parts.values()], axis=0)
    lengths = np.diff(grid) - np.max([lost for _, _, lost in parts.values()], axis=0) if is_amount(binding) else 1
    with np.errstate(divide="ignore", invalid="ignore"):
        return Curve.exact(grid, np.where(unknown, np.nan, np.array(values, float) / lengths))


def is_amount(binding: Binding) -> bool:
    """Whether a metric grows with time, as a data volume does. It is drawn as a rate, since steps differ in length."""
    once, twice = (
        binding.evaluate({index: Tally(factor * (1000.0 + 37 * index), factor) for index in binding.series})
        for factor in (1.0, 2.0)
    )
    return bool(once and twice and math.isclose(twice, 2 * once))
