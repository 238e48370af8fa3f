"""Chooses the model of a series: linear or saturating, and with or without another program's bursts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.evidence.design import Design
from uncore_plugin.analysis.fit.bursts import foreign_bursts
from uncore_plugin.analysis.fit.least_squares import LinearFits, Problem, fit_linear
from uncore_plugin.analysis.fit.limit_uncertainty import max_min_change, saturated_uncertainty
from uncore_plugin.analysis.fit.model import Model, model_of, refined, with_uneven_calls
from uncore_plugin.analysis.fit.plateau import Top, find_plateau, is_bent
from uncore_plugin.analysis.fit.problem import fit_within_peak, problem_of
from uncore_plugin.analysis.fit.saturation import direction_of, find_saturation
from uncore_plugin.analysis.fit.uncertainty import linear_uncertainty
from uncore_plugin.analysis.fit.uneven_calls import fit_uneven_calls
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_FAR_BETTER = 0.5
"""Bursts can pass for a limit. It is dropped if uneven calls leave less than this share of its squared residuals."""


class Counter(NamedTuple):
    """What is fitted once: a series, or the sum of a place's boxes. It has moved something."""

    windows: Windows
    peak_rate: float


class Ceilings(NamedTuple):
    """What is known of the limit that some counters share."""

    possible: bool = False
    rate: float | None = None


def fit_counters(design: Design, weights: Floats, counters: Sequence[Counter], limit: Ceilings) -> list[Model]:
    """The counters have the same windows and share a limit, as a package's reads and writes do."""
    linear = [fit_within_peak(design, weights, problem_of(design, weights, *counter)) for counter in counters]
    if limit.possible and (models := _saturated_models(design, weights, counters, linear, limit.rate)):
        return models
    return [
        _linear_model(design, weights, counter, *each, limit.possible)
        for counter, each in zip(counters, linear, strict=True)
    ]


def _saturated_models(
    design: Design,
    weights: Floats,
    counters: Sequence[Counter],
    linear: Sequence[tuple[Problem, LinearFits]],
    limit: float | None,
) -> list[Model]:
    both = replace(counters[0].windows, amount=np.sum([each.windows.amount for each in counters], axis=0))
    whole = problem_of(design, weights, both, np.inf) if counters[1:] else linear[0][0]
    unwhitened = np.sum([fits.unwhitened.intensity for _, fits in linear], axis=0)
    plateau = _plateau(design, both, whole, unwhitened)
    if not (saturation := find_saturation(whole, partial(design.matrix, weights), unwhitened, plateau, limit)):
        return []
    uneven = fit_uneven_calls(design, weights, whole, fit_linear(whole).best if counters[1:] else linear[0][1].best)
    if uneven and uneven.loss < _FAR_BETTER * saturation.loss:
        return []
    fitted, fairer, models = saturation.problem.windows, max_min_change(saturation), []
    for counter, (own, fits) in zip(counters, linear, strict=True):
        windows = replace(fitted, amount=counter.windows.amount_in(fitted))
        if not windows.amount.any():
            models.append(_linear_model(design, weights, counter, own, fits, True))
            continue
        part = direction_of(saturation, windows) if counters[1:] else saturation
        uncertainty = saturated_uncertainty(part, fairer, _is_blurred(design, fitted))
        if not design.is_exact:  # the ensemble takes the samples for true, so what they leave open is added
            uncertainty = replace(uncertainty, roots=[*uncertainty.roots, *linear_uncertainty(own, fits, 0.0).roots])
        model = model_of(design, weights, own, part.best.intensity, counter.peak_rate)
        models.append(replace(model, uncertainty=uncertainty))
    return models


def _is_blurred(design: Design, windows: Windows) -> bool:
    """Whether the marked calls are shorter than the windows."""
    return design.is_exact and design.usual_segment_s < windows.usual_length


def _plateau(design: Design, windows: Windows, problem: Problem, linear: Floats) -> Top | None:
    """It is looked for in all `windows`: thinning keeps runs of them, whose rates are alike and could pass for one."""
    fitted = problem.windows
    joined = windows.joined(fitted.usual_length)
    plateau = find_plateau(joined.where((joined.ends > fitted.starts[0]) & (joined.starts < fitted.ends[-1])))
    if plateau and _is_blurred(design, fitted):
        return plateau._replace(is_certain=True)  # windows then mix times at the limit with others, and blur it
    return None if plateau and plateau.is_explained(fitted, problem.demand(linear) / fitted.length) else plateau


def _linear_model(
    design: Design, weights: Floats, counter: Counter, problem: Problem, fits: LinearFits, may_saturate: bool
) -> Model:
    fitted, foreign, share = problem.windows, None, 0.0
    if (bursts := foreign_bursts(fitted, fits.best.predicted, design.usual_segment_s)) is not None:
        foreign, share = replace(fitted, amount=bursts), float(bursts.sum() / fitted.amount.sum())
        problem = replace(problem, windows=replace(fitted, amount=fitted.amount - bursts))
        fits = fit_linear(problem)
    is_unclear = _is_blurred(design, fitted) and bool(((weights > 0) & (weights < 1)).any())
    may_bend = may_saturate and (is_unclear or is_bent(problem.windows, fits.unwhitened.predicted / fitted.length))
    uncertainty = linear_uncertainty(problem, fits, share, may_bend)
    uneven = fit_uneven_calls(design, weights, problem, fits.best)
    better = uneven if uneven and uneven.replaces(uncertainty) else None
    model = replace(
        model_of(design, weights, problem, (better or fits.best).intensity, counter.peak_rate),
        foreign=foreign,
        foreign_share=share,
        uncertainty=uneven.uncertainty(uncertainty) if uneven else uncertainty,
    )
    model = refined(model, counter.windows) if design.resolves(counter.windows) else model
    return with_uneven_calls(model, better.is_uneven, fitted, problem.exposure, counter.peak_rate) if better else model
