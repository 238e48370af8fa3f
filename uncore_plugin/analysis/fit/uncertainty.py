"""How far the columns' amounts may be from their estimates, in a form that bounds any weighted sum of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.evidence.design import BACKGROUND, background_mask
from uncore_plugin.analysis.fit.least_squares import (
    Fit,
    LinearFits,
    Problem,
    autocorrelation,
    fit_step,
    noise_directions,
)
from uncore_plugin.analysis.fit.solver import bounded_least_squares
from uncore_plugin.analysis.series.series_data import Floats

DEVIATIONS = 3
"""Standard errors on each side. A report has many rows, and a reader looks at the one that stands out."""
_ALWAYS = 0.015
"""Of an estimate: counts lag behind their cause, and intensities are not quite constant."""
_UNDETERMINED = 3
"""The standard error of an intensity of which the data say nothing, in units of it or of the mean intensity."""
_NOISE_ERRORS, _LEAST_SIGNAL = 4, 0.1
"""A direction of sampled evidence counts if this share of it is left with so many standard errors of the noise off."""
_ALWAYS_BUSY = 0.1
"""The threads can pass for the background if their columns miss its column by less than this share of its square."""
DIP_QUANTILE = 0.02
"""Of the residual rates. Another program is taken to pause for at least this share of the time."""
_MOST_INTERCEPT = 0.7
"""Of the series. A limit that hides more makes a plateau, and is fitted as one."""
_LATE_S, _LATE_WINDOWS = 2e-3, 2
"""A count may follow its cause by so long, but by no more than so many windows."""
_NEEDED = 0.01
"""A column that would stand in for less than this share of the background does not limit it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Uncertainty:
    """The matrices have a line for each term and a column for each of the design's. They are shares of the series."""

    roots: Sequence[Floats] = ()
    """Each is a matrix R for which R'R is a covariance, times `DEVIATIONS` squared. The largest counts."""
    shifts: Floats
    """Errors with a known sign, which are independent of each other."""
    alternatives: Floats
    """How other fits, which may as well be right, differ from the estimate."""
    shares: Floats
    """The estimate, by column."""
    exposure: Floats
    """Each column's evidence in the windows that were fitted."""
    relative: float
    least: float
    """What any estimate may be off by."""
    is_at_limit: bool = False


def conserving(changes: Floats) -> Floats:
    """The total is known, so the background gains what the other columns lose."""
    changes = np.array(changes, ndmin=2)
    changes[:, BACKGROUND] -= changes.sum(axis=1)
    return changes


def divided_shares(problem: Problem, intensity: Floats) -> Floats:
    """Each column's share of the series if every window is divided by `intensity`."""
    demand = problem.demand(intensity)
    factors = np.divide(problem.windows.amount, demand, out=np.zeros(len(demand)), where=demand > 0)
    shares: Floats = intensity * (factors.astype(np.float32) @ problem.matrix) / problem.windows.amount.sum()
    return shares


def covariance_root(information: Floats, prior_spread: Floats) -> Floats:
    """Return R with R'R = (information + diag(prior_spread)^-2)^-1."""
    scaled = information * prior_spread * prior_spread[:, None]
    factor = np.linalg.cholesky(scaled + (1 + 1e-12 * scaled.max()) * np.eye(len(scaled)))
    root: Floats = np.linalg.inv(factor) * prior_spread
    return root


def sandwich_root(fit: Fit, root: Floats) -> Floats:
    """The root of the cluster-robust sandwich covariance C S'S C, with C = R'R and the blocks' scores S.

    It holds when residuals last, or differ in size (Liang and Zeger, 1986).
    """
    return fit.scores @ root.T @ root


def signal_information(fit: Fit, windows: int) -> tuple[Floats, Floats]:
    """The information that is left without the noise of sampling, and the pull of that noise on the intensities."""
    if fit.noise_information is None:
        return fit.information, np.zeros(len(fit.intensity))
    basis, noise = noise_directions(fit.information, fit.noise_information)
    signal = 1 - noise * (1 + _NOISE_ERRORS * np.sqrt(2 / windows))
    signal[signal < _LEAST_SIGNAL] = 0
    return (basis * signal**2) @ basis.T, basis @ (signal * (1 - signal) * (basis.T @ fit.intensity))


def like_background(fit: Fit) -> Floats:
    """The intensities that look most like a background of 1. They do so fully if the threads are always busy."""
    upper = np.where(background_mask(len(fit.intensity)), 0, np.inf)
    ridge = 1e-6 * np.diag(np.diag(fit.information))
    return bounded_least_squares(fit.information + ridge, fit.information[BACKGROUND], upper)


class BackgroundRange(NamedTuple):
    """By how much the background's rate may differ from the fit's."""

    less: float
    more: float
    hidden: float
    """The rate that all columns have in common, if the threads are always busy. Nothing shows that it is theirs."""


