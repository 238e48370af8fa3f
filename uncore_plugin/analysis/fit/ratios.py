"""Fits how much of a series goes with one of the threads' events, in each function or region.

The model is that of the fit by time, y = X b + e, but X holds events, and b the columns' ratios. Code that moves data
without any such event, as streaming stores do beside an event for reads, gets a column of its time.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from uncore_plugin.analysis.evidence.arrays import Flags, sums_by
from uncore_plugin.analysis.evidence.columns import frame_columns, region_columns
from uncore_plugin.analysis.evidence.design import BACKGROUND, Design, Evidence, background_mask
from uncore_plugin.analysis.evidence.events import OwnEvents
from uncore_plugin.analysis.fit.bursts import FEWEST_WINDOWS, lasting_excess
from uncore_plugin.analysis.fit.common_ratio import Comparison
from uncore_plugin.analysis.fit.least_squares import Fit, Problem, fit_step, variances
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_MOST_VALUES, _MOST_WINDOWS = 1_000_000, 50_000
"""In the matrix that is fitted. They bound time and memory, however long the trace is."""
_SAMPLES_A_WINDOW = 4
"""Of all threads together. Shorter windows would hold mostly the noise of sampling."""
_RATIO_SPREAD = 1.0
"""The prior standard deviation of a column's ratio, in common ratios."""
_INTENSITY_SPREAD = 3
"""That of a column of time, in mean intensities. Its prior mean is 0."""
_FEW_EVENTS = 0.05
"""Code with less than this share of the usual events a second may move data that they do not show."""
_QUIET_VARIANCE = 0.3
_CLEARLY_BETTER = 0.8
"""Another model must leave no more than this share of the squared residuals."""
_SHORTEST_BURST_S, _BURST_ROUNDS = 0.02, 4
_FAINT = 0.05
"""Of the mean rate. A smaller excess is no burst."""
_FEWEST_DEGREES = 5
"""Of freedom. With fewer, any model fits."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RatioFit:
    design: Design
    """The background, the columns of events, and those of time."""
    problem: Problem
    fit: Fit
    with_time: Floats
    """The intensities if code without events may move data. `fit` has them only if they are clearly better."""
    is_time: Flags
    lacks_events: Flags
    """Both go by column. The second are those of time whose code has next to no events."""
    foreign: float
    """What another program's bursts took out of the problem, as a share of the series."""
    loss: float
    """The mean weighted square of the residuals."""
    loss_with_one_ratio: float
    loss_by_time: float
    """That of a fit that has only the threads' time."""

    @property
    def is_clearly_uneven(self) -> bool:
        """Whether the series departs from one common ratio, in a way that follows what the threads do."""
        return self.loss < _CLEARLY_BETTER * self.loss_with_one_ratio

    @property
    def is_beaten_by_time(self) -> bool:
        return self.loss_by_time < _CLEARLY_BETTER * self.loss


def _evidence_of(events: OwnEvents, threads: Floats, by_time: Design) -> Evidence:
    rows, amounts = by_time.rows, events.by_row(threads)
    if events.is_sampled:
        kind, columns = "samples by count", frame_columns(rows, amounts, events.period(threads))
    else:
        kind, columns = "own counter", region_columns(rows, amounts)
    return Evidence(kind, "events", events.segments, columns, events=events)


def fit_ratios(
    comparison: Comparison, threads: Floats, series: Windows, by_time: Design, *, finds_bursts: bool = True
) -> RatioFit:
    """`threads` are 1 for those that count in the `series`, and else 0."""
    events = comparison.events
    time = by_time.evidence[-1 if events.is_sampled else 0]
    design = Design(by_time.rows, [_evidence_of(events, threads, by_time), time])
    is_time = np.arange(len(design.columns)) > len(design.evidence[0].columns.names)
    problem = _problem(design, is_time, comparison, threads, series)
    lacks_events = is_time & _lacks_events(design, threads)
    problem, foreign = _without_bursts(problem, ~is_time | lacks_events) if finds_bursts else (problem, 0.0)
    fit = _fit(problem, ~is_time)
    variance = variances(problem, fit.predicted)

    def loss_of(intensity: Floats, fitted: int) -> float:
        squares = float(np.sum((problem.windows.amount - problem.demand(intensity)) ** 2 / variance))
        return squares / (len(variance) - fitted) if len(variance) - fitted >= _FEWEST_DEGREES else np.inf

    def loss(each: Fit) -> float:
        return loss_of(each.intensity, int(np.count_nonzero(each.intensity)))

    richer = _fit(problem, ~is_time | lacks_events) if lacks_events.any() else fit
    fit = richer if loss(richer) < _CLEARLY_BETTER * loss(fit) else fit
    return RatioFit(
        design=design,
        problem=problem,
        fit=fit,
        with_time=richer.intensity,
        is_time=is_time,
        lacks_events=lacks_events,
        foreign=foreign,
        loss=loss(fit),
        loss_with_one_ratio=loss_of(adding_up(problem, problem.prior_mean), 1),
        loss_by_time=loss(_fit(problem, is_time | background_mask(len(is_time)))),
    )


