"""Derived metrics: which series feed each formula, and its value. Nothing here needs NumPy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from uncore_plugin._errors import UsageError
from uncore_plugin.analysis.summary import Metric, SeriesSummary
from uncore_plugin.events.metrics.formula import TIME, Formula, parse_formula
from uncore_plugin.events.model import Derived
from uncore_plugin.trace.read.series_info import SeriesInfo

Tally = tuple[float | None, float]
"""A series' increase, and the seconds in which it arose."""


@dataclass(frozen=True)
class Binding:
    """A formula at one place, with the series that add up to each variable, as indices into `infos`."""

    derived: Derived
    formula: Formula
    host: str
    package: int | None
    location: str
    inputs: Mapping[str, Sequence[int]]
    infos: Sequence[SeriesInfo]

    @property
    def series(self) -> list[int]:
        return [index for indices in self.inputs.values() for index in indices]

    def evaluate(self, tallies: Mapping[int, Tally]) -> float | None:
        """Freezing and gaps give series different times. Beside `time`, each enters with its own rate."""
        longest = max(tallies[index][1] for index in self.series)
        values = {TIME: longest}
        for variable, indices in self.inputs.items():
            total = 0.0
            for index in indices:
                amount, seconds = tallies[index]
                if amount is None or (seconds <= 0 and not self.infos[index].location):
                    return None
                stretch = TIME in self.formula.variables and not self.infos[index].location
                total += amount * (longest / seconds) if stretch else amount
            values[variable] = total / len(indices) if self.infos[indices[0]].averaged else total
        return self.formula.evaluate(values)


def addable(infos: Sequence[SeriesInfo], indices: Iterable[int], seconds: Sequence[float]) -> list[int]:
    """Those of one host's series of one name that can be added up without counting anything twice.

    Of several readings of the same hardware, the longest stands for all.
    """
    best: dict[tuple[object, ...], int] = {}
    for index in indices:
        info = infos[index]
        key = (info.package, info.box, "" if info.socket_wide else info.location)
        if key not in best or seconds[index] > seconds[best[key]]:
            best[key] = index
    shared = [index for (_, _, location), index in best.items() if not location]
    summed = [index for index in shared if infos[index].package is not None]
    chosen = summed or shared or list(best.values())
    return [index for index in chosen if not infos[index].box] or chosen


def bind(infos: Sequence[SeriesInfo], seconds: Sequence[float], warnings: list[str]) -> list[Binding]:
    """A formula holds wherever all its series were counted, or else for the whole host."""
    by_name: dict[tuple[str, str], list[int]] = defaultdict(list)
    wanted: dict[tuple[str, str], Derived] = {}
    for index, info in enumerate(infos):
        by_name[info.host, info.name].append(index)
        try:
            wanted.update({(info.host, derived.name): derived for derived in info.formulas})
        except (KeyError, TypeError, AttributeError):
            warnings.append(f"The formulas that are stored with {info.name} are damaged, and were left out.")
    bindings = []
    for (host, name), derived in wanted.items():
        try:
            formula = parse_formula(derived.formula)
        except UsageError as error:
            warnings.append(f"The metric {name} was left out: {error}")
            continue
        found = {variable: by_name.get((host, series), []) for variable, series in derived.inputs.items()}
        if not found or not all(found.values()):
            continue
        by_place: dict[tuple[int | None, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for variable, indices in found.items():
            for index in indices:
                by_place[infos[index].package, infos[index].location][variable].append(index)
        complete = {place: inputs for place, inputs in by_place.items() if len(inputs) == len(found)}
        for (package, location), inputs in (complete or {(None, ""): found}).items():
            terms = {variable: addable(infos, indices, seconds) for variable, indices in inputs.items()}
            bindings.append(Binding(derived, formula, host, package, location, terms, infos))
    return bindings


def metrics_of(bindings: Iterable[Binding], series: Sequence[SeriesSummary]) -> list[Metric]:
    tallies = {index: (each.total, each.counted_s) for index, each in enumerate(series)}
    return [
        Metric(
            binding.derived.name,
            binding.host,
            binding.package,
            binding.derived.unit,
            binding.evaluate(tallies),
            binding.location,
            binding.derived.formula,
            any(series[index].incomplete for index in binding.series),
        )
        for binding in bindings
    ]
