"""Fits a series that reaches a limit. There it is level whatever runs, so many intensities explain it equally well.

An ensemble of fits shows how many. Each member has a random prior, resampled blocks of windows and its own shape of
the limit ("randomise, then optimise"; Bardsley and others, 2014).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Flags
from uncore_plugin.analysis.evidence.design import BACKGROUND, background_mask
from uncore_plugin.analysis.fit.ceiling import Ceiling, Moments, fit_censored, fit_under_ceiling
from uncore_plugin.analysis.fit.least_squares import Problem, fit_step, solve_with_prior, variances
from uncore_plugin.analysis.fit.plateau import Top, top_of
from uncore_plugin.analysis.fit.uncertainty import covariance_root
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_FEWEST_WINDOWS = 40
_PROMISING, _CLEARLY_BETTER = 0.96, 0.92
"""Without a plateau, a ceiling may leave these shares of the linear fit's squared residuals: on trial, and at last."""
_BY_CHANCE = 0.5
"""A ceiling lets each intensity follow a little more of the noise: about so many degrees of freedom."""
_FAR_BELOW, _NEAR = 0.5, 0.8
"""Of a known limit. A top rate below the first is no ceiling, and one above the second is."""
_SHARPNESSES = (20, 6, 3)
"""From an abrupt limit, which single calls' variation still rounds a little, to a gradual one."""
_AS_GOOD = 1.3
"""A shape is in the ensemble if its squared residuals are no more than so many times the best shape's."""
MEMBERS, _MOST_COLUMNS = 24, 32
"""An ensemble of more columns would be slow, and too small for them. Their errors are linearised instead."""
_PRIOR_SIGMA, _MOST_DEMAND = 1.3, 3.0
"""A member's prior intensities are log-normal with this sigma, and demand up to so many times what was served."""
_FEWEST_FREE = 10
"""Windows below the limit, for each column. Fewer are only the run's edges, so half the members do without them."""
_MOSTLY_LIMITED = 0.5
"""A column mostly runs at the limit if more demand would raise the rate by less than this share of what it gets."""
_NEGLIGIBLE = 0.08
"""If a ceiling fits no better, and no member leaves this share unserved, the series is level but not limited."""
_MOST_WINDOWS, _MOST_VALUES = 2000, 250_000
"""In the matrix. Beyond that the windows are thinned."""
_MOMENTS, _MOMENT = 6, 1e-3
"""Where the evidence is exact, so many moments of this share of a window are looked at. Samples are too coarse."""
_SHARE_SPREAD = 0.3
"""The prior standard deviation of a column's share of reads, in reads plus writes."""


class Member(NamedTuple):
    intensity: Floats
    served: NDArray[np.float32]
    """By window and column, the rate that the fit has the limit serve."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Saturation:
    problem: Problem
    """With the windows that were fitted."""
    best: Member
    members: Sequence[Member]
    """Other fits that are as good."""
    at_limit: Flags
    """By window."""
    loss: float
    """The squared residuals, as a share of the linear fit's."""
    root: Floats | None = None
    """Where there is no ensemble: R, for which R'R is the covariance of the columns' shares of the series."""


def fit_abrupt(problem: Problem, top: Top) -> Floats:
    """The intensities under an abrupt limit."""
    return fit_censored(problem, top.rate, top.censored(problem.windows), problem.prior_mean)