def _without_bursts(problem: Problem, columns: Flags) -> tuple[Problem, float]:
    """Also return the bursts' share. Events show each call's own rate, so an excess that lasts is another program's.

    The windows of a burst get what the fit predicts. That is repeated, as the bursts raise the first fit.
    """
    windows, cleaned, share = problem.windows, problem, 0.0
    width = max(round(_SHORTEST_BURST_S / windows.usual_length) | 1, FEWEST_WINDOWS)
    for _ in range(_BURST_ROUNDS):
        predicted = _fit(cleaned, columns).predicted
        if (bursts := lasting_excess(windows, predicted, width)) is None:
            break
        is_hit = np.convolve(bursts > _FAINT * windows.mean_rate * windows.length, np.ones(3), "same") > 0
        own = np.where(is_hit, predicted, windows.amount)
        cleaned = replace(problem, windows=replace(windows, amount=own))
        share = max(1 - float(own.sum() / windows.amount.sum()), 0.0)
    return cleaned, share


def _lacks_events(design: Design, threads: Floats) -> Flags:
    events, seconds = (
        sums_by(design.column_of_row[1], each, len(design.columns)) for each in design.exposures(threads)
    )
    lacks: Flags = events * seconds.sum() < _FEW_EVENTS * events.sum() * seconds
    return lacks


def _problem(design: Design, is_time: Flags, comparison: Comparison, threads: Floats, series: Windows) -> Problem:
    """The background is no more than what the series has while the threads cause no event."""
    events, ratio = comparison.events, comparison.overall_ratio
    samples = sum(len(each.time) for each in events.of(threads)) if events.is_sampled else np.inf
    windows = series.joined(_SAMPLES_A_WINDOW * float(series.length.sum()) / samples)
    most = min(_MOST_WINDOWS, _MOST_VALUES // len(design.columns))
    if (thinned := windows.thinned(most)).amount.any():
        windows = thinned
    else:  # thinning has left out the few windows that matter
        windows = windows.joined(windows.length.sum() / most)
    if not events.is_sampled:
        outside = ratio * events.in_windows(threads, windows, outside_rows=True)
        windows = replace(windows, amount=np.maximum(windows.amount - outside, 1e-9 * windows.amount))
    matrix, is_background = design.matrix(threads, windows), background_mask(len(design.columns))
    intensity = windows.amount.sum() / (float(matrix[:, is_time].sum(dtype=np.float64)) or windows.length.sum())
    usual_ratio = ratio or series.amount.sum() / comparison.counts.sum()
    spread = np.where(is_time, _INTENSITY_SPREAD * intensity, _RATIO_SPREAD * usual_ratio)
    return Problem(
        matrix=matrix,
        windows=windows,
        prior_mean=np.where(is_background, comparison.background, np.where(is_time, 0, ratio)),
        prior_spread=np.where(is_background, windows.mean_rate, spread),
        upper=np.where(is_background, comparison.background, np.inf),
        quiet_variance=_QUIET_VARIANCE,
    )


def _fit(problem: Problem, columns: Flags) -> Fit:
    """All other columns are held at 0."""
    problem = replace(problem, upper=np.where(columns, problem.upper, 0))
    return fit_step(problem, fit_step(problem, None).predicted)


def adding_up(problem: Problem, intensity: Floats) -> Floats:
    """Scale all but the background, so that the columns add up to the series."""
    own = ~background_mask(len(intensity))
    wanted = problem.windows.amount.sum() - intensity[BACKGROUND] * problem.exposure[BACKGROUND]
    return np.where(own, intensity * max(wanted, 0) / (float(intensity[own] @ problem.exposure[own]) or 1), intensity)
