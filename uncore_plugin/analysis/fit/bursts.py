"""Finds another program's traffic, where it comes in bursts that last longer than our threads' calls."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_SEGMENTS_A_BURST, FEWEST_WINDOWS = 1.5, 5
"""A burst lasts so many usual segments, plus so many windows. A shorter excess may be one call's."""
_MOST_WINDOWS, _FEWEST_BURSTS = 255, 20
"""None are looked for if the shortest would be longer than this, or if the trace has no room for so many."""
_QUIET_QUANTILE = 0.25
"""The other program is taken to be quiet for at least this share of the time."""
_NOTABLE = 0.03
"""Bursts with a smaller share of the series are noise."""
_MOST_OWN = 0.3
"""The excess is foreign if no more than this share of it follows our threads, with two standard errors added."""


def lasting_excess(windows: Windows, predicted: Floats, width: int) -> Floats | None:
    """Return each window's part in an excess that lasts `width` windows, which is odd. None if there is little.

    The lasting part of the residual rate is its morphological opening: a running minimum, then a running maximum.
    """
    if width > min(len(windows) // _FEWEST_BURSTS, _MOST_WINDOWS):
        return None
    excess = windows.rate - predicted / windows.length
    quiet = np.quantile(_around(excess, width).mean(axis=1), _QUIET_QUANTILE)
    lasting = _around(_around(excess, width).min(axis=1), width).max(axis=1) - quiet
    bursts: Floats = np.clip(lasting * windows.length, 0, windows.amount)
    return None if bursts.sum() < _NOTABLE * windows.amount.sum() else bursts


def foreign_bursts(windows: Windows, predicted: Floats, usual_segment_s: float) -> Floats | None:
    """For a prediction from the threads' time: each window's foreign amount, or None if there is no such traffic."""
    width = 2 * round(_SEGMENTS_A_BURST / 2 * usual_segment_s / windows.usual_length) + FEWEST_WINDOWS
    if (bursts := lasting_excess(windows, predicted, width)) is None:
        return None
    level = predicted / windows.length
    excess = windows.rate - level
    return bursts if _most_own_share(level, excess, _around(excess, width).mean(axis=1), width) < _MOST_OWN else None


def _around(values: Floats, width: int) -> Floats:
    return sliding_window_view(np.pad(values, width // 2, "edge"), width)


def _most_own_share(level: Floats, excess: Floats, slow_excess: Floats, width: int) -> float:
    """If our threads cause a lasting excess, it rises and falls with their predicted rate. A foreign one does not.

    So the fast part of the excess is regressed on what it would be if it were ours. Return the slope plus two
    standard errors, which come from blocks of windows.
    """
    slow_level = _around(level, width).mean(axis=1)
    if_own = np.divide(slow_excess * (level - slow_level), slow_level, out=np.zeros(len(level)), where=slow_level > 0)
    if not if_own.any():
        return np.inf
    fast_excess = excess - slow_excess
    slope = float(if_own @ fast_excess / (if_own @ if_own))
    scores = np.add.reduceat(if_own * (fast_excess - slope * if_own), np.arange(0, len(level), width))
    return abs(slope) + 2 * float(np.linalg.norm(scores) / (if_own @ if_own))
