"""How another tool's series is read where its values contradict the mode that it claims."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.trace.read.series_info import Mode, SeriesInfo

_RARE = 100
"""A counter that falls in at most one of so many changes was reset. One that falls more often is a gauge."""
_ENOUGH_STEPS = 10
_LEVEL_NAME = re.compile(r"(?:temp|freq|power|in|curr|fan)\d+_(?:input|average)|percent|frequency|temperature", re.I)
_LEVEL_UNIT = re.compile(r"[kmgu]?(?:hz|w|v|a)|watts?|%|\N{DEGREE SIGN}?c|rpm", re.I)
_TOTAL_UNIT = re.compile(r"[kmun]?(?:j|wh)|joules?", re.I)


def steps_of(raw: NDArray[Any]) -> NDArray[Any]:
    """Exact differences, with their signs."""
    steps = np.diff(raw)
    return steps.view(np.int64) if steps.dtype == np.uint64 else steps


@dataclass
class Course:
    """How a series' values went. It can be given them in pieces that overlap by one."""

    steps: int = 0
    changes: int = 0
    falls: int = 0
    touches_zero: bool = False

    def add(self, raw: NDArray[Any]) -> None:
        steps = steps_of(raw)
        self.steps += len(steps)
        self.changes += int(np.count_nonzero(steps))
        self.falls += int(np.count_nonzero(steps < 0))
        self.touches_zero |= not raw.all()

    @property
    def _falls_often(self) -> bool:
        return self.falls * _RARE > self.changes

    @property
    def _keeps_rising(self) -> bool:
        return self.changes >= _ENOUGH_STEPS and not self._falls_often

    @property
    def _stays_level(self) -> bool:
        return self.steps >= _ENOUGH_STEPS and self.changes * _RARE <= self.steps and not self.touches_zero

    def mode_of(self, info: SeriesInfo) -> Mode:
        if info.mode.is_delta and self._keeps_rising:
            return Mode.TOTAL
        named_as_level = _LEVEL_NAME.search(info.name) or _LEVEL_UNIT.fullmatch(info.unit)
        if info.mode is Mode.TOTAL and (self._falls_often or (self._stays_level and named_as_level)):
            return Mode.LEVEL
        return info.mode

    def casts_doubt(self, info: SeriesInfo) -> bool:
        """Whether the mode that it claims is odd, but not impossible."""
        if info.mode.is_gauge:
            return self._keeps_rising and _TOTAL_UNIT.fullmatch(info.unit) is not None
        return self.mode_of(info) is info.mode is Mode.TOTAL and self._stays_level and not info.synchronous
