"""What a method gives: one series, divided among the rows of the profile."""

from __future__ import annotations

from dataclasses import dataclass

from uncore_plugin.analysis.fit.host_events import EventShare
from uncore_plugin.analysis.fit.model import Model
from uncore_plugin.analysis.series.series_data import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Division:
    amount: Floats
    """By row: a counter's increase, or a gauge's integral."""
    rest: float
    """What no row has."""
    seconds: Floats | None = None
    """In the equal split, each row's share of the counted time, as it has its share of the amount."""
    rest_s: float | None = None
    """The time in which the rest arose, where that is not just the time in which no thread was busy."""
    model: Model | None = None
    """What the bounds come from."""
    events: EventShare | None = None
    """What the amounts come from, if the threads' own events divide the series."""
    is_exact: bool = False
    """The amounts of marked calls were read, and not estimated."""

    @property
    def total(self) -> float:
        return float(self.amount.sum()) + self.rest
