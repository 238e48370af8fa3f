"""Chooses the model of a series: linear or saturating, and with or without another program's bursts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from uncore_plugin.analysis.attribution.regression import Ceiling, Fit, Problem, improve, memory_of, residuals
from uncore_plugin.analysis.series.series_data import Floats

_SETTLED = 0.03
"""A step that moves less than this share of the total is the last: the next would move far less again."""
_FEWEST_WINDOWS = 100
"""For anything but the linear model."""


@dataclass(frozen=True, eq=False)
class Appetites:
    problem: Problem
    """Its amounts are without `foreign`."""
    fit: Fit
    other: Fit
    """Another reasonable fit. How far the two are apart shows how much rests on the model."""
    foreign: Floats
    """By window, what came in bursts that had nothing to do with the threads."""


def find_appetites(problem: Problem, usual_stay_s: float) -> Appetites:
    plain, fit = _linear(problem)
    foreign = np.zeros(len(problem.windows))
    if len(problem.windows) < _FEWEST_WINDOWS:
        return Appetites(problem, fit, plain, foreign)
    if saturating := _saturating(problem, plain):
        return Appetites(problem, *saturating, foreign)
    foreign = _foreign_bursts(problem, fit, usual_stay_s)
    if foreign.any():
        problem = replace(problem, windows=replace(problem.windows, amount=problem.windows.amount - foreign))
        plain, fit = _linear(problem)
    return Appetites(problem, fit, plain, foreign)


def _linear(problem: Problem) -> tuple[Fit, Fit]:
    """The fit to the windows as they are, and the best fit."""
    fit = plain = improve(problem, None)
    seconds = problem.table.sum(axis=0)
    for _ in range(5):
        memory = 0.0 if problem.noise else memory_of(problem, fit)
        earlier, fit = fit, improve(problem, fit, memory=memory if memory > 0.2 else 0.0)
        plain = plain if memory > 0.2 else fit
        if np.abs(fit.intensity - earlier.intensity) @ seconds < _SETTLED * problem.windows.amount.sum():
            break
    return plain, fit


def _saturating(problem: Problem, linear: Fit) -> tuple[Fit, Fit] | None:
    """The better and the worse of an abrupt and a gradual ceiling, if one explains clearly more than a line."""
    length = problem.windows.length
    residual, variance = residuals(problem, linear)
    level = linear.predicted / length
    high = level > np.median(level)
    if np.count_nonzero(high) < 10 or not np.ptp(level[high]) or not np.ptp(residual[high] / length[high]):
        return None
    if np.corrcoef(level[high], residual[high] / length[high])[0, 1] > -0.15:  # the highest rates do not fall short
        return None

    def loss(fit: Fit) -> float:
        return float(np.sum((problem.windows.amount - fit.predicted) ** 2 / variance))

    top = float(np.quantile(problem.windows.amount / length, 0.99))
    fits = []
    for ceiling in (Ceiling(1.01 * top, 10), Ceiling(1.1 * top, 3)) if top > 0 else ():
        fit = linear
        for _ in range(5):
            fit = improve(problem, fit, ceiling=ceiling)
        fits.append(fit)
    fits.sort(key=loss)
    return (fits[0], fits[1]) if fits and loss(fits[0]) < 0.8 * loss(linear) else None


def _foreign_bursts(problem: Problem, fit: Fit, usual_stay_s: float) -> Floats:
    """A lasting excess is the threads' own if it rises and falls with what they do, and foreign if it ignores that."""
    windows, nothing = problem.windows, np.zeros(len(problem.windows))
    width = 2 * round(0.75 * usual_stay_s / windows.usual_length) + 5
    if width > min(len(windows) // 20, 255):
        return nothing

    def around(values: Floats) -> Floats:
        return sliding_window_view(np.pad(values, width // 2, "edge"), width)

    level = fit.predicted / windows.length
    excess = windows.amount / windows.length - level
    slow_level, slow_excess = around(level).mean(axis=1), around(excess).mean(axis=1)
    lasting = around(around(excess).min(axis=1)).max(axis=1) - np.quantile(slow_excess, 0.25)
    bursts: Floats = np.clip(lasting * windows.length, 0, windows.amount)
    if_own = np.divide(slow_excess * (level - slow_level), slow_level, out=nothing.copy(), where=slow_level > 0)
    if bursts.sum() < 0.03 * windows.amount.sum() or not if_own.any():
        return nothing
    fast_excess = excess - slow_excess
    own = float(if_own @ fast_excess / (if_own @ if_own))
    pulls = np.add.reduceat(if_own * (fast_excess - own * if_own), np.arange(0, len(windows), width))
    return bursts if abs(own) + 2 * np.linalg.norm(pulls) / (if_own @ if_own) < 0.3 else nothing
