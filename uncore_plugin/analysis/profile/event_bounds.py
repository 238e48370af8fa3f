"""Bounds for the groups of a grouping, where the threads' own events divide a series. docs/method.md has the terms."""

from __future__ import annotations

import numpy as np

from uncore_plugin.analysis.evidence.arrays import add_by, looked_up
from uncore_plugin.analysis.fit.event_fit import EventModel
from uncore_plugin.analysis.profile.bounds import UNEVEN, Bounds, margins
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.series.series_data import Floats

_DEVIATIONS = 2.5
_UNSEEN_SAMPLES = 3
"""Code with no sample may have had so many periods of events: the rule of three."""
_POOLED = 1.0
"""Functions that share a column may differ from its ratio by this share of it."""


def event_margins(model: EventModel, grouping: Grouping) -> tuple[Floats, Floats, Floats]:
    """By group: its amount in the whole of the model, and how much less and how much more may be true."""
    by_row = model.amounts()
    amounts, own = grouping.exclusive(by_row), float(by_row.sum())
    chance = _DEVIATIONS * np.sqrt(_sampling_variance(model, grouping))
    less = more = np.zeros(len(grouping))
    if model.design and model.uncertainty:
        less, more = _fit_margins(model, grouping, amounts)
    ran = (amounts > 0) | (grouping.exclusive(grouping.rows.seconds() * model.threads[grouping.rows.thread]) > 0)
    period = max(model.events.period(model.threads) - 1, 0) * own / (model.events.by_row(model.threads).sum() or 1)
    unseen = _UNSEEN_SAMPLES * period * np.clip(1 - amounts / (own or 1), 0, 1)
    guessed = model.events.guessed * own * grouping.needs_callers
    less = np.hypot(less, chance) + model.spread * amounts + guessed
    more = (np.hypot(more, np.hypot(chance, unseen)) + model.spread * (own - amounts) + model.unplaced + guessed) * ran
    # What no row has is known as well as the sum of the rows is.
    less[-1] += model.unplaced + period * len(model.events.of(model.threads))
    more[-1] = np.hypot(more[-1], period) + model.spread * own
    return amounts, less, more


def _sampling_variance(model: EventModel, grouping: Grouping) -> Floats:
    """The successive-difference estimator for systematic samples (Wolter, 1984).

    Within a run of samples in one group, each period is that group's. Only at the ends of a run is a period in doubt,
    and there only all of its events but the one that was sampled.
    """
    variance = np.zeros(len(grouping))
    for each in model.events.of(model.threads) if model.events.is_sampled else ():
        group = looked_up(grouping.group, each.row)
        ends = (np.diff(group, prepend=-2) != 0) * 0.5 + (np.diff(group, append=-2) != 0) * 0.5
        ratio = model.ratio if isinstance(model.ratio, float) else model.ratio[each.row]
        add_by(group, ends * each.amount * np.maximum(each.amount - 1, 0) * ratio**2, variance)
    return variance


def _fit_margins(model: EventModel, grouping: Grouping, amounts: Floats) -> tuple[Floats, Floats]:
    assert model.design and model.uncertainty
    uncertainty, share = model.uncertainty, amounts / model.total
    parts = Bounds(model.design, grouping).parts_of(model.threads)
    is_pooled = np.array([column.pooled and column.name.startswith("(") for column in model.design.columns])
    modelled = parts.share * uncertainty.shares[parts.column]
    uneven = parts.summed(modelled * (1 - parts.share) * np.where(is_pooled[parts.column], _POOLED, UNEVEN))
    less, more = margins(uncertainty, parts.projected, share, 0.0)
    return np.hypot(less, uneven) * model.total, np.hypot(more, uneven) * model.total


def bounds_of_part(
    margins: tuple[Floats, Floats, Floats], part: Floats, total: float, share: float
) -> tuple[Floats, Floats]:
    """For one package, which has the amounts `part`, the `total`, and that `share` of the model's.

    Each package gets its part of the margins, so that the packages' bounds add up to those of their sum.
    """
    amounts, less, more = margins
    weight = np.divide(part, amounts, out=np.full(len(part), share), where=amounts > 0)
    weight[-1] = share
    low = np.clip(part - weight * less, 0, part)
    return low, np.clip(part + weight * more, part, np.maximum(total - low.sum() + low, part))
