"""The uncertainty of a series that reaches a limit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.design import background_mask
from uncore_plugin.analysis.fit.plateau import with_neighbours
from uncore_plugin.analysis.fit.saturation import Saturation, divided
from uncore_plugin.analysis.fit.uncertainty import DEVIATIONS, DIP_QUANTILE, Uncertainty, conserving, without_intercept
from uncore_plugin.analysis.series.series_data import Floats

_WIDENING = 1.75
"""The range of 24 members is a little under two standard deviations on each side, which this makes three."""
_ALWAYS = 0.06
"""Of an estimate, as the shape of the limit is assumed."""
_UNSEEN_FOREIGN = 0.2
"""Of what moved at the limit. Another program's traffic does not raise the rate there, so it cannot be seen."""
_BRIEF = 0.01
"""Of the threads' time. A column with less does not show what all have in common."""
_HARDLY_SEEN, _FAR_HIGHER = 0.05, 2.5
"""A column with less than this share of its time well below the limit may have so many times its intensity."""
_BISECTIONS = 14


def max_min_change(saturation: Saturation) -> Floats:
    """By what share each column's amount changes if the limit serves light threads in full, and heavy ones equally."""
    problem, at_limit = saturation.problem, saturation.at_limit
    matrix, amount = problem.matrix[at_limit], problem.windows.amount[at_limit]
    rates = saturation.best.intensity.astype(np.float32)
    low, high = np.zeros(len(amount), np.float32), np.full(len(amount), rates.max())
    for _ in range(_BISECTIONS):  # for the most that one thread gets in each window
        level = (low + high) / 2
        is_too_much = np.sum(matrix * np.minimum(rates, level[:, None]), axis=1) > amount
        low, high = np.where(is_too_much, low, level), np.where(is_too_much, level, high)
    served, by_demand = matrix * np.minimum(rates, high[:, None]), divided(saturation.best, problem.windows)
    change = (amount / np.maximum(served.sum(axis=1), 1e-30)) @ served - by_demand[at_limit].sum(axis=0)
    relative: Floats = change / np.maximum(by_demand.sum(axis=0), 1e-30)
    return relative


def _foreign_rate(saturation: Saturation) -> float:
    """The mean rate that another program may have had. Below the limit, its pauses show as dips under the fit."""
    residual = saturation.problem.windows.rate - saturation.best.served.sum(axis=1)
    some = (residual, residual[~saturation.at_limit])
    return max(float(each.mean() - np.quantile(each, DIP_QUANTILE)) for each in some if len(each))


def _if_far_higher(saturation: Saturation, amounts: NDArray[np.float32]) -> Iterator[Floats]:
    """The columns' shares if one that is hardly ever seen below the limit had a far higher intensity.

    The fits take its intensity from the few windows at its edges, which make it seem too low.
    """
    problem, is_free = saturation.problem, ~with_neighbours(saturation.at_limit)
    total, in_window = problem.windows.amount.sum(), problem.windows.amount
    shares = amounts.sum(axis=0) / total
    is_unseen = is_free.astype(np.float32) @ problem.matrix < _HARDLY_SEEN * problem.exposure
    for column in np.flatnonzero(is_unseen & (shares > _BRIEF)).tolist():
        factors = in_window / np.maximum(in_window + (_FAR_HIGHER - 1) * amounts[:, column], 1e-30)
        raised = factors @ amounts / total
        raised[column] *= _FAR_HIGHER
        yield raised


def saturated_uncertainty(saturation: Saturation, fairer: Floats, is_blurred: bool) -> Uncertainty:
    """`fairer` is the `max_min_change` of all that shares the limit.

    If the series `is_blurred`, its windows hold many calls each and differ little. Any error in the design, such as a
    thread on the wrong package, then makes the intensities more alike than they are.
    """
    problem, windows = saturation.problem, saturation.problem.windows
    total, best = windows.amount.sum(), divided(saturation.best, windows)
    shares = best.sum(axis=0, dtype=np.float64) / total
    members = np.array([divided(each, windows).sum(axis=0, dtype=np.float64) / total for each in saturation.members])
    middle = np.median(members, axis=0)
    # Foreign traffic is either taken for a little more intensity in every column, or divided as the window's own is.
    # The first is more where the limit leaves more room, so it goes by each column's seconds times its served share.
    demand = saturation.best.intensity * problem.exposure
    served = np.divide(windows.length @ saturation.best.served, demand, out=np.ones(len(demand)), where=demand > 0)
    seconds = problem.exposure * served * ~background_mask(len(shares))
    foreign = _foreign_rate(saturation) * windows.length.sum() / total
    by_amount = _UNSEEN_FOREIGN * best[saturation.at_limit].sum(axis=0) / total
    above_fit = np.minimum(windows.length @ saturation.best.served / total - shares, 0)
    others = np.vstack([middle + _WIDENING * (members - middle), *_if_far_higher(saturation, best)])
    if is_blurred and seconds.any():
        by_time = seconds / seconds.sum()
        common = np.min(shares[by_time > _BRIEF] / by_time[by_time > _BRIEF], initial=1)
        others = np.vstack([others, without_intercept(shares, by_time, float(common))])
    roots = []
    if saturation.root is not None:  # at the limit, what one column gains the others lose
        gains = DEVIATIONS * saturation.root
        roots.append(gains - gains.sum(axis=1, keepdims=True) * shares)
    return Uncertainty(
        roots=roots,
        shifts=conserving(
            np.array([above_fit - by_amount - foreign * seconds / (seconds.sum() or 1), fairer * shares])
        ),
        alternatives=conserving(others - shares),
        shares=shares,
        exposure=problem.exposure,
        relative=_ALWAYS,
        least=0.01 / len(windows),
        is_at_limit=True,
    )
