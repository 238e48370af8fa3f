"""Rates over time as step curves: from series, added up, and thinned so that every peak stays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uncore_plugin.analysis.metrics import Binding
from uncore_plugin.analysis.series import Floats, SeriesData
from uncore_plugin.analysis.totals import Tally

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


def _one_axis(series: Sequence[SeriesData]) -> bool:
    return all(each.time is series[0].time or np.array_equal(each.time, series[0].time) for each in series)


def curve_of(series: Sequence[SeriesData]) -> Curve:
    """The sum of the series' rates, or their mean if they are clocks or gauges."""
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
    return Curve.exact(grid, total / np.maximum(running, 1) if averaged else total)


def derived_curve(binding: Binding, series: Sequence[SeriesData], steps: int) -> Curve:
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
    return Curve.exact(grid, np.array(values, float) / (np.diff(grid) if is_amount(binding) else 1))


def is_amount(binding: Binding) -> bool:
    """Whether a metric grows with time, as a data volume does. It is drawn as a rate, since steps differ in length."""
    once, twice = (
        binding.evaluate({index: Tally(factor * (1000.0 + 37 * index), factor) for index in binding.series})
        for factor in (1.0, 2.0)
    )
    return bool(once and twice and math.isclose(twice, 2 * once))
