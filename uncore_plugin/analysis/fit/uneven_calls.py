"""Fits marked regions whose counts are not spread evenly over their calls, as when each call begins with a burst.

The even model books such a burst on a short region that always comes before it, and is sure of that. Here each major
region has an intensity for each part of its calls: the entry, the exit, the middle, and stretches between them. The
parts at entry and exit are so short that they stand for an amount a call.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.overlaps import add_parts
from uncore_plugin.analysis.evidence.arrays import Flags, looked_up, sums_by
from uncore_plugin.analysis.evidence.design import BACKGROUND, Design
from uncore_plugin.analysis.fit.least_squares import Fit, Problem, fit_linear, variances
from uncore_plugin.analysis.fit.solver import bounded_least_squares
from uncore_plugin.analysis.fit.uncertainty import DEVIATIONS, Uncertainty, conserving
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_CUTS = np.array([1 / 4096, 1 / 16, 1 / 4])
"""Of a region's usual call, from its entry and from its exit."""
_PARTS = 2 * len(_CUTS) + 1
_MOST_REGIONS, _FEWEST_CALLS = 16, 10
_MANY_CALLS = 50
"""With fewer, the parts follow what single calls did by chance. The division of windows gives a better estimate."""
_MOST_WINDOWS, _WINDOWS_A_PART = 4000, 3
_WORTH_A_FIT = 0.1
"""The parts must explain this share of the even fit's squared residuals, beyond what chance does."""
_CLEARLY_BETTER = 0.8
"""The fit must leave no more than this share of them."""
_AS_GOOD = 0.02
"""The cuts are not where a program's phases change. So a fit with this much larger squared residuals may be right."""
_NOTABLE = 0.04
"""Of the series. The coarse cuts alone can move so much, so a smaller change goes only into the bounds."""
_PUSHES, _FIRST_PUSH = 4, 0.02
"""The search for a bound has so many steps, and first expects it this share of the series away."""


@dataclass(frozen=True, eq=False, kw_only=True)
class UnevenFit:
    problem: Problem
    fit: Fit
    column: NDArray[np.intp]
    """For each of the problem's columns, the design's column that it is a part of."""
    is_uneven: Flags
    """By column of the design, whether it has several parts."""
    even: Floats
    """The even fit's intensities."""
    has_many_calls: bool
    loss: float
    """Its squared residuals, as a share of the even fit's."""

    def _mean_intensity(self, of_parts: Floats) -> Floats:
        """A column that thinning has left out keeps that of the even fit."""
        exposure = self.problem.exposure
        amount, evidence = (sums_by(self.column, each, len(self.even)) for each in (of_parts * exposure, exposure))
        return np.divide(amount, evidence, out=self.even.copy(), where=evidence > 0)

    @property
    def intensity(self) -> Floats:
        """By column of the design."""
        return self._mean_intensity(self.fit.intensity)

    def _shares(self, intensity: Floats, even: Uncertainty) -> Floats:
        shares: Floats = intensity * even.exposure * even.shares.sum() / (float(intensity @ even.exposure) or np.inf)
        return shares

    def replaces(self, even: Uncertainty) -> bool:
        """Whether it gives the estimate, and not only bounds."""
        moved = float(np.abs(self._shares(self.intensity, even) - even.shares).sum()) / 2
        return self.has_many_calls and moved > _NOTABLE

    def uncertainty(self, even: Uncertainty) -> Uncertainty:
        """The even fit's random errors stay. They are no smaller, and cover the other columns too."""
        extremes = (
            _pushed(self.problem, self.fit, sign * self.problem.exposure * (self.column == each))
            for each in (BACKGROUND, *np.flatnonzero(self.is_uneven).tolist())
            for sign in (-1, 1)
        )
        others = np.array([self._shares(self._mean_intensity(each), even) for each in extremes])
        if not self.replaces(even):
            return replace(even, alternatives=np.vstack([even.alternatives, conserving(others - even.shares)]))
        shares = self._shares(self.intensity, even)
        return replace(even, shares=shares, alternatives=conserving(others - shares))


