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
from uncore_plugin.analysis.evidence.design import BACKGROUND
from uncore_plugin.analysis.fit.ceiling import Ceiling, Moments, fit_censored, fit_under_ceiling
from uncore_plugin.analysis.fit.least_squares import Problem, solve_with_prior, variances
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_FEWEST_WINDOWS = 40
_TOP_QUANTILE = 0.99
"""The series' top rate is this quantile, which a reading that came late does not move."""
_LEVEL_BAND, _LEVEL_SHARE = 0.97, 0.06
"""A series is level at its top if this share of the windows lies above this share of the top rate."""
_BENT = -0.15
"""It bends if, in its upper half, the residuals of a linear fit have this correlation with the prediction."""
_CLEARLY_BETTER = 0.8
"""A ceiling explains a bend if it leaves no more than this share of the linear fit's squared residuals."""
_FAR_BELOW, _NEAR = 0.5, 0.8
"""Of a known limit. A top rate below the first is no ceiling, and one above the second is."""
_SHARPNESSES = (20, 6, 3)
"""From an abrupt limit, which single calls' variation still rounds a little, to a gradual one."""
_AS_GOOD = 1.3
"""A shape is in the ensemble if its squared residuals are no more than so many times the best shape's."""
_AT_LIMIT = 0.9
"""A window with this share of the top rate is at the limit."""
MEMBERS = 24
_PRIOR_SIGMA, _MOST_DEMAND = 1.3, 3.0
"""A member's prior intensities are log-normal with this sigma, and demand up to so many times what was served."""
_NEGLIGIBLE = 0.01
"""If no member has more than this share of the demand unserved, the series is level but not limited."""
_MOST_VALUES = 400_000
"""Windows times moments times columns. Beyond that the windows are thinned."""
_WINDOWS_A_COLUMN = 4
"""But so many are always kept."""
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


def top_rate(windows: Windows) -> float:
    return float(np.quantile(windows.rate, _TOP_QUANTILE))


def is_level(windows: Windows) -> bool:
    return bool(np.mean(windows.rate >= _LEVEL_BAND * top_rate(windows)) >= _LEVEL_SHARE)


def _is_bent(windows: Windows, linear: Floats) -> bool:
    """Whether the highest rates that a linear fit predicts fall short."""
    level = linear / windows.length
    high = level > np.median(level)
    residual = (windows.rate - level)[high]
    if np.count_nonzero(high) < 10 or not np.ptp(level[high]) or not np.ptp(residual):
        return False
    return bool(np.corrcoef(level[high], residual)[0, 1] < _BENT)


def _censored(windows: Windows, top: float) -> Flags:
    """The windows at the limit, and their neighbours, which may have been at it for a part of their time."""
    at_limit = windows.rate >= _AT_LIMIT * top
    return at_limit | np.roll(at_limit, 1) | np.roll(at_limit, -1)


def fit_abrupt(problem: Problem) -> Floats:
    """The intensities under an abrupt limit at the top rate."""
    top = top_rate(problem.windows)
    return fit_censored(problem, top, _censored(problem.windows, top), problem.prior_mean)


def find_saturation(
    problem: Problem, matrix_of: Callable[[Windows], NDArray[np.float32]], linear: Floats, limit: float | None
) -> Saturation | None:
    """`matrix_of` gives the design matrix of any windows. `linear` are the intensities of a linear fit.

    `limit` is the package's, if that is known.
    """
    windows = problem.windows
    if len(windows) < _FEWEST_WINDOWS or not (top := top_rate(windows)) or (limit and top < _FAR_BELOW * limit):
        return None
    is_plain = is_level(windows) or bool(limit and top > _NEAR * limit)
    if not is_plain and not _is_bent(windows, problem.demand(linear)):
        return None
    problem, moments = _in_moments(problem, matrix_of)
    windows, start = problem.windows, fit_abrupt(problem)
    variance = variances(problem, problem.demand(linear))

    def loss(predicted: Floats) -> float:
        return float(np.sum((windows.amount - predicted) ** 2 / variance))

    fits = []
    for sharpness in _SHARPNESSES:
        intensity, ceiling = fit_under_ceiling(problem, moments, Ceiling(top, sharpness), start)
        member = Member(intensity, moments.served(intensity, ceiling))
        fits.append((loss(member.served.sum(axis=1) * windows.length), ceiling, member))
    least_loss, _, best = min(fits, key=lambda fit: fit[0])
    if not is_plain and least_loss > _CLEARLY_BETTER * loss(problem.demand(linear)):
        return None
    members = _ensemble(problem, moments, [ceiling for each, ceiling, _ in fits if each <= _AS_GOOD * least_loss], top)
    if max(problem.exposure @ each.intensity for each in members) < (1 + _NEGLIGIBLE) * windows.amount.sum():
        return None
    return Saturation(problem=problem, best=best, members=members, at_limit=windows.rate >= _AT_LIMIT * top)


def _in_moments(problem: Problem, matrix_of: Callable[[Windows], NDArray[np.float32]]) -> tuple[Problem, Moments]:
    """Thin the problem and find its moments. Its intensities lose their bound: unserved demand may exceed the peak."""
    count, columns = 1 if problem.sampling_noise else _MOMENTS, len(problem.upper)
    kept = problem.windows.thinning(max(_MOST_VALUES // (count * columns), _WINDOWS_A_COLUMN * columns))
    windows = problem.windows.where(kept)
    rates = means = problem.matrix[kept] / windows.length.astype(np.float32)[:, None]
    if count > 1:
        starts = (windows.starts[:, None] + windows.length[:, None] * (np.arange(count) + 0.5) / count).ravel()
        moments = Windows(starts, starts + _MOMENT * np.repeat(windows.length, count), np.zeros(len(starts)))
        rates = matrix_of(moments) / moments.length.astype(np.float32)[:, None]
    upper = np.where(np.arange(columns) == BACKGROUND, problem.upper, np.inf)
    thinned = replace(problem, matrix=problem.matrix[kept], windows=windows, upper=upper, sampling_noise=None)
    return thinned, Moments(rates.reshape(len(windows), count, columns), means)


def _ensemble(problem: Problem, moments: Moments, ceilings: Sequence[Ceiling], top: float) -> list[Member]:
    random = np.random.default_rng(0)  # a trace always gives the same report
    exposure, is_background = problem.exposure, np.arange(len(problem.upper)) == BACKGROUND
    block_sizes, is_censored = (
        np.diff(problem.block_starts, append=len(problem.windows)),
        _censored(problem.windows, top),
    )
    members = []
    for number in range(MEMBERS):
        prior = random.lognormal(0, _PRIOR_SIGMA, len(exposure)) * ~is_background
        prior *= random.uniform(1, _MOST_DEMAND) * problem.windows.amount.sum() / (prior @ exposure or np.inf)
        spread = np.where(is_background, problem.prior_spread, prior + problem.prior_mean)
        prior[BACKGROUND] = random.uniform(0, problem.upper[BACKGROUND])
        own = replace(problem, prior_mean=prior, prior_spread=spread)
        weights = np.repeat(random.exponential(1, len(block_sizes)), block_sizes)  # the Bayesian bootstrap
        start = fit_censored(own, top, is_censored, prior, weights)
        intensity, ceiling = fit_under_ceiling(own, moments, ceilings[number % len(ceilings)], start, weights)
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
