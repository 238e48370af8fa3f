"""Adds the amounts of threads' stays up to estimates with bounds, for the rows of a view."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from uncore_plugin.analysis.attribution.bounds import bounds_of
from uncore_plugin.analysis.attribution.equal import Shares
from uncore_plugin.analysis.attribution.fitted import Model
from uncore_plugin.analysis.attribution.occupancy import Sense
from uncore_plugin.analysis.attribution.regions import sums_by
from uncore_plugin.analysis.attribution.views import View
from uncore_plugin.analysis.series.series_data import Floats, SeriesData
from uncore_plugin.analysis.series.windows import Windows
from uncore_plugin.trace.read.definitions import Location

_ABOVE_PEAK, _UNSEEN_SAMPLES = 2, 3


@dataclass(frozen=True, eq=False)
class Estimates:
    """The arrays go by the view's row, "no region" last."""

    amount: Floats
    low: Floats | None
    high: Floats | None
    inclusive: Floats
    foreign: float = 0.0
    """The share of the series that came in bursts which had nothing to do with the threads."""
    background_s: float | None = None
    """The time in which the count of "no region" arose, where that is not just the time outside regions."""
    near_limit: Floats | None = None
    """What `moved_within` gives for the times at which the package ran near its limit."""

    @classmethod
    def of_equal_split(cls, shares: Shares) -> Estimates:
        """It has no bounds."""
        amounts = shares.amount.copy()
        amounts[-1] += shares.stray
        return cls(amounts[:, Sense.INNERMOST], None, None, amounts[:, Sense.OPEN])


def _rest(total: float, amounts: Floats) -> float:
    rest = total - float(amounts.sum())
    return rest if rest > 1e-12 * total else 0.0


def _whole(view: View, cells: Floats, total: float) -> tuple[Floats, Floats]:
    rest = _rest(total, cells)
    return np.append(view.exclusive(cells), rest), np.append(view.inclusive(cells), rest)


def _gather(view: View, by_stay: Iterable[tuple[Location, Floats]]) -> Floats:
    cells = np.zeros(view.cells + 1)
    for thread, amounts in by_stay:
        np.add.at(cells, view.cells_of(thread), amounts)
    return cells[:-1]


def _total(series: SeriesData) -> float:
    intervals = series.intervals()
    return float(intervals.amount.sum()) + intervals.stray


def without_regions(view: View, series: SeriesData) -> Estimates:
    """For a series that moved nothing, or nothing at a known time."""
    amount, inclusive = _whole(view, np.zeros(view.cells), _total(series))
    return Estimates(amount, amount, amount, inclusive)


def differences(view: View, series: SeriesData, thread: Location, time: Floats) -> Estimates:
    """For a thread's own counter, which was read among its events at `time`."""
    amounts, edges, before = series.intervals().amount, series.time, series.samples.positions
    interval = np.clip(np.searchsorted(before, np.arange(len(time)), "right") - 1, 0, len(amounts) - 1)
    length = np.diff(edges)[interval]
    progress = np.divide(time - edges[interval], length, out=np.zeros(len(time)), where=length > 0).clip(0, 1)
    progress[: before[0]] = 0
    progress[before[-1] :] = 1
    so_far = (np.cumsum(amounts) - amounts)[interval] + progress * amounts[interval]
    by_stay = np.maximum(np.diff(so_far, append=so_far[-1]), 0)
    amount, inclusive = _whole(view, _gather(view, [(thread, by_stay)]), _total(series))
    return Estimates(amount, amount, amount, inclusive)


def estimate(view: View, model: Model, series: SeriesData, windows: Windows) -> Estimates:
    """`windows` are the series' own. The model may be that of a sum or a copy of it."""
    total, divided = _total(series), float(windows.amount.sum())
    cells = _gather(view, model.divide(windows))
    if divided > total:  # some increases were negative
        cells *= max(total, 0) / divided
    if 0 < total - cells.sum() < 1e-7 * total:  # a background of nothing is not quite 0, as it is divided by
        cells *= total / cells.sum()
    amount, inclusive = _whole(view, cells, total)
    by_column = sums_by(view.column_of_cell, cells, model.host.columns)
    background = _rest(divided, cells)
    lows, highs = bounds_of(model.appetites, np.append(by_column, background), model.seen / divided)
    low, high = view.bounds(cells, model.weights, lows[:-1], highs[:-1])
    if view.only_pooled.any():  # its pool's bound says little about one of many
        seconds = view.exclusive(view.seconds(model.weights)) + _UNSEEN_SAMPLES * model.host.period_s
        most = _ABOVE_PEAK * np.maximum(seconds * np.max(windows.amount / windows.length), amount[:-1])
        high = np.where(view.only_pooled, np.minimum(high, most), high)
    low, high = np.append(low, amount[-1] - background + lows[-1]), np.append(high, amount[-1] - background + highs[-1])
    low = np.clip(low, 0, amount)
    high = np.clip(high, amount, np.maximum(total - low.sum() + low, amount))
    return Estimates(
        amount, low, high, inclusive, float(model.appetites.foreign.sum()) / model.seen, float(windows.length.sum())
    )


def moved_within(view: View, model: Model, windows: Windows, times: Windows) -> Floats:
    """Two lines by row: what it moved within `times`, and what it would have if all threads had had one appetite."""
    within = replace(windows, amount=windows.amount * times.amount_in(windows, times.length) / windows.length)
    alike = {
        thread: (weight * times.amount.sum() / times.length.sum() * (view.host.threads[thread].column >= 0))
        for thread, weight in model.weights.items()
    }
    even = replace(model, rates={thread: rates.astype(np.float32) for thread, rates in alike.items()})
    return np.array([view.exclusive(_gather(view, each.divide(within))) for each in (model, even)])
