"""Which package each thread's counts appear on, where the trace does not say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.design import BACKGROUND, Design
from uncore_plugin.analysis.evidence.threads import Thread
from uncore_plugin.analysis.fit.least_squares import Problem, fit_linear
from uncore_plugin.analysis.fit.model import model_of, refined
from uncore_plugin.analysis.fit.plateau import Top, find_plateau, top_of
from uncore_plugin.analysis.fit.problem import BACKGROUND_SPREAD, problem_of
from uncore_plugin.analysis.fit.saturation import fit_abrupt
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_MOST_THREADS = 256
"""So many, with the largest demand, are placed by the series. The others keep what was noted, or even shares."""
_MOST_VALUES, _WIDEST = 300_000, 200
"""The windows are as many as make a matrix of so many values, of which no more than so many columns are counted."""
_FEWEST_WINDOWS = 10
_SHARE_SPREAD = 0.3
"""The prior standard deviation of a thread's share of a package."""
_NEGLIGIBLE, _NEGLIGIBLE_AT_LIMIT = 0.15, 0.7
"""Of a thread's largest share. Less than this is noise, of which there is much more where a package is level."""
_LOADED = 0.25
"""A package with less than this share of the busiest one's traffic is not at a limit, however level it is."""
_CONTRADICTING = 0.2
"""The series must move this much of a thread elsewhere to overrule what was noted."""


def place_threads(
    design: Design,
    threads: Sequence[int],
    packages: Mapping[int, Windows],
    noted: Mapping[int, Mapping[int, float]],
    may_saturate: bool,
) -> dict[int, Floats]:
    """Return, for each package, the part of each of the host's threads that counts there.

    The packages' sum does not depend on placement, so it gives the intensities. With them, each package's series shows
    whose changes it follows. What the recording `noted` of a location holds unless the series say otherwise, as they do
    when its memory is on another package, or other threads work for it.
    """
    chosen = [design.rows.threads[number] for number in threads]
    known = [known_shares(thread, noted) for thread in chosen]
    before = np.array([[each.get(p, 0.0) if each else 1 / len(packages) for p in packages] for each in known])
    first, *_ = packages.values()
    columns = min(max(len(design.columns), len(threads)), _WIDEST)
    windows = design.windows_to_fit(first.joined(design.window_s), _MOST_VALUES // columns)
    for each in packages.values():
        windows = windows.where(each.amount_in(windows, each.length) > 0.99 * windows.length)
    busiest = max(each.amount.sum() for each in packages.values())
    is_loaded = [each.amount.sum() > _LOADED * busiest for each in packages.values()]
    plateaus = [
        find_plateau(each.joined(windows.usual_length)) if may_saturate and loaded and len(windows) else None
        for each, loaded in zip(packages.values(), is_loaded, strict=True)
    ]
    plateaus = [each if each and each.is_certain else None for each in plateaus]
    parts = [replace(windows, amount=each.amount_in(windows)) for each in packages.values()]
    shares = before
    if len(windows) > _FEWEST_WINDOWS and any(each.amount.any() for each in parts):
        learnt = _learn(design, threads, parts, before, plateaus, is_loaded)
        agrees = (np.abs(learnt - before).max(axis=1) < _CONTRADICTING) & np.array(list(map(bool, known)))
        is_fixed = np.array([thread.package is not None for thread in chosen])
        shares = np.where((agrees | is_fixed)[:, None], before, learnt)
    weights = np.zeros((len(packages), len(design.rows.threads)))
    weights[:, threads] = shares.T
    return dict(zip(packages, weights, strict=True))


def known_shares(thread: Thread, noted: Mapping[int, Mapping[int, float]]) -> Mapping[int, float]:
    if thread.package is not None:
        return {thread.package: 1.0}
    return next((noted[location.id] for location in thread.locations if location.id in noted), {})


def _learn(
    design: Design,
    threads: Sequence[int],
    packages: Sequence[Windows],
    prior: Floats,
    plateaus: Sequence[Top | None],
    is_loaded: Sequence[bool],
) -> Floats:
    """Regress each package's series on the threads' demands. The shares go by thread and package."""
    node, demands, lag = _demands(design, threads, packages, any(plateaus))
    largest = np.argsort(-demands.sum(axis=0), kind="stable")[:_MOST_THREADS]
    matrix = np.insert(demands[:, largest], BACKGROUND, node.length, axis=1)
    found = np.zeros((len(largest), len(packages)))
    for number, (each, top) in enumerate(zip(packages, plateaus, strict=True)):
        windows = replace(node, amount=each.amount_in(node))
        if windows.amount.any():
            problem = Problem(
                matrix=matrix,
                windows=windows,
                prior_mean=np.insert(prior[largest, number], BACKGROUND, 0),
                prior_spread=np.insert(
                    np.full(len(largest), _SHARE_SPREAD), BACKGROUND, BACKGROUND_SPREAD * node.mean_rate
                ),
                upper=np.full(len(largest) + 1, np.inf),
                lag=lag,
            )
            shares = fit_abrupt(problem, top) if top else fit_linear(problem, design.is_exact).best.intensity
            found[:, number] = np.delete(shares, BACKGROUND)
    if any(plateaus):  # the limit flattens each package's slopes by its own factor, which their sum shows
        explained = demands[:, largest].sum(axis=0) @ found
        moved = np.array([each.amount.sum() for each in packages])
        found *= np.where(
            is_loaded, moved / moved.sum() * explained.sum() / np.where(explained > 0, explained, np.inf), 1
        )
    found[found < (_NEGLIGIBLE_AT_LIMIT if any(plateaus) else _NEGLIGIBLE) * found.max(axis=1, keepdims=True)] = 0
    sums, learnt = found.sum(axis=1, keepdims=True), prior.copy()
    learnt[largest] = np.where(sums > 0, found / np.where(sums > 0, sums, 1), prior[largest])
    return learnt


def _demands(
    design: Design, threads: Sequence[int], packages: Sequence[Windows], is_limited: bool
) -> tuple[Windows, NDArray[np.float32], int]:
    """Fit the packages' sum. Return its windows, each thread's demand by window and thread, and the fit's lag."""
    node = replace(packages[0], amount=np.sum([each.amount for each in packages], axis=0))
    weights = np.zeros(len(design.rows.threads))
    weights[threads] = 1
    problem = problem_of(design, weights, node, np.inf)
    top = find_plateau(problem.windows) or top_of(problem.windows)
    intensity = fit_abrupt(problem, top) if is_limited else fit_linear(problem).best.intensity
    model = model_of(design, weights, problem, intensity, np.inf)
    if not is_limited and design.resolves(node):
        model = refined(model, node)
    node = problem.windows
    demands, places = np.zeros((len(node), len(threads)), np.float32), {each: at for at, each in enumerate(threads)}
    for each in model.tracks:
        demands[:, places[each.track.thread]] += replace(model, tracks=[each]).uncapped_demand(node)
    return node, demands, problem.lag