def fit_uneven_calls(design: Design, weights: Floats, problem: Problem, even: Fit) -> UnevenFit | None:
    """None unless that is clearly better than the `even` fit."""
    if not design.is_exact:
        return None
    kept = problem.windows.thinning(_MOST_WINDOWS)
    windows, predicted = problem.windows.where(kept), even.predicted[kept]
    chosen, usual_s = _major_regions(design, problem, even, len(windows) // (_PARTS * _WINDOWS_A_PART))
    if not (len(chosen) and windows.amount.any()):
        return None
    parts = _matrix_of_parts(design, weights, windows, chosen, usual_s)
    if _explained(parts, windows.amount - predicted, variances(problem, even.predicted)[kept]) < _WORTH_A_FIT:
        return None
    is_uneven = np.isin(np.arange(len(problem.upper)), chosen)
    column = np.append(np.flatnonzero(~is_uneven), np.repeat(chosen, _PARTS))
    divided = _in_parts(replace(problem, matrix=problem.matrix[kept], windows=windows), parts, column, is_uneven)
    fit = fit_linear(divided).best
    loss = _loss(windows, fit.predicted, fit.intensity) / _loss(windows, predicted, even.intensity)
    if loss > _CLEARLY_BETTER:
        return None
    return UnevenFit(
        problem=divided,
        fit=fit,
        column=column,
        is_uneven=is_uneven,
        even=even.intensity,
        has_many_calls=bool(np.median(design.calls_and_seconds[0][chosen]) >= _MANY_CALLS),
        loss=loss,
    )


def _major_regions(design: Design, problem: Problem, even: Fit, most: int) -> tuple[NDArray[np.intp], Floats]:
    """The columns with the most evidence or the largest amounts, and how long their calls usually last."""
    calls, seconds = design.calls_and_seconds
    evidence, amounts = problem.exposure * (problem.upper > 0), even.intensity * problem.exposure
    evidence[BACKGROUND] = 0
    importance = evidence / (evidence.sum() or 1) + amounts / (amounts.sum() or 1)
    importance *= (calls >= _FEWEST_CALLS) & (evidence > 0)
    chosen = np.argsort(-importance, kind="stable")[: min(most, _MOST_REGIONS, np.count_nonzero(importance))]
    return chosen, seconds[chosen] / calls[chosen]


def _matrix_of_parts(
    design: Design, weights: Floats, windows: Windows, chosen: NDArray[np.intp], usual_s: Floats
) -> NDArray[np.float32]:
    place = np.full(len(design.columns), -1, np.int16)
    place[chosen] = np.arange(len(chosen))
    places = {id(column): looked_up(place, column) for column in design.column_of_row}
    matrix = np.zeros((len(windows), len(chosen), _PARTS), np.float32)
    for track, weight in design.tracks_of(weights):
        own, of_row = track.segments, places[id(track.column_of_row)]
        add_parts(own.time, own.row, of_row, own.density, weight, usual_s, _CUTS, windows.starts, windows.ends, matrix)
    return matrix.reshape(len(windows), -1)


def _explained(parts: NDArray[np.float32], residual: Floats, variance: Floats) -> float:
    """The adjusted R squared of the residuals on the parts. It costs far less than their fit."""
    matrix, residual = parts / np.sqrt(variance)[:, None], residual / np.sqrt(variance)
    matrix /= np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    moment = residual @ matrix
    fitted = float(moment @ np.linalg.solve(matrix.T @ matrix + 1e-6 * np.eye(len(moment)), moment))
    return 1 - (1 - fitted / (float(residual @ residual) or np.inf)) * len(residual) / (len(residual) - len(moment))


def _in_parts(problem: Problem, parts: NDArray[np.float32], column: NDArray[np.intp], is_uneven: Flags) -> Problem:
    """However short a part is, the prior lets it have its region's whole amount."""
    matrix = np.hstack([problem.matrix[:, ~is_uneven], parts])
    share = matrix.sum(axis=0, dtype=np.float64) / np.maximum(problem.exposure[column], 1e-300)
    return replace(
        problem,
        matrix=matrix,
        prior_mean=problem.prior_mean[column],
        prior_spread=problem.prior_spread[column] / np.where(share > 0, share, 1),
        upper=np.where(is_uneven[column], np.inf, problem.upper[column]),
    )


def _loss(windows: Windows, predicted: Floats, intensity: Floats) -> float:
    """The mean squared residual. The windows are weighted by their length alone, so that two fits can be compared."""
    squares = float(np.sum((windows.amount - predicted) ** 2 / windows.length))
    return squares / max(len(predicted) - int(np.count_nonzero(intensity)), 1)


def _pushed(problem: Problem, fit: Fit, direction: Floats) -> Floats:
    """The intensities that go furthest in `direction`, among those that fit nearly as well: a profile likelihood.

    A covariance would not do. One call's exit and the next one's entry cannot be told apart, but both are mostly
    known to be 0, since neither can be less.
    """
    allowed = max(DEVIATIONS**2, _AS_GOOD * len(problem.windows))
    information = fit.information + np.diag(problem.prior_spread**-2.0)
    force, found = allowed / (_FIRST_PUSH * float(problem.windows.amount.sum())), fit.intensity
    for _ in range(_PUSHES):
        pushed = bounded_least_squares(information, information @ fit.intensity + force * direction, problem.upper)
        step = pushed - fit.intensity
        cost = max(float(step @ information @ step), 1e-3 * allowed)
        within = fit.intensity + step * min(1.0, np.sqrt(allowed / cost))
        found = within if within @ direction > found @ direction else found
        force *= np.sqrt(allowed / cost)
    return found
