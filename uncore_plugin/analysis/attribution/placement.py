"""Which package each thread's counts appear on, where the trace does not say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from uncore_plugin._native.stays import add_to_windows
from uncore_plugin.analysis.attribution.fitted import fit_model
from uncore_plugin.analysis.attribution.regression import Problem, improve, memory_of
from uncore_plugin.analysis.attribution.stays import HostStays
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows
from uncore_plugin.trace.read.definitions import Location

_MOST_THREADS = 256
_MOST_VALUES = 300_000
_NEGLIGIBLE = 0.15
"""Of a thread's largest weight. Less than this is noise."""
_CONTRADICTING = 0.2
"""The series must move this much of a thread elsewhere to overrule what was noted."""


def place_threads(
    host: HostStays,
    threads: Sequence[Location],
    packages: Mapping[int, Windows],
    noted: Mapping[int, Mapping[int, float]],
) -> dict[int, dict[Location, float]]:
    """By package, the part of each thread that counts there.

    The packages' sum does not depend on placement, so it gives the appetites. With them, each package's series shows
    whose changes it follows. What the recording `noted` of a thread holds unless the series say otherwise, as they do
    when its memory is on another package, or other threads work for it.
    """
    weights = np.full((len(threads), len(packages)), 1 / len(packages))
    for row, thread in enumerate(threads):
        if thread.package is not None or thread.id in noted:
            shares = noted[thread.id] if thread.package is None else {thread.package: 1.0}
            weights[row] = [shares.get(package, 0.0) for package in packages]
    first, *_ = packages.values()
    windows = host.windows_to_fit(
        first.joined(host.window_s), _MOST_VALUES // min(max(host.columns, len(threads)), 200)
    )
    for each in packages.values():
        windows = windows.where(each.amount_in(windows, each.length) > 0.99 * windows.length)
    amounts = [each.amount_in(windows) for each in packages.values()]
    if len(windows) > 10 and np.sum(amounts) > 0:
        before = weights.copy()
        _learn(host, threads, [replace(windows, amount=amount) for amount in amounts], weights)
        agrees = (np.abs(weights - before).max(axis=1) < _CONTRADICTING) & [thread.id in noted for thread in threads]
        weights[agrees] = before[agrees]
    return {
        package: {
            thread: 1.0 if thread.package is not None else weight
            for thread, weight in zip(threads, weights[:, column].tolist(), strict=True)
            if (weight > 0 if thread.package is None else thread.package == package)
        }
        for column, package in enumerate(packages)
    }


def _learn(host: HostStays, threads: Sequence[Location], packages: Sequence[Windows], weights: Floats) -> None:
    node = replace(packages[0], amount=np.sum([each.amount for each in packages], axis=0))
    model = fit_model(host, dict.fromkeys(threads, 1.0), node)
    whole = model.appetites.problem
    node = whole.windows
    packages = [replace(node, amount=each.amount_in(node)) for each in packages]

    def demand(thread: Location) -> Floats:
        stays, amounts = host.threads[thread], np.zeros(len(node))
        add_to_windows(stays.time, model.rates[thread], node.starts, node.ends, amounts)
        return amounts

    rows = list(range(len(threads)))
    if len(rows) > _MOST_THREADS:
        rows = sorted(rows, key=lambda row: -demand(threads[row]).sum())[:_MOST_THREADS]
    table = np.column_stack([*(demand(threads[row]) for row in rows), node.length]).astype(np.float32)
    rate = node.amount.sum() / node.length.sum()
    found = np.zeros((len(rows), len(packages)))
    for column, windows in enumerate(packages):
        if windows.amount.any():
            mean, spread = np.append(weights[rows, column], 0), np.append(np.full(len(rows), 0.3), 0.3 * rate)
            problem = Problem(table=table, windows=windows, prior_mean=mean, prior_spread=spread, lag=whole.lag)
            fit = improve(problem, None)
            for _ in range(2):
                fit = improve(problem, fit, memory=0 if host.period_s else memory_of(problem, fit))
            found[:, column] = fit.intensity[:-1]
    found[found < _NEGLIGIBLE * found.max(axis=1, keepdims=True)] = 0
    sums = found.sum(axis=1, keepdims=True)
    weights[rows] = np.where(sums > 0, found / np.where(sums > 0, sums, 1), weights[rows])
