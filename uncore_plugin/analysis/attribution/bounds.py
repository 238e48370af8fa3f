"""How far each column's amount may be from its estimate. docs/analysis.md lists the terms."""

from __future__ import annotations

import numpy as np

from uncore_plugin.analysis.attribution.appetites import Appetites
from uncore_plugin.analysis.attribution.regression import Fit, directions
from uncore_plugin.analysis.series import Floats

_DEVIATIONS = 3
_ALWAYS = 0.015
"""Of an estimate: counts lag behind their cause, and appetites are not quite constant."""
_SATURATED = 0.08
"""The same under a ceiling, whose shape and whose fairness among threads are assumed."""


def bounds_of(appetites: Appetites, amounts: Floats) -> tuple[Floats, Floats]:
    """`amounts` are the estimates by column, the background's last. The bounds hold them, and lie within their sum."""
    problem, fit = appetites.problem, appetites.fit
    total = float(amounts.sum())
    seconds, by_model = _by_model(appetites, fit, total)
    usual = by_model[:-1].sum() / (seconds[:-1].sum() or 1) or total / (seconds.max() or 1)
    error, attenuation = _errors(fit, 3 * np.maximum(fit.intensity, usual), len(problem.windows))
    margin = (
        _DEVIATIONS * error * seconds
        + (_SATURATED if fit.ceiling else _ALWAYS) * amounts
        + total / len(problem.windows) / 100
    )
    rivals = [amounts, by_model, _by_model(appetites, appetites.other, total)[1], by_model + attenuation * seconds]
    low, high = np.min(rivals, axis=0) - margin, np.max(rivals, axis=0) + margin

    mimics = _mimics_background(fit)
    hidden = _hidden_background(appetites, mimics, error) * np.append(mimics * seconds[:-1], 0)
    foreign = appetites.foreign_share * total
    low -= hidden
    high += foreign * seconds / (seconds[:-1].sum() or 1)
    low[-1] -= foreign
    high[-1] += hidden.sum()

    unseen = seconds == 0  # thinning has left out all its windows, or it had none
    low[unseen] = 0
    high[unseen & (amounts > 0)] = total
    low = np.clip(low, 0, amounts)
    return low, np.clip(high, amounts, np.maximum(total - low.sum() + low, amounts))


def _by_model(appetites: Appetites, fit: Fit, total: float) -> tuple[Floats, Floats]:
    """Each column's served seconds and its amount, from the windows that were fitted up to the whole."""
    problem = appetites.problem
    length = problem.windows.length
    served = fit.ceiling.served(problem.demand(fit.intensity) / length) if fit.ceiling else np.ones(len(length))
    seconds = (served.astype(np.float32) @ problem.table).astype(np.float64)
    foreign = float(appetites.foreign.sum())
    scale = total / ((float(seconds @ fit.intensity) + foreign) or total)
    amounts = seconds * fit.intensity
    amounts[-1] += foreign
    return seconds * scale, amounts * scale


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
    """The intensities that look like a background of 1, as when threads are always in some region. Else zeros."""
    regions, with_background = fit.information[:-1, :-1], fit.information[:-1, -1]
    ridge = np.diag(1e-6 * np.diag(regions) + 1e-300)
    mimics: Floats = np.maximum(np.linalg.solve(regions + ridge, with_background), 0)
    return mimics


def _hidden_background(appetites: Appetites, mimics: Floats, error: Floats) -> float:
    """The most that another program can add to every window without the fit's noticing, as a rate."""
    problem, fit = appetites.problem, appetites.fit
    length = problem.windows.length
    like_background = problem.demand(np.append(mimics, 0))
    if np.sum((like_background - length) ** 2) > 0.1 * np.sum(length**2):
        return 0.0
    dips = -float(np.quantile((problem.windows.amount - fit.predicted) / length, 0.02))
    needed = mimics * problem.table[:, :-1].sum(axis=0) > 0.01 * length.sum()
    room = (fit.intensity + 2 * error)[:-1][needed] / mimics[needed]
    return max(0.0, min([dips, *room]))
