"""Sets up the regression of a series on the design: its windows, its priors and its bounds."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Flags
from uncore_plugin.analysis.evidence.design import BACKGROUND, Design, background_mask
from uncore_plugin.analysis.fit.least_squares import LinearFits, Problem, fit_linear, variances
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_MOST_VALUES, _MOST_WINDOWS = 500_000, 50_000
"""In the matrix that is fitted. They bound time and memory, however long the trace is."""
_IDLE = 1e-3
"""A window is idle if the threads' evidence covers less than this share of it."""
_LONG_IDLE = 0.05
"""Idle windows that take this share of the time show the background, and not just the program's start."""
_QUIETEST_WINDOWS = 4
"""The quietest moment is taken over so many windows, as one window's count may be 0 by chance."""
_INTENSITY_SPREAD, BACKGROUND_SPREAD = 10, 0.3
"""The priors' standard deviations: in mean intensities, and in mean rates of the series."""
_LAGS_A_SEGMENT, _LONGEST_LAG = 8, 16
"""The lag of whitening is an eighth of the usual segment, within which residuals are still alike."""
_BRIEF_WINDOWS = 3
"""A column is brief if the threads spend less than so many windows in it, on average."""
_CLEARLY_BETTER = 0.75
"""An intensity may exceed the series' peak rate if that leaves no more than this share of the squared residuals."""


def problem_of(design: Design, weights: Floats, windows: Windows, peak_rate: float) -> Problem:
    """Where the data say nothing, all columns have one intensity, and the background is that of a long idle time or 0.

    An idle window may hold the program's start as well as the background. So it is not fitted. It only limits the
    background, as the quietest moment does. No thread is faster than the series' `peak_rate`, and the threads that
    are in a brief column together share it.
    """
    fitted = design.windows_to_fit(windows, min(_MOST_WINDOWS, _MOST_VALUES // len(design.columns)))
    if not fitted.amount.any():  # thinning has left out the few windows that matter
        fitted = windows.joined(windows.length.sum() / len(fitted))
    kept_share = fitted.length.sum() / windows.length.sum()
    matrix, is_background = design.matrix(weights, fitted), background_mask(len(design.columns))
    busy = (matrix @ (~is_background).astype(np.float32)).astype(np.float64)
    idle = busy < _IDLE * fitted.length
    most_background, background = float(fitted.joined(_QUIETEST_WINDOWS * fitted.usual_length).rate.min()), 0.0
    if idle.any() and fitted.amount[~idle].any():
        most_background = min(most_background, fitted.where(idle).mean_rate)
        background = most_background if fitted.length[idle].sum() > _LONG_IDLE * fitted.length.sum() else 0.0
        matrix, fitted = _kept_rows(matrix, np.flatnonzero(~idle)), fitted.where(~idle)
    intensity = fitted.amount.sum() / (busy.sum() or fitted.length.sum())
    is_brief = _is_brief(matrix, fitted, weights * kept_share) & np.isfinite(peak_rate)
    fastest = peak_rate / design.concurrency(weights, is_brief)
    problem = Problem(
        matrix=matrix,
        windows=fitted,
        prior_mean=np.where(is_background, background, intensity),
        prior_spread=np.where(is_background, BACKGROUND_SPREAD * fitted.mean_rate, _INTENSITY_SPREAD * intensity),
        upper=np.where(is_background, most_background, fastest),
        lag=min(max(1, int(design.usual_segment_s / fitted.usual_length / _LAGS_A_SEGMENT)), _LONGEST_LAG),
    )
    if design.is_exact:
        return problem
    return replace(problem, quiet_variance=1.0, sampling_noise=partial(design.sampling_noise, weights, fitted))


def _is_brief(matrix: NDArray[np.float32], windows: Windows, weights: Floats) -> Flags:
    """By column, whether it has too little time for the data to determine its intensity."""
    is_brief: Flags = matrix.sum(axis=0) < _BRIEF_WINDOWS * windows.usual_length * weights.sum()
    return is_brief


def _kept_rows(matrix: NDArray[np.float32], kept: NDArray[np.intp]) -> NDArray[np.float32]:
    """As `matrix[kept]`, but in place."""
    for some in np.array_split(np.arange(len(kept)), 16):
        matrix[some] = matrix[kept[some]]
    return matrix[: len(kept)]


def fit_within_peak(design: Design, weights: Floats, problem: Problem) -> tuple[Problem, LinearFits]:
    """Fit, and lift the bound of the peak rate where the data plainly need that. Also return the problem that held.

    The peak is a mean over a window, so a marked region that is shorter than that can be faster. The gaps between the
    calls inside a region keep their bound: they are as many as the calls, and would take whatever goes with each call.
    """
    fits = fit_linear(problem)
    may_exceed = np.array([not (column.period_s or column.encloses) for column in design.columns])
    may_exceed &= ~_is_brief(problem.matrix, problem.windows, weights)
    may_exceed[BACKGROUND] = False
    if not (may_exceed & (fits.best.intensity > 0.999 * problem.upper)).any():
        return problem, fits
    lifted = replace(problem, upper=np.where(may_exceed, np.inf, problem.upper))
    free, variance = fit_linear(lifted), variances(problem, fits.best.predicted)
    bound_loss, free_loss = (np.sum((problem.windows.amount - e.best.predicted) ** 2 / variance) for e in (fits, free))
    return (lifted, free) if free_loss < _CLEARLY_BETTER * bound_loss else (problem, fits)
