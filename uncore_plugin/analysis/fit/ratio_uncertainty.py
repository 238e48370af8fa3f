"""How far the fitted ratios may be off.

Which function a sample by count falls into is partly chance. To least squares that noise looks like a change of the
mix which the series did not follow, and so like proof that the ratios are equal. So only that much of the events'
variation counts as information which independent evidence confirms: the samples of the other kind, and those of
other windows. They are instrumental variables, and the information is that of two-stage least squares.
"""

from __future__ import annotations

import numpy as np

from uncore_plugin.analysis.evidence.arrays import Flags
from uncore_plugin.analysis.evidence.design import background_mask
from uncore_plugin.analysis.fit.least_squares import noise_directions, variances
from uncore_plugin.analysis.fit.ratios import RatioFit, adding_up
from uncore_plugin.analysis.fit.uncertainty import Uncertainty, conserving, covariance_root
from uncore_plugin.analysis.series.series_data import Floats

_DEVIATIONS = 2.5
_UNDETERMINED = 0.4
"""The standard error of a column's amount where the data say nothing of it, as a share of the series."""
_NOTABLE = 0.04
"""Of the events or the time. A smaller column's error is less in proportion."""
_DETERMINED = 0.3
"""A ratio is determined if the data have cut its standard error to this share."""
_AMONG_DETERMINED = 0.6
"""The standard error of any other ratio is then this share of it, or of the common ratio."""
_ALWAYS = 0.03
"""Of an estimate: a ratio is not the same in each call, and a write-back counts for the code that evicts its line."""
_ATTENUATION = 0.5
"""A sample is spread over the time around it, which pulls the ratios together. They may differ by this much more."""
_GAPS_APART = 3
"""Windows that are so many of a thread's usual gaps between samples apart, and one window more, share no sample."""


def ratio_uncertainty(found: RatioFit, gap_s: float, usual_most: float) -> tuple[Floats, Uncertainty]:
    """Return the columns' ratios, and how far their amounts may be off. `gap_s` is 0 if the events are exact.

    Ratios lie between 0 and `usual_most`, if that is finite: a cached store reads its line before it writes it back.
    """
    problem, exposure = found.problem, found.problem.exposure
    intensity, is_background = adding_up(problem, found.fit.intensity), background_mask(len(exposure))
    to_share = (1 - found.foreign) * exposure / problem.windows.amount.sum()
    plain, sandwich, instrumented = (each * to_share for each in _errors(found, intensity, gap_s, usual_most))
    shares = intensity * to_share
    bursts = found.foreign * shares * ~is_background / (1 - found.foreign)
    departure = shares - adding_up(problem, problem.prior_mean) * to_share
    with_time = adding_up(problem, found.with_time) * to_share - shares
    return intensity, Uncertainty(
        roots=[conserving(_DEVIATIONS * each) for each in (plain, sandwich)],
        shifts=conserving(np.array([bursts, departure * (_ATTENUATION if gap_s else 0)])),
        alternatives=conserving(np.vstack([instrumented, (1 + _ATTENUATION) * with_time])),
        shares=shares,
        exposure=exposure,
        relative=_ALWAYS,
        least=0.0,
    )


def _errors(found: RatioFit, intensity: Floats, gap_s: float, usual_most: float) -> list[Floats]:
    """The roots of the plain and of the sandwich covariance, and the step to the two-stage estimate.

    Where the data determine most ratios, the others are taken to be like those, and code without events to move
    nothing unless the fit says so. Where they do not, any code may have moved much of the series.
    """
    problem, exposure, is_time = found.problem, found.problem.exposure, found.is_time
    is_event = ~is_time & ~background_mask(len(exposure)) & (exposure > 0)
    part = exposure / np.where(is_time, exposure[is_time].sum() or 1, exposure[is_event].sum() or 1)
    spread = (
        _UNDETERMINED * problem.windows.amount.sum() * np.minimum(part / _NOTABLE, 1) / np.maximum(exposure, 1e-300)
    )
    weight = variances(problem, found.fit.predicted) ** -0.5
    residual = (problem.windows.amount - problem.demand(intensity)) * weight
    variance = max(float(np.mean(residual**2)), 1e-6 * float(np.mean((problem.windows.amount * weight) ** 2)))

    def errors(is_free: Flags, confirmed: Floats, prior_spread: Floats) -> list[Floats]:
        root = covariance_root(confirmed.T @ confirmed / variance, prior_spread[is_free])
        scores = np.add.reduceat(confirmed * (residual / variance)[:, None], problem.block_starts)
        of_free = root, scores @ root.T @ root, scores.sum(axis=0, keepdims=True) @ root.T @ root
        return [each @ np.eye(len(is_free))[is_free] for each in of_free]

    is_free = is_event | (is_time & (intensity > 0) & (exposure > 0))
    confirmed = _confirmed(found, is_free, weight, gap_s)
    is_determined = np.linalg.norm(errors(is_free, confirmed, spread)[0], axis=0) < _DETERMINED * spread
    if part @ (is_determined & is_event) > 0.5:
        alike = _AMONG_DETERMINED * np.maximum(intensity, problem.prior_mean) + 1e-9 * spread
        return errors(is_free, confirmed, np.where(is_time, spread, np.minimum(spread, alike)))
    is_free |= found.lacks_events & (exposure > 0)
    usual = np.maximum(usual_most / 2, _AMONG_DETERMINED * intensity)
    spread = np.where(is_event, np.minimum(spread, usual), spread)
    return errors(is_free, _confirmed(found, is_free, weight, gap_s), spread)


def _confirmed(found: RatioFit, is_free: Flags, weight: Floats, gap_s: float) -> Floats:
    """The free columns' projections on their instruments, without the directions in which those are mere chance.

    With n windows, p columns and k instruments, the squared canonical correlations of noise reach about
    (sqrt(k / n) + sqrt(p / n))^2 (Wachter, 1980).
    """
    whole, windows = found.problem.matrix * weight[:, None], found.problem.windows
    if not gap_s:
        return whole[:, is_free]
    lag = 2 + int(_GAPS_APART * gap_s / windows.usual_length)
    projected, most = np.zeros(whole.shape), 0
    for own in (~found.is_time & ~background_mask(len(is_free)), found.is_time):
        if (own & is_free).any():
            unweighted, around = found.problem.matrix[:, own], np.zeros((len(whole), own.sum()))
            around[lag:] += unweighted[:-lag]
            around[:-lag] += unweighted[lag:]
            instruments = np.column_stack([whole[:, ~own], around * weight[:, None]])
            projected[:, own & is_free] = _projection(whole[:, own & is_free], instruments)
            most = max(most, int(instruments.any(axis=0).sum()))
    matrix, projected = whole[:, is_free], projected[:, is_free]
    basis, correlations = noise_directions(matrix.T @ matrix, projected.T @ projected)
    chance = min((np.sqrt(most) + np.sqrt(is_free.sum())) ** 2 / len(matrix), 1.0)
    kept = np.sqrt(np.maximum(1 - chance / np.maximum(correlations, 1e-12), 0))
    confirmed: Floats = np.linalg.solve(basis, projected.T).T * kept @ basis.T
    return confirmed


def _projection(columns: Floats, instruments: Floats) -> Floats:
    instruments = instruments / np.maximum(np.linalg.norm(instruments, axis=0), 1e-300)
    gram = instruments.T @ instruments + 1e-9 * np.eye(instruments.shape[1])
    projection: Floats = instruments @ np.linalg.solve(gram, instruments.T @ columns)
    return projection
