"""Tells from a series' rates whether it reaches a limit, and where that lies."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.evidence.arrays import Flags
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

_TOP_QUANTILE, _TOP_DEVIATIONS = 0.99, 2.3
"""The top rate is this quantile, which one late reading does not move. It is so many deviations above a normal mean."""
_AT_LIMIT = 0.9
"""A window with this share of the limit is at it, however little noise there is."""
_LEAST_SHARE = 0.05
"""Of the windows, on a plateau."""
_LEAST_NOISE, _LITTLE_NOISE, _MOST_NOISE = 0.005, 0.015, 0.07
"""The standard deviation of a plateau's rates, as a share of them: the least, that of a sharp one, and the most."""
_DENSER, _SLIGHTLY_DENSER, _CROWDED = 2, 1.25, 0.12
"""A plateau has so many times the windows of an equally wide band below it: fewer do if it has this share of all."""
_NOISY_SHARE = 0.35
"""Of the windows, on a plateau that is not sharp. With fewer it is as often a phase in which all do the same."""
_EXPLAINED = 0.7
"""If a linear fit has this correlation with the rates on a plateau, they follow what runs and are not limited."""
_BENT = -0.15
"""A series bends if, in its upper half, the residuals of a linear fit have this correlation with the prediction."""


class Top(NamedTuple):
    rate: float
    threshold: float
    """Rates from here on are at the limit."""
    noise: float = 0.0
    """The standard deviation of the rates on a plateau."""
    is_certain: bool = False
    """Otherwise it is a limit only if that explains the series better."""

    def is_explained(self, windows: Windows, linear: Floats) -> bool:
        """Whether the rates on a plateau follow those of a `linear` fit, so that no limit holds them there."""
        there = windows.rate >= self.rate - 2 * self.noise
        return self.noise > _LITTLE_NOISE * self.rate and _correlation(linear[there], windows.rate[there]) > _EXPLAINED

    def censored(self, windows: Windows) -> Flags:
        """The windows at the limit, and their neighbours, which may have been at it for a part of their time."""
        return with_neighbours(windows.rate >= self.threshold)


def with_neighbours(chosen: Flags) -> Flags:
    """The chosen windows, and the one before and the one after each."""
    return chosen | np.roll(chosen, 1) | np.roll(chosen, -1)


def top_of(windows: Windows) -> Top:
    """For a series without a plateau."""
    rate = float(np.quantile(windows.rate, _TOP_QUANTILE))
    return Top(rate, _AT_LIMIT * rate)


def find_plateau(windows: Windows) -> Top | None:
    """A plateau is the densest band of rates near the top, if only noise lies above it."""
    rates, top = np.sort(windows.rate), top_of(windows).rate
    count = max(2, round(_LEAST_SHARE * len(rates)))
    high = rates[rates >= top / (1 + _TOP_DEVIATIONS * _MOST_NOISE)]
    if len(high) <= count or not top:
        return None
    level = float(high[np.argmin(high[count:] - high[:-count]) + count // 2])
    noise = max((top - level) / _TOP_DEVIATIONS, _LEAST_NOISE * level)
    below, on = np.diff(np.searchsorted(rates, level + noise * np.array([-6, -2, 2])))
    share = on / len(rates)
    if on < _DENSER * below and (share < _CROWDED or on < _SLIGHTLY_DENSER * below):
        return None
    is_certain = noise <= _LITTLE_NOISE * level or (on >= _DENSER * below and share >= _NOISY_SHARE)
    return Top(level, min(_AT_LIMIT * level, level - 2.5 * noise), noise, is_certain)


def is_bent(windows: Windows, linear: Floats) -> bool:
    """Whether the highest rates that a linear fit predicts fall short."""
    high = linear > np.median(linear)
    return _correlation(linear[high], (windows.rate - linear)[high]) < _BENT


def _correlation(first: Floats, second: Floats) -> float:
    """0 for too few values, or for values that do not vary."""
    if len(first) < 10 or not np.ptp(first) or not np.ptp(second):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
