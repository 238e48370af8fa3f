"""How far each column's amount may be from its estimate. docs/analysis.md lists the terms."""

from __future__ import annotations

import numpy as np

from uncore_plugin.analysis.attribution.appetites import Appetites
from uncore_plugin.analysis.attribution.regression import Fit, directions
from uncore_plugin.analysis.series.series_data import Floats

_DEVIATIONS = 3
_ALWAYS = 0.015
"""Of an estimate: counts lag behind their cause, and appetites are not quite constant."""
_SATURATED = 0.08
"""The same under a ceiling, whose shape and whose fairness among threads are assumed."""


def bounds_of(appetites: Appetites, amounts: Floats, thinned_to: float) -> tuple[Floats, Floats]:
    """`amounts` are the estimates by column, the background's last. The bounds hold them, and lie within their sum.

    The fit has seen the share `thinned_to` of the amount.
    """
    problem, fit, total = appetites.problem, appetites.fit, float(amounts.sum())
    seconds, by_model = _by_model(appetites, fit, 1 / thinned_to)
    usual = by_model[:-1].sum() / (seconds[:-1].sum() or 1) or total / (seconds.max() or 1)
    spread = 3 * np.maximum(fit.intensity, usual)
    # The background's own error is added below, where the limits on it are known.
    error, attenuation = _errors(fit, np.append(spread[:-1], 1e-9 * usual), len(problem.windows))
    always = _SATURATED if fit.ceiling else _ALWAYS
    margin = _DEVIATIONS * error * seconds + always * amounts + total / len(problem.windows) / 100
    other = _by_model(appetites, appetites.other, 1 / thinned_to)[1]
    rivals = [amounts, by_model, other, by_model + attenuation * seconds]

    mimics = _mimics_background(fit)
    less, more = _background_range(appetites, mimics, error, _errors(fit, spread, len(problem.windows))[0][-1])
    low = np.min(rivals, axis=0)[:-1] - np.hypot(margin[:-1], more * mimics * seconds[:-1])
    high = np.max(rivals, axis=0)[:-1] + np.hypot(margin[:-1], less * mimics * seconds[:-1])
    high += appetites.foreign.sum() / thinned_to * seconds[:-1] / (seconds[:-1].sum() or 1)

    unseen = seconds[:-1] == 0  # thinning has left out all its windows, or it had none
    low[unseen] = 0
    high[unseen & (amounts[:-1] > 0)] = total
    low = np.clip(low, 0, amounts[:-1])
    high = np.clip(high, amounts[:-1], np.maximum(total - low.sum() + low, amounts[:-1]))
    # The background has what the regions leave, and changes by no more than its own range.
    slack = margin[-1] + abs(other[-1] - by_model[-1]) + always * total
    least = amounts[-1] - less * seconds[-1] - appetites.foreign.sum() / thinned_to - slack
    most = min(amounts[-1] + more * seconds[-1] + slack, total - low.sum())
    return np.append(low, min(amounts[-1], max(0, least, total - high.sum()))), np.append(high, max(amounts[-1], most))


def _by_model(appetites: Appetites, fit: Fit, scale: float) -> tuple[Floats, Floats]:
    """Each column's served seconds, and its amount."""
    problem = appetites.problem
    length = problem.windows.length
    served = fit.ceiling.served(problem.demand(fit.intensity) / length) if fit.ceiling else np.ones(len(length))
    seconds = (served.astype(np.float32) @ problem.table).astype(np.float64)
    seconds *= scale * problem.windows.amount.sum() / (float(seconds @ fit.intensity) or problem.windows.amount.sum())
    return seconds, seconds * fit.intensity


def _errors(fit: Fit, spread: Floats, rows: int) -> tuple[Floats, Floats]:
    """The intensities' standard errors, and how far the noise of sampling may have pulled them together.

    In a direction that the data does not determine, the error is `spread`.
    """
    information, lost = fit.information, np.zeros(len(spread))
    if fit.false_information is not None:
        basis, shares = directions(information, fit.false_information)
        real = 1 - shares * (1 + 4 * np.sqrt(2 / rows))
        real[real < 0.1] = 0
        information = (basis * real**2) @ basis.T
        lost = basis @ (real * (1 - real) * (basis.T @ fit.intensity))
    scaled = information * spread * spread[:, None]
    covariance = np.linalg.inv(scaled + (1 + 1e-13 * scaled.max()) * np.eye(len(spread))) * spread * spread[:, None]
    variance = np.diag(covariance)
    if fit.false_information is None:  # blocks of windows show what residuals that last do to the fit
        variance = np.maximum(variance, np.sum((fit.scores @ covariance) ** 2, axis=0))
    return np.sqrt(np.abs(variance)), covariance @ lost


def _mimics_background(fit: Fit) -> Floats:
    """The intensities that look most like a background of 1. They fully do if threads are always in some region."""
    regions, with_background = fit.information[:-1, :-1], fit.information[:-1, -1]
    ridge = np.diag(1e-6 * np.diag(regions) + 1e-300)
    mimics: Floats = np.maximum(np.linalg.solve(regions + ridge, with_background), 0)
    return mimics


def _background_range(appetites: Appetites, mimics: Floats, error: Floats, own_error: float) -> tuple[float, float]:
    """By how much the background's rate may be less, and more, than the fit has it."""
    problem, fit = appetites.problem, appetites.fit
    length, fitted = problem.windows.length, float(fit.intensity[-1])
    more = min(_DEVIATIONS * own_error, problem.most_background - fitted)
    if np.sum((problem.demand(np.append(mimics, 0)) - length) ** 2) < 0.1 * np.sum(length**2):
        # Another program that comes and goes would pass for a little more in every region, and show only as dips.
        more -= min(0.0, float(np.quantile((problem.windows.amount - fit.predicted) / length, 0.02)))
    needed = mimics * problem.table[:, :-1].sum(axis=0) > 0.01 * length.sum()
    room = (fit.intensity + 2 * error)[:-1][needed] / mimics[needed]  # before a region's appetite would be negative
    return min(_DEVIATIONS * own_error, fitted), max(0.0, min([more, *room]))
