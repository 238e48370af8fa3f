"""Fits an intensity to each column of a table of seconds, so that they add up to each window's amount."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_CHUNK_ROWS = 1024
_LEAST_NOISE = 1e-6
"""Of the variance, relative to the squared amount. No count is timed better than to a thousandth."""
_MOST_MEMORY = 0.95


@dataclass(frozen=True)
class Ceiling:
    """Demand is served in full when low, and bends towards `rate`: the more abruptly, the higher `sharpness`."""

    rate: float
    sharpness: float

    def served(self, demand: Floats) -> Floats:
        """The share of each demand that is served."""
        share: Floats = (1 + np.minimum(demand / self.rate, 1e6) ** self.sharpness) ** (-1 / self.sharpness)
        return share


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    table: NDArray[np.float32]
    """By window and column. The last column is the background's."""
    windows: Windows
    prior_mean: Floats
    prior_spread: Floats
    most_background: float = np.inf
    lag: int = 1
    """How many windows apart those are that `memory` relates: far enough for a count to have followed its cause."""
    noise: Callable[[Floats], Floats] | None = None
    """For a table that comes from samples: from the rows' weights, the most that sampling adds to its product."""

    def demand(self, intensity: Floats) -> Floats:
        return (self.table @ intensity.astype(np.float32)).astype(np.float64)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    intensity: Floats
    predicted: Floats
    ceiling: Ceiling | None
    information: Floats
    """The inverse of the intensities' covariance if the residuals were independent, without the prior."""
    scores: Floats
    """By block of windows and column: how the block's residuals pull at the intensity."""
    false_information: Floats | None
    """The most of `information` that may be the noise of sampling."""


def nonnegative(matrix: Floats, target: Floats) -> Floats:
    """The least of x'Mx/2 - t'x for x >= 0, by exchanging the columns that are held at zero."""
    scale = np.sqrt(np.diag(matrix))
    matrix, target = matrix / scale / scale[:, None] + 1e-13 * np.eye(len(scale)), target / scale
    free = np.ones(len(target), bool)
    for step in range(40):
        solution = np.zeros(len(target))
        solution[free] = np.linalg.solve(matrix[np.ix_(free, free)], target[free])
        wants_in = (target - matrix @ solution > 1e-9 * np.abs(target).max()) & (step < 10)  # later it could cycle
        freed = np.where(free, solution > 0, wants_in)
        if (freed == free).all():
            break
        free = freed
    result: Floats = np.maximum(solution, 0) / scale
    return result


def residuals(problem: Problem, fit: Fit | None) -> tuple[Floats, Floats]:
    """Each window's residual, and a variance up to a factor: the more is moved, the more it varies."""
    windows = problem.windows
    even = windows.length * (windows.amount.sum() / windows.length.sum())
    predicted = fit.predicted if fit else even
    return windows.amount - predicted, predicted + even * (1.0 if problem.noise else 0.1)


def memory_of(problem: Problem, fit: Fit) -> float:
    """How much of a window's residual is still there a lag later, because a call keeps its own appetite."""
    residual, variance = residuals(problem, fit)
    even = residual / np.sqrt(variance)
    together = float((even * np.roll(even, problem.lag)) @ problem.windows.follows(problem.lag))
    return min(_MOST_MEMORY, max(0.0, together / (float(even @ even) or 1.0)))


def improve(problem: Problem, earlier: Fit | None, *, memory: float = 0.0, ceiling: Ceiling | None = None) -> Fit:
    """One step of weighted least squares.

    With `memory`, so much of each window is taken from the one a lag later. The fit then goes by what changes when a
    thread changes its region, and not by what happens to run at the same time.
    """
    table, length = problem.table, problem.windows.length
    residual, variance = residuals(problem, earlier)
    target, slope = problem.windows.amount, None
    if ceiling and earlier:
        demand = problem.demand(earlier.intensity)
        served = ceiling.served(demand / length)
        slope = served ** (ceiling.sharpness + 1)
        residual = target - demand * served
        target = residual + slope * demand
    lag = problem.lag
    carried = memory * problem.windows.follows(lag)
    weight = variance**-0.5
    target, residual = ((values - carried * np.roll(values, lag)) * weight for values in (target, residual))
    spread = max(float(np.mean(residual**2)), _LEAST_NOISE * float(np.mean((problem.windows.amount * weight) ** 2)))

    def rows(first: int, last: int) -> Floats:
        chunk = table[first:last].astype(np.float64)
        if memory:
            before = (
                table[first - lag : last - lag]
                if first >= lag
                else table.take(np.arange(first, last) - lag, 0, mode="wrap")
            )
            chunk -= carried[first:last, None] * before
        chunk *= weight[first:last, None] if slope is None else (weight * slope)[first:last, None]
        return chunk

    size = min(_CHUNK_ROWS, max(len(length) // 24, 4))
    products, pulls = np.zeros((table.shape[1],) * 2), np.zeros(table.shape[1])
    blocks = [(first, min(first + size, len(length))) for first in range(0, len(length), size)]
    for first, last in blocks:
        chunk = rows(first, last)
        products += chunk.T @ chunk
        pulls += target[first:last] @ chunk
    noise = problem.noise(weight**2) if problem.noise else None
    # A boundary between two samples may lie anywhere between them, which is a sixth of the most.
    signal = products if noise is None else _less_noise(products, noise / 6)
    prior = spread / problem.prior_spread**2
    signal, pulls = signal + np.diag(prior), pulls + prior * problem.prior_mean
    intensity = nonnegative(signal, pulls)
    if intensity[-1] > (most := problem.most_background):
        intensity = np.append(nonnegative(signal[:-1, :-1], pulls[:-1] - signal[:-1, -1] * most), most)

    demand = problem.demand(intensity)
    predicted = demand * ceiling.served(demand / length) if ceiling else demand
    residual = problem.windows.amount - predicted
    residual = (residual - carried * np.roll(residual, lag)) * weight
    freedom = len(length) - np.count_nonzero(table.any(axis=0))
    if freedom > 2:
        spread = max(float(residual @ residual) / freedom, _LEAST_NOISE * spread)
    spread = max(spread, _LEAST_NOISE * float(np.mean((problem.windows.amount * weight) ** 2)))
    pull = residual * (weight if slope is None else weight * slope) / spread
    pull -= np.roll(pull * carried, -lag)
    return Fit(
        intensity=intensity,
        predicted=predicted,
        ceiling=ceiling,
        information=products / spread,
        scores=np.array([pull[first:last].astype(np.float32) @ table[first:last] for first, last in blocks], float),
        false_information=None if noise is None else noise / spread,
    )


def directions(information: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Columns whose outer products add up to `information`, and the share of each that is `noise`."""
    scale = np.sqrt(np.diag(information))
    scale[scale == 0] = 1
    root = np.linalg.cholesky(information / scale / scale[:, None] + 1e-10 * np.eye(len(scale))) * scale[:, None]
    inverse = np.linalg.inv(root)
    shares, turned = np.linalg.eigh(inverse @ noise @ inverse.T)
    return root @ turned, np.clip(shares, 0, 1)


def _less_noise(products: Floats, noise: Floats) -> Floats:
    basis, shares = directions(products, noise)
    signal: Floats = (basis * (1 - np.minimum(shares, 0.5))) @ basis.T
    return signal