def background_range(problem: Problem, fit: Fit, alike: Floats, errors: Floats, error: float) -> BackgroundRange:
    """`alike` is `like_background`. `errors` are the columns' standard errors, and `error` is the background's."""
    length, fitted = problem.windows.length, float(fit.intensity[BACKGROUND])
    more = min(DEVIATIONS * error, problem.upper[BACKGROUND] - fitted)
    needed = alike * problem.exposure > _NEEDED * length.sum()
    room = float(
        np.min((fit.intensity + 2 * errors)[needed] / alike[needed], initial=np.inf)
    )  # to a negative intensity
    is_always_busy = np.sum((problem.demand(alike) - length) ** 2) < _ALWAYS_BUSY * np.sum(length**2)
    if is_always_busy:
        # Another program that comes and goes would pass for a little more in every region, and show only as dips.
        more -= min(0.0, float(np.quantile((problem.windows.amount - fit.predicted) / length, DIP_QUANTILE)))
    return BackgroundRange(min(DEVIATIONS * error, fitted), max(0.0, min(more, room)), room if is_always_busy else 0.0)


def without_intercept(shares: Floats, by_time: Floats, intercept: float) -> Floats:
    """Take that part of the `shares` out which all columns have `by_time`, and scale up what is left."""
    intercept = min(intercept, _MOST_INTERCEPT)
    stretched: Floats = shares + intercept / (1 - intercept) * (shares - by_time * shares.sum())
    return stretched


def _if_late(problem: Problem, fit: Fit) -> Floats:
    """The intensities if counts follow their cause late, as write-backs do, and if that fits better."""
    windows = problem.windows
    delay = min(_LATE_S, _LATE_WINDOWS * windows.usual_length)
    later = replace(windows, starts=windows.starts + delay, ends=windows.ends + delay)
    missing = windows.length - windows.amount_in(later, windows.length)  # where a hole or the end follows
    amount = windows.amount_in(later) + windows.rate * np.maximum(missing, 0)
    shifted = replace(problem, windows=replace(windows, amount=amount))
    if not shifted.windows.amount.any():
        return fit.intensity
    other = fit_step(shifted, fit.predicted, 0.0 if problem.sampling_noise else autocorrelation(problem, fit))
    # A delay shows where a thread changes its region, as a jump in the residuals.
    on_time, late = (np.sum(np.diff(each) ** 2) for each in (windows.amount - fit.predicted, amount - other.predicted))
    return other.intensity if late < on_time else fit.intensity


def linear_uncertainty(problem: Problem, fits: LinearFits, foreign: float, may_bend: bool = False) -> Uncertainty:
    """`foreign` is the share of the series that came in another program's bursts, and is not in the problem.

    If the series `may_bend` under a gradual limit, a line fits a short stretch of that curve, but does not pass
    through 0. The fit then gives its intercept to all columns alike, though their true intensities differ more.
    """
    fit, windows = fits.best, problem.windows
    is_background = background_mask(len(fit.intensity))
    exposure = problem.exposure
    threads = exposure * ~is_background
    usual = (threads @ fit.intensity) / (threads.sum() or 1) or windows.amount.sum() / exposure.max()
    spread = _UNDETERMINED * np.maximum(fit.intensity, usual)
    information, pull = signal_information(fit, len(windows))

    def roots_with(prior_spread: Floats) -> list[Floats]:
        root = covariance_root(information, prior_spread)
        return [root, sandwich_root(fit, root)] if fit.noise_information is None else [root]

    def errors_of(roots: list[Floats]) -> Floats:
        errors: Floats = np.max([np.linalg.norm(root, axis=0) for root in roots], axis=0)
        return errors

    # The background is held fixed here. Its own error is one of the shifts, as the limits on it are known.
    roots = roots_with(np.where(is_background, 1e-9 * usual, spread))
    alike = like_background(fit)
    less, more, hidden = background_range(
        problem, fit, alike, errors_of(roots), errors_of(roots_with(spread))[BACKGROUND]
    )

    def shares_of(intensity: Floats) -> Floats:
        return (1 - foreign) * intensity * exposure / (float(intensity @ exposure) or np.inf)

    to_share = (1 - foreign) * exposure / (float(fit.intensity @ exposure) or windows.amount.sum())
    shares, attenuation = (1 - foreign) * divided_shares(problem, fit.intensity), roots[0].T @ roots[0] @ pull
    by_model = shares_of(fit.intensity)
    others = [by_model, shares_of(fits.unwhitened.intensity), by_model + attenuation * to_share]
    if problem.lag > 1:
        others.append(shares_of(_if_late(problem, fit)))
    by_time = alike * exposure / (float(alike @ exposure) or np.inf)
    others.append(without_intercept(by_model, by_time, hidden * float(alike @ to_share) if may_bend else 0.0))
    return Uncertainty(
        roots=[conserving(DEVIATIONS * root * to_share) for root in roots],
        shifts=conserving(
            np.array([less * alike * to_share, -more * alike * to_share, foreign * threads / (threads.sum() or 1)])
        ),
        alternatives=conserving(np.array(others) - shares),
        shares=shares,
        exposure=problem.exposure,
        relative=_ALWAYS,
        least=0.01 / len(windows),
    )
