"""Derived metrics: which series feed each formula, and its value. Nothing here needs NumPy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uncore_plugin._errors import UsageError
from uncore_plugin.analysis.series.totals import Sums, Tally, add_up
from uncore_plugin.analysis.summary.records import Metric
from uncore_plugin.events.metrics.formula import TIME, Formula, parse_formula
from uncore_plugin.events.model import Derived
from uncore_plugin.trace.read.series_info import SeriesInfo


class Term(NamedTuple):
    """The series that add up to one variable."""

    tallies: Sequence[Tally]
    averaged: bool
    of_threads: bool
    """Threads count for times of their own, which say nothing about their rates together."""


def evaluate(formula: Formula, terms: Mapping[str, Term]) -> float | None:
    """Freezing and gaps give series different times. Beside `time`, each enters with its own rate."""
    longest = max(tally.seconds for term in terms.values() for tally in term.tallies)

    def value_of(tally: Tally, of_threads: bool) -> float | None:
        if tally.amount is None or of_threads or TIME not in formula.variables:
            return None if tally.amount is None else tally.amount + tally.stray
        return tally.amount * (longest / tally.seconds) if tally.seconds > 0 else None

    sums = {
        variable: add_up([value_of(tally, term.of_threads) for tally in term.tallies], term.averaged)
        for variable, term in terms.items()
    }
    return formula.evaluate({TIME: longest} | {name: value for name, value in sums.items() if value is not None})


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
        """None also if a series that is shared by threads counted for no time."""
        if any(tallies[index].seconds <= 0 and not self.infos[index].location for index in self.series):
            return None
        terms = {}
        for variable, indices in self.inputs.items():
            info = self.infos[indices[0]]
            terms[variable] = Term([tallies[index] for index in indices], info.averaged, bool(info.location))
        return evaluate(self.formula, terms)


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


def bind(infos: Sequence[SeriesInfo], seconds: Sequence[float]) -> tuple[list[Binding], list[str]]:
    """A formula holds wherever all its series were counted, or else for the whole host. Also gives warnings."""
    warnings = []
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
    return bindings, warnings


def metrics_of(bindings: Iterable[Binding], sums: Sequence[Sums]) -> list[Metric]:
    tallies = dict(enumerate(each.tally for each in sums))
    return [
        Metric(
            name=binding.derived.name,
            host=binding.host,
            package=binding.package,
            unit=binding.derived.unit,
            value=binding.evaluate(tallies),
            location=binding.location,
            formula=binding.derived.formula,
            incomplete=any(sums[index].incomplete for index in binding.series),
        )
        for binding in bindings
    ]
