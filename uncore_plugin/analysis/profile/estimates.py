"""Adds a profile's columns up by the groups of a grouping."""

from __future__ import annotations

from typing import NamedTuple

from uncore_plugin.analysis.fit.division import Division
from uncore_plugin.analysis.fit.event_fit import EventModel
from uncore_plugin.analysis.fit.host_fit import peak_rate
from uncore_plugin.analysis.fit.parallel import in_parallel
from uncore_plugin.analysis.profile.bounds import Bounds
from uncore_plugin.analysis.profile.event_bounds import bounds_of_part, event_margins
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.profile.profile import Profile
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.records import EVENTS, EXACT, TIME, WALL


class Both(NamedTuple):
    exclusive: Floats
    inclusive: Floats


class Estimates(NamedTuple):
    """One series. The arrays go by group."""

    amount: Both
    bounds: tuple[Floats, Floats] | None
    """Of the exclusive amounts. The equal split has none."""
    seconds: Both | None
    """The equal split's shares of the counted time."""
    rest_s: float | None
    is_exact: bool
    basis: str


class Estimator:
    def __init__(self, profile: Profile, grouping: Grouping, fitted: bool) -> None:
        self.profile, self.grouping, self.fitted = profile, grouping, fitted
        self._bounds = Bounds(profile.design, grouping)
        self._margins: dict[EventModel, tuple[Floats, Floats, Floats]] = {}

    def prepare(self) -> None:
        """Fit, and build what all series share, before several threads need it at once."""
        _ = self.grouping.timing
        weights = (
            {model.weights.tobytes(): model.weights for model in self.profile.models.values()} if self.fitted else {}
        )
        list(in_parallel(self._bounds.parts_of, weights.values()))

    def division(self, index: int) -> Division:
        if self.fitted and self.profile.is_fitted(index):
            return self.profile.fitted(index)
        return self.profile.equal_split(index, self.grouping.clock)

    def exclusive(self, by_row: Floats, rest: float) -> Floats:
        """What no row has goes to the group without a name. A filter leaves it out."""
        amounts = self.grouping.exclusive(by_row)
        amounts[-1] += rest * (self.grouping.selection.rows is None)
        return amounts

    def basis(self, division: Division) -> str:
        """A counter that was read at entries and exits says nothing of the functions between them."""
        divides_calls = self.grouping.divides_calls
        if division.is_exact and not divides_calls and (self.grouping.clock == WALL or division.events):
            return EXACT
        return EVENTS if division.events and (division.events.model.events.is_sampled or not divides_calls) else TIME

    def bounds(self, index: int, division: Division, amounts: Floats, total: float) -> tuple[Floats, Floats] | None:
        if division.seconds is not None:
            return None
        model, basis = division.model, self.basis(division)
        if basis == EVENTS and division.events and total > 0:
            whole = division.events.model
            if whole not in self._margins:
                self._margins[whole] = event_margins(whole, self.grouping)
            return bounds_of_part(self._margins[whole], amounts, total, total / whole.total)
        if basis == EXACT or not (model and model.uncertainty) or total <= 0:
            return amounts, amounts
        peak = peak_rate(self.profile.data.series[index])
        return self._bounds.around(amounts, total, model.weights, model.uncertainty, peak)

    def estimates(self, index: int, division: Division) -> Estimates:
        """This uses the division up."""
        # In the equal split, a thread's share does not count for the call that forked it.
        tree = self.grouping.calling if division.seconds is None else self.grouping.timing

        def both(by_row: Floats, rest: float) -> Both:
            exclusive, inclusive = self.exclusive(by_row, rest), tree.inclusive(by_row)
            inclusive[-1] = exclusive[-1]
            return Both(exclusive, inclusive)

        total = division.total
        amount = both(division.amount, division.rest)
        seconds = None if division.seconds is None else both(division.seconds, division.rest_s or 0.0)
        bounds = self.bounds(index, division, amount.exclusive, total)
        return Estimates(amount, bounds, seconds, division.rest_s, division.is_exact, self.basis(division))