def find_saturation(
    problem: Problem,
    matrix_of: Callable[[Windows], NDArray[np.float32]],
    linear: Floats,
    plateau: Top | None,
    limit: float | None,
) -> Saturation | None:
    """`matrix_of` gives the design matrix of any windows. `linear` are the intensities of a linear fit.

    `limit` is the package's, if that is known.
    """
    if len(problem.windows) < _FEWEST_WINDOWS:
        return None
    top = plateau or top_of(problem.windows)
    if top.rate <= _FAR_BELOW * (limit or 0):
        return None
    is_plain, is_wide = (
        bool((plateau and plateau.is_certain) or (limit and top.rate > _NEAR * limit)),
        len(linear) > _MOST_COLUMNS,
    )
    has_moments, count = not problem.sampling_noise and not is_wide, len(problem.windows)
    problem = _thinned(problem)
    windows, variance = problem.windows, variances(problem, problem.demand(linear))
    if len(windows) < count:  # fewer windows are fitted more closely, by a line too
        linear = fit_step(problem, problem.demand(linear)).intensity
    linear_loss = float(np.sum((windows.amount - problem.demand(linear)) ** 2 / variance))

    def loss(member: Member) -> float:
        """The squared residuals as a share of the linear fit's, plus what a ceiling would gain by chance."""
        own = float(np.sum((windows.amount - member.served.sum(axis=1) * windows.length) ** 2 / variance))
        return own / linear_loss + _BY_CHANCE * len(linear) / len(windows) if linear_loss else np.inf

    moments = _moments(problem, matrix_of if has_moments else None)
    if not is_plain and not plateau:  # a quick trial, as most series have no limit
        intensity, ceiling = fit_under_ceiling(problem, moments, Ceiling(top.rate, _SHARPNESSES[1]), linear, steps=2)
        if loss(Member(intensity, moments.served(intensity, ceiling))) > _PROMISING:
            return None
    start, fits = fit_abrupt(problem, top), []
    for sharpness in _SHARPNESSES:
        intensity, ceiling = fit_under_ceiling(problem, moments, Ceiling(top.rate, sharpness), start)
        member = Member(intensity, moments.served(intensity, ceiling))
        fits.append((loss(member), ceiling, member))
    least_loss, ceiling, best = min(fits, key=lambda fit: fit[0])
    if not is_plain and least_loss > _CLEARLY_BETTER:
        return None
    good = [(ceiling, member) for each, ceiling, member in fits if each <= _AS_GOOD * least_loss]
    members, at_limit = [member for _, member in good], windows.rate >= top.threshold
    if is_wide:
        served_exposure = windows.length @ moments.evidence(best.intensity, ceiling)[0]
        root = _linearised_root(problem, best, top) * served_exposure / windows.amount.sum()
        return Saturation(problem=problem, best=best, members=members, at_limit=at_limit, loss=least_loss, root=root)
    members = _ensemble(problem, moments, [ceiling for ceiling, _ in good], top)
    most_demand = max(problem.exposure @ each.intensity for each in members)
    if least_loss > _CLEARLY_BETTER and most_demand < (1 + _NEGLIGIBLE) * windows.amount.sum():
        return None
    return Saturation(problem=problem, best=best, members=members, at_limit=at_limit, loss=least_loss)


def _linearised_root(problem: Problem, best: Member, top: Top) -> Floats:
    """The root of the covariance of the intensities, from the windows below the limit."""
    free = ~top.censored(problem.windows)
    predicted = best.served.sum(axis=1) * problem.windows.length
    weight = variances(problem, predicted)[free] ** -0.5
    residual, matrix = (problem.windows.amount - predicted)[free] * weight, problem.matrix[free] * weight[:, None]
    freedom = len(residual) - len(best.intensity)
    variance = max(float(residual @ residual), 1e-300) / freedom if freedom > 2 else np.inf
    intensity = best.intensity + 1e-3 * problem.prior_mean.max()
    spread = np.where(background_mask(len(intensity)), intensity, np.maximum(intensity, problem.prior_mean))
    return covariance_root(matrix.T @ matrix / variance, spread)


