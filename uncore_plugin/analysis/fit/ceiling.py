"""Fits intensities under a limit, in two stages.

A censored (Tobit) regression is convex, so it finds the neighbourhood of the answer from any start. Gauss-Newton steps
then allow for the shape of the limit, and for windows that are at it for only a part of their time.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Flags
from uncore_plugin.analysis.fit.least_squares import Problem, solve_with_prior
from uncore_plugin.analysis.fit.solver import normal_equations
from uncore_plugin.analysis.series.series_data import Floats

_MOST_STEPS, _SETTLED = 6, 0.01
"""A step that moves less than this share of the demand is the last."""
_QUIET = 0.1
"""A window without demand has the variance of one with this share of the limit."""
_LEAST_SCALE, _USUAL_SCALE = 0.01, 0.1
"""The scale of the errors at the limit, as a share of it: the least, and that which is assumed at first."""
_FEWEST_OBSERVED = 20
"""Windows below the limit, from which that scale is estimated."""
_MEDIAN_ERROR = 1.1
"""Of the standard logistic distribution, ln 3."""
_LIMIT_SPREAD = 0.2
"""The prior standard deviation of the limit, as a share of the top rate."""
_LONGEST_STEP = 1.0
"""One Gauss-Newton step changes no more than this share of the demand, as the slopes hold only nearby."""


class Ceiling(NamedTuple):
    """A demand d is served at the rate d / (1 + (d / rate)^sharpness)^(1 / sharpness)."""

    rate: float
    sharpness: float

    def served_share(self, demand: NDArray[np.float32]) -> NDArray[np.float32]:
        ratio = demand / np.float32(self.rate)
        above = np.maximum(ratio, 1)  # taken out of the root, so that no power overflows
        share: NDArray[np.float32] = (1 + _power(ratio / above**2, self.sharpness)) ** (-1 / self.sharpness) / above
        return share


def _power(fractions: NDArray[np.float32], exponent: float) -> NDArray[np.float32]:
    """It stops at 1e-30, as arithmetic on denormal numbers is slow."""
    powers: NDArray[np.float32] = np.maximum(fractions, 1e-30 ** (1 / exponent)) ** exponent
    return powers


@dataclass(frozen=True, eq=False)
class Moments:
    """What ran at a few moments of each window. The demand of a moment is served or not, and not that of a window."""

    rates: NDArray[np.float32]
    """By window, moment and column: the evidence a second."""
    means: NDArray[np.float32]
    """By window and column: the same over the whole window."""

    @cached_property
    def _sums(self) -> NDArray[np.float32]:
        sums: NDArray[np.float32] = self.rates.sum(axis=1)
        return sums

    @cached_property
    def _missed(self) -> tuple[NDArray[np.intp], ...]:
        """The windows and columns that have evidence, but none at any of the moments."""
        return np.nonzero((self._sums == 0) & (self.means > 0))

    def evidence(self, intensity: Floats, ceiling: Ceiling) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """By window and column, the mean evidence times the served share s, and times the slope s^(sharpness + 1).

        A column's share is the mean of the moments in which it ran. If it ran in none, it comes on top of the others.
        """
        windows, moments, columns = self.rates.shape
        own = intensity.astype(np.float32)
        demand = (self.rates.reshape(-1, columns) @ own).reshape(windows, moments)
        share = ceiling.served_share(demand)
        if moments == 1:
            return share * self.means, _power(share, ceiling.sharpness + 1) * self.means
        missed = ceiling.served_share(demand.mean(axis=1)[self._missed[0]] + own[self._missed[1]])
        both = np.stack([share, _power(share, ceiling.sharpness + 1)], axis=1) @ self.rates
        served, slopes = (both / np.maximum(self._sums, 1e-30)[:, None]).transpose(1, 0, 2)
        served[self._missed], slopes[self._missed] = missed, _power(missed, ceiling.sharpness + 1)
        return served * self.means, slopes * self.means

    def served(self, intensity: Floats, ceiling: Ceiling) -> NDArray[np.float32]:
        """By window and column, the rate that is served."""
        return self.evidence(intensity, ceiling)[0] * intensity.astype(np.float32)


def fit_censored(
    problem: Problem, top: float, is_censored: Flags, start: Floats, weights: Floats | float = 1.0
) -> Floats:
    """Return the intensities. A censored window says only that the demand was at least its rate.

    With z = (demand - rate) / scale and logistic errors, a censored window has the loss ln(1 + exp(-z)), and another
    2 ln cosh(z / 2). They are minimised by iteratively reweighted least squares.
    """
    length, rate, exposure = problem.windows.length, problem.windows.rate, problem.exposure
    weights, intensity = weights * length / length.mean(), start
    for step in range(_MOST_STEPS):
        demand = problem.demand(intensity) / length
        spread = _spread(demand, top)
        scale = spread * (_scale(((demand - rate) / spread)[~is_censored]) if step else _USUAL_SCALE)
        slope, curvature = _logistic_loss((demand - rate) / scale, is_censored)
        root = np.sqrt(weights * curvature) / scale
        target = root * (demand - scale * slope / curvature)
        earlier, intensity = intensity, _solve(problem, problem.matrix, root / length, target)
        if step and np.abs(intensity - earlier) @ exposure < _SETTLED * (intensity @ exposure):
            break
    return intensity


def fit_under_ceiling(
    problem: Problem,
    moments: Moments,
    ceiling: Ceiling,
    start: Floats,
    weights: Floats | float = 1.0,
    steps: int = _MOST_STEPS,
) -> tuple[Floats, Ceiling]:
    """Fit a window's rate as the mean over its moments of what is served of X b. The ceiling's rate is fitted too.

    With s the served share and p the sharpness, the served rate has the slope s^(p + 1) in the demand. It doubles when
    demand and ceiling both do, which gives the slope in the ceiling and leaves the rates themselves as the target.
    """
    length, rate, exposure, top = problem.windows.length, problem.windows.rate, problem.exposure, ceiling.rate
    extended = replace(
        problem,
        prior_mean=np.append(problem.prior_mean, top),
        prior_spread=np.append(problem.prior_spread, _LIMIT_SPREAD * top),
        upper=np.append(problem.upper, np.inf),
    )
    weights, intensity = weights * length / length.mean(), start
    for _ in range(steps):
        served, slopes = moments.evidence(intensity, ceiling)
        predicted, linear = ((each @ intensity.astype(np.float32)).astype(np.float64) for each in (served, slopes))
        spread = _spread(predicted, top)
        scale = spread * _scale(((predicted - rate) / spread)[np.minimum(rate, predicted) < 0.9 * top])
        root = np.sqrt(weights * _logistic_loss((predicted - rate) / scale, np.False_)[1]) / scale
        slopes = np.column_stack([slopes, ((predicted - linear) / ceiling.rate).astype(np.float32)])
        found = _solve(extended, slopes, root, root * rate)
        moved = np.abs(found[:-1] - intensity) @ exposure / (intensity @ exposure or np.inf)
        part = min(1.0, _LONGEST_STEP / (moved or 1))
        intensity = intensity + part * (found[:-1] - intensity)
        ceiling = ceiling._replace(rate=max(ceiling.rate + part * (found[-1] - ceiling.rate), 0.9 * top))
        if moved < _SETTLED:
            break
    return intensity, ceiling


def _solve(problem: Problem, matrix: NDArray[np.float32], factors: Floats, target: Floats) -> Floats:
    """Least squares with the problem's prior, after each row of the matrix is multiplied by its factor."""
    gram, moment = normal_equations(lambda piece: matrix[piece] * factors[piece, None], target, matrix.shape[1])
    return solve_with_prior(problem, gram, moment, 1.0)


def _spread(demand: Floats, top: float) -> Floats:
    """The errors' variance grows with the demand, up to the limit."""
    spread: Floats = top * np.sqrt(np.minimum(demand / top, 1) + _QUIET)
    return spread


def _scale(errors: Floats) -> float:
    if len(errors) < _FEWEST_OBSERVED:
        return _USUAL_SCALE
    return max(float(np.median(np.abs(errors))) / _MEDIAN_ERROR, _LEAST_SCALE)


def _logistic_loss(z: Floats, is_censored: Flags | np.bool_) -> tuple[Floats, Floats]:
    """The loss's slope, and the curvature of a parabola that stands in for it in one step."""
    z = np.where(np.abs(z) < 1e-6, 1e-6, z)
    half = np.tanh(z / 2)
    below = (1 - half) / 2 + 1e-12  # the chance that the demand was below the rate
    curvature = np.where(is_censored, below * np.where(z > 0, 1 - below, half / z), half / z)
    return np.where(is_censored, -below, half), curvature
