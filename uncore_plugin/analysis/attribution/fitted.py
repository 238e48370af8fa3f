"""The fitted method: each window's increase is shared in proportion to the appetites of the calls that ran in it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.stays import add_to_stays, add_to_windows
from uncore_plugin.analysis.attribution.appetites import Appetites, find_appetites
from uncore_plugin.analysis.attribution.regression import Problem
from uncore_plugin.analysis.attribution.stays import HostStays
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows
from uncore_plugin.trace.read.definitions import Location

_MOST_VALUES = 700_000
"""In the table that is fitted. It bounds time and memory, however long the trace is."""
_MOST_ROWS = 50_000
_LONG_IDLE = 0.05
_FAINTEST_BACKGROUND = 0.002
"""Of the mean rate. The priors alone can make up less than this."""
_LONGEST_LAG = 16
_REFINEMENTS = 12
_REFINED_STAYS = 4_000_000
"""Stays and windows that all refinements together may visit."""


@dataclass(frozen=True, eq=False)
class Model:
    host: HostStays
    appetites: Appetites
    weights: Mapping[Location, float]
    rates: Mapping[Location, NDArray[np.float32]]
    """By thread and stay."""
    seen: float
    """The amount in the windows that were kept for the fit."""

    def background(self, windows: Windows) -> Floats:
        fitted, intensity = self.appetites.problem.windows, self.appetites.fit.intensity
        rate = fitted.amount.sum() / fitted.length.sum()
        is_real = intensity[-1] > _FAINTEST_BACKGROUND * rate
        steady: Floats = (intensity[-1] if is_real else max(1e-9 * rate, 1e-300)) * windows.length
        foreign = self.appetites.foreign
        return steady + fitted.amount_in(windows, foreign) if foreign.any() else steady

    def demand(self, windows: Windows) -> Floats:
        demand = self.background(windows)
        for thread, rates in self.rates.items():
            add_to_windows(self.host.threads[thread].time, rates, windows.starts, windows.ends, demand)
        return demand

    def spread(self, windows: Windows, factors: Floats) -> Iterator[tuple[Location, Floats]]:
        """Each stay's seconds, weighted by the factors of the windows that they lie in."""
        for thread, rates in self.rates.items():
            seconds = np.zeros(len(rates))
            add_to_stays(self.host.threads[thread].time, factors, windows.starts, windows.ends, seconds)
            yield thread, seconds

    def divide(self, windows: Windows) -> Iterator[tuple[Location, Floats]]:
        """Each thread's amounts by stay. What they lack of the windows' sum is the background's."""
        for thread, seconds in self.spread(windows, windows.amount / self.demand(windows)):
            yield thread, seconds * self.rates[thread]


def regions_problem(host: HostStays, weights: Mapping[Location, float], windows: Windows) -> Problem:
    """Where the data says nothing, regions have equal appetites, and the background is that of a long idle time or 0.

    A window without regions may hold the program's start as well as the background. So it is not fitted, and only
    limits the background, as the quietest moment does.
    """
    table = host.table(weights, windows)
    idle = table[:, :-1].sum(axis=1) < windows.length * 1e-3
    joined = windows.joined(4 * windows.usual_length)  # one window's count may be 0 by chance
    most_background = float(np.min(joined.amount / joined.length))
    background = 0.0
    if idle.any() and windows.amount[~idle].any():
        idle_rate = windows.amount[idle].sum() / windows.length[idle].sum()
        most_background = min(most_background, idle_rate)
        background = most_background if windows.length[idle].sum() > _LONG_IDLE * windows.length.sum() else 0.0
        table, windows = table[~idle], windows.where(~idle)
    rate = windows.amount.sum() / windows.length.sum()
    intensity = windows.amount.sum() / (float(table[:, :-1].sum(dtype=np.float64)) or windows.length.sum())
    return Problem(
        table=table,
        windows=windows,
        prior_mean=np.append(np.full(host.columns, intensity), background),
        prior_spread=np.append(np.full(host.columns, 10 * intensity), 0.3 * rate),
        most_background=most_background,
        lag=min(max(1, int(host.usual_stay_s / windows.usual_length / 8)), _LONGEST_LAG),
        noise=partial(host.sampling_noise, weights, windows) if host.period_s else None,
    )


def fit_model(host: HostStays, weights: Mapping[Location, float], windows: Windows) -> Model:
    """`weights` are the parts of the threads that count in the series. It has moved something."""
    fitted = host.windows_to_fit(windows, min(_MOST_ROWS, _MOST_VALUES // (host.columns + 1)))
    if not fitted.amount.any():  # thinning has left out the few windows that matter
        fitted = windows.joined(windows.length.sum() / len(fitted))
    problem = regions_problem(host, weights, fitted)
    appetites = find_appetites(problem, host.usual_stay_s)
    # With a rate of zero, a call could not be given what is plainly its own.
    rates = np.append(appetites.fit.intensity[:-1] + 1e-5 * problem.prior_mean[:-1], 0)
    by_thread = {
        thread: (weight * rates).astype(np.float32)[host.threads[thread].column] for thread, weight in weights.items()
    }
    model = Model(host, appetites, weights, by_thread, float(fitted.amount.sum()))
    if not host.period_s and host.usual_stay_s > windows.usual_length:
        _refine(model, windows)
    return model


def _refine(model: Model, windows: Windows) -> None:
    """Lets each stay depart from its region's appetite, as far as the windows that it lies in show."""
    size = sum(len(rates) + len(windows) for rates in model.rates.values())
    steps = min(_REFINEMENTS, _REFINED_STAYS // (size or 1))
    seen = dict(model.spread(windows, np.ones(len(windows)))) if steps else {}
    ceiling = model.appetites.fit.ceiling
    for _ in range(steps):
        demand = model.demand(windows)
        if ceiling:
            demand *= ceiling.served(demand / windows.length)
        for thread, weighted in model.spread(windows, windows.amount / demand):
            factors = np.divide(weighted, seen[thread], out=np.ones(len(weighted)), where=seen[thread] > 0)
            model.rates[thread][:] *= np.maximum(factors, 0.01)