def _thinned(problem: Problem) -> Problem:
    """The intensities also lose their bound, as a demand that is not served may exceed the peak rate."""
    kept = problem.windows.thinning(min(_MOST_WINDOWS, _MOST_VALUES // len(problem.upper)))
    upper = np.where(background_mask(len(problem.upper)), problem.upper, np.inf)
    return replace(
        problem, matrix=problem.matrix[kept], windows=problem.windows.where(kept), upper=upper, sampling_noise=None
    )


def _moments(problem: Problem, matrix_of: Callable[[Windows], NDArray[np.float32]] | None) -> Moments:
    """Without `matrix_of`, each window's mean stands for its one moment."""
    windows = problem.windows
    means = problem.matrix / windows.length.astype(np.float32)[:, None]
    if matrix_of is None:
        return Moments(means[:, None], means)
    starts = (windows.starts[:, None] + windows.length[:, None] * (np.arange(_MOMENTS) + 0.5) / _MOMENTS).ravel()
    moments = Windows(starts, starts + _MOMENT * np.repeat(windows.length, _MOMENTS), np.zeros(len(starts)))
    rates = matrix_of(moments)
    rates /= moments.length.astype(np.float32)[:, None]
    return Moments(rates.reshape(len(windows), _MOMENTS, -1), means)


def _ensemble(problem: Problem, moments: Moments, ceilings: Sequence[Ceiling], top: Top) -> list[Member]:
    random = np.random.default_rng(0)  # a trace always gives the same report
    exposure, is_background = problem.exposure, background_mask(len(problem.upper))
    block_sizes, is_censored = (
        np.diff(problem.block_starts, append=len(problem.windows)),
        top.censored(problem.windows),
    )
    members = []
    for number in range(MEMBERS):
        prior = random.lognormal(0, _PRIOR_SIGMA, len(exposure)) * ~is_background
        prior *= random.uniform(1, _MOST_DEMAND) * problem.windows.amount.sum() / (prior @ exposure or np.inf)
        spread = np.where(is_background, problem.prior_spread, prior + problem.prior_mean)
        prior[BACKGROUND] = random.uniform(0, problem.upper[BACKGROUND])
        own = replace(problem, prior_mean=prior, prior_spread=spread)
        weights = np.repeat(random.exponential(1, len(block_sizes)), block_sizes)  # the Bayesian bootstrap
        if number % 2 and np.count_nonzero(~is_censored) < _FEWEST_FREE * len(exposure):
            weights *= problem.windows.rate >= top.threshold
        ceiling, start = ceilings[number // 2 % len(ceilings)], fit_censored(own, top.rate, is_censored, prior, weights)
        if number % 2:
            # An intensity that only just reaches the limit fits as well as any above it, and the steps stay there.
            served, slopes = (each.sum(axis=0) for each in moments.evidence(start, ceiling))
            start = start * np.where(slopes < _MOSTLY_LIMITED * served, random.uniform(1, _MOST_DEMAND, len(start)), 1)
        intensity, ceiling = fit_under_ceiling(own, moments, ceiling, start, weights)
        members.append(Member(intensity, moments.served(intensity, ceiling)))
    return members


def divided(member: Member, windows: Windows) -> NDArray[np.float32]:
    """By window and column: the window's amount, divided in the proportions that the member has served."""
    sums = member.served.sum(axis=1)
    factors = np.divide(windows.amount, sums, out=np.zeros(len(sums)), where=sums > 0)
    amounts: NDArray[np.float32] = member.served * factors.astype(np.float32)[:, None]
    return amounts


def direction_of(saturation: Saturation, part: Windows) -> Saturation:
    """Turn the fit of reads plus writes, which share the limit, into that of one of them.

    Each column has a share of `part` in its traffic. The shares come from regressing `part` on the columns' amounts.
    """
    whole = saturation.problem
    size, usual = len(whole.upper), part.amount.sum() / whole.windows.amount.sum()
    priors = replace(
        whole, prior_mean=np.full(size, usual), prior_spread=np.full(size, _SHARE_SPREAD), upper=np.ones(size)
    )
    variance = float(np.mean((part.amount - usual * whole.windows.amount) ** 2) + 1e-6 * np.mean(part.amount**2))

    def of_part(member: Member) -> Member:
        matrix = divided(member, whole.windows).astype(np.float64)
        shares = solve_with_prior(priors, matrix.T @ matrix, part.amount @ matrix, variance)
        return Member(member.intensity * shares, member.served * shares.astype(np.float32))

    members = list(map(of_part, saturation.members))
    return replace(saturation, problem=replace(whole, windows=part), best=of_part(saturation.best), members=members)
