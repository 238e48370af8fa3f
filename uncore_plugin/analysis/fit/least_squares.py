"""Fits y = X b + e by weighted least squares: y has the windows' amounts, X the evidence, b the intensities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.fit.solver import bounded_least_squares, normal_equations
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_LEAST_VARIANCE = 1e-6
"""Relative to the squared amount. No count is timed better than to a thousandth of a window."""
_LEAST_AUTOCORRELATION, _MOST_AUTOCORRELATION = 0.2, 0.95
"""Below the first, whitening gains nothing. Above the second, it would leave too little of the level to fit."""
_SETTLED, _MOST_STEPS = 0.03, 5
"""A step that moves less than this share of the total is the last: the next would move far less again."""
_USUAL_NOISE = 1 / 6
"""A switch of function is uniform between two samples, so the time booked to each has the variance period**2 / 12.
That is a sixth of the period**2 / 2 that `Design.sampling_noise` allows for at worst."""
_MOST_CORRECTED = 0.5
"""The errors-in-variables correction takes at most this share out of any direction. More would amplify its error."""
BLOCKS = 24
"""The windows are cut into about so many blocks, whose residuals are taken to be independent of each other."""
_LONGEST_BLOCK, _SHORTEST_BLOCK = 1024, 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    matrix: NDArray[np.float32]
    """By window and column."""
    windows: Windows
    prior_mean: Floats
    prior_spread: Floats
    """A weak normal prior for each intensity, which settles what the data leave open."""
    upper: Floats
    lag: int = 1
    """The distance, in windows, at which residuals are whitened. It gives a count time to follow its cause."""
    quiet_variance: float = 0.1
    """A window in which nothing should move still has this share of a mean window's variance."""
    sampling_noise: Callable[[Floats], Floats] | None = None
    """Where the matrix comes from samples: `Design.sampling_noise`, as a function of the windows' weights."""

    def demand(self, intensity: Floats) -> Floats:
        return (self.matrix @ intensity.astype(np.float32)).astype(np.float64)

    @cached_property
    def exposure(self) -> Floats:
        """Each column's evidence in all windows."""
        sums: Floats = self.matrix.sum(axis=0, dtype=np.float64)
        return sums

    @property
    def block_starts(self) -> NDArray[np.intp]:
        return np.arange(0, len(self.windows), min(_LONGEST_BLOCK, max(len(self.windows) // BLOCKS, _SHORTEST_BLOCK)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    intensity: Floats
    predicted: Floats
    information: Floats
    """X'WX / s^2: the inverse of the intensities' covariance if the residuals are independent, without the prior."""
    scores: Floats
    """By block of windows and column, X'We / s^2. They are the middle of the sandwich covariance."""
    noise_information: Floats | None
    """The most of `information` that may be the noise of sampling."""


class LinearFits(NamedTuple):
    best: Fit
    unwhitened: Fit
    """How far it is from `best` shows how much rests on whitening."""


def fit_linear(problem: Problem, whiten: bool = True) -> LinearFits:
    """Feasible generalised least squares: each step takes its weights and its autocorrelation from the one before."""
    fit = unwhitened = fit_step(problem, None)
    exposure = problem.exposure
    for _ in range(_MOST_STEPS):
        # Differences of neighbouring windows would keep all the noise of sampling, and little else.
        rho = autocorrelation(problem, fit) if whiten and not problem.sampling_noise else 0.0
        earlier, fit = fit, fit_step(problem, fit.predicted, rho)
        unwhitened = unwhitened if rho else fit
        if np.abs(fit.intensity - earlier.intensity) @ exposure < _SETTLED * problem.windows.amount.sum():
            break
    return LinearFits(fit, unwhitened)


def variances(problem: Problem, predicted: Floats | None) -> Floats:
    """Each window's variance, up to a factor: it grows with the amount, as that of a sum of independent calls does."""
    even = problem.windows.length * problem.windows.mean_rate
    return (even if predicted is None else predicted) + even * problem.quiet_variance


def autocorrelation(problem: Problem, fit: Fit) -> float:
    """The AR(1) coefficient of the residuals, sum(e[t] e[t - lag]) / sum(e[t]^2), or 0 if it is small.

    Residuals last because a call that is above its region's intensity stays so until it ends.
    """
    residual = (problem.windows.amount - fit.predicted) / np.sqrt(variances(problem, fit.predicted))
    products = float((residual * np.roll(residual, problem.lag)) @ problem.windows.follows(problem.lag))
    rho = products / (float(residual @ residual) or 1.0)
    return min(rho, _MOST_AUTOCORRELATION) if rho > _LEAST_AUTOCORRELATION else 0.0


@dataclass(frozen=True, eq=False)
class Whitening:
    """AR(1) whitening (Cochrane-Orcutt) and weighting: v[t] becomes (v[t] - carried[t] v[t - lag]) weight[t].

    The fit then goes by what changes when a thread changes its region, and not by what happens to run at that time.
    """

    weight: Floats
    carried: Floats
    """The AR(1) coefficient, or 0 after a hole in time."""
    lag: int

    def of(self, values: NDArray[np.floating], piece: slice = slice(None)) -> Floats:
        """Whiten some rows of a vector or a matrix."""
        result = values[piece].astype(np.float64)
        if (carried := self.carried[piece]).any():
            before = values.take(np.arange(*piece.indices(len(values))) - self.lag, axis=0, mode="clip")
            result -= (before.T * carried).T
        np.multiply(result.T, self.weight[piece], out=result.T)
        return result

    def transposed(self, values: Floats) -> Floats:
        """If `of` multiplies by the matrix A, this multiplies by A'."""
        weighted = values * self.weight
        result: Floats = weighted - np.roll(weighted * self.carried, -self.lag)
        return result


def noise_directions(gram: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Diagonalise both matrices at once. Return B and s with gram = B B' and noise = B diag(s) B'.

    So s is the share of each direction's information that is noise.
    """
    scale = np.sqrt(np.diag(gram))
    scale[scale == 0] = 1
    root = np.linalg.cholesky(gram / scale / scale[:, None] + 1e-10 * np.eye(len(scale))) * scale[:, None]
    inverse = np.linalg.inv(root)
    shares, turned = np.linalg.eigh(inverse @ noise @ inverse.T)
    return root @ turned, np.clip(shares, 0, 1)


def without_sampling_noise(gram: Floats, noise: Floats) -> Floats:
    """The errors-in-variables correction X'WX - E[U'WU], where U is the noise in X (Fuller, 1987).

    Without it, noise in the matrix pulls the intensities towards each other.
    """
    basis, shares = noise_directions(gram, noise)
    corrected: Floats = (basis * (1 - np.minimum(shares, _MOST_CORRECTED))) @ basis.T
    return corrected


def solve_with_prior(problem: Problem, gram: Floats, moment: Floats, variance: float) -> Floats:
    """Minimise |X b - y|^2 / variance + |(b - prior mean) / prior spread|^2, within the bounds."""
    prior = variance / problem.prior_spread**2
    return bounded_least_squares(gram + np.diag(prior), moment + prior * problem.prior_mean, problem.upper)


def fit_step(problem: Problem, earlier: Floats | None, rho: float = 0.0) -> Fit:
    """One step of weighted least squares, with weights from an `earlier` prediction and the AR(1) coefficient `rho`."""
    windows = problem.windows
    weight = variances(problem, earlier) ** -0.5
    whitening = Whitening(weight, np.where(windows.follows(problem.lag), rho, 0.0), problem.lag)
    least = _LEAST_VARIANCE * float(np.mean((windows.amount * weight) ** 2))
    before = windows.amount - (windows.length * windows.mean_rate if earlier is None else earlier)
    variance = max(float(np.mean(whitening.of(before) ** 2)), least)

    rows_of = partial(whitening.of, problem.matrix)
    gram, moment = normal_equations(rows_of, whitening.of(windows.amount), len(problem.upper))
    noise = problem.sampling_noise(weight**2) if problem.sampling_noise else None
    corrected = gram if noise is None else without_sampling_noise(gram, _USUAL_NOISE * noise)
    intensity = solve_with_prior(problem, corrected, moment, variance)

    predicted = problem.demand(intensity)
    residual = whitening.of(windows.amount - predicted)
    if (freedom := len(windows) - np.count_nonzero(np.diag(gram))) > 2:
        variance = max(float(residual @ residual) / freedom, least)
    return Fit(
        intensity=intensity,
        predicted=predicted,
        information=gram / variance,
        scores=block_scores(problem, whitening.transposed(residual) / variance),
        noise_information=None if noise is None else noise / variance,
    )


def block_scores(problem: Problem, pulls: Floats) -> Floats:
    """X' times `pulls`, for each block of windows."""
    starts = problem.block_starts
    blocks = (slice(first, last) for first, last in pairwise([*starts.tolist(), len(pulls)]))
    return np.array([pulls[block].astype(np.float32) @ problem.matrix[block] for block in blocks], np.float64)
