"""Exclusive figures alone, summed over hosts, for flame graphs and lists of lines. They need no sweep over time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from uncore_plugin.analysis.fit.parallel import one_blas_thread
from uncore_plugin.analysis.hosts.host_results import HostResults
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.profile.estimates import Estimator
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.ranking import both_directions
from uncore_plugin.analysis.summary.records import TIME, CallPath


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    own: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    low: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    high: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """All go by row. The bounds are empty unless they were asked for."""


@dataclass(frozen=True)
class Measures:
    counters: Sequence[Measure]
    """Those that have moved something, reads plus writes first."""
    time: Measure
    paths: Sequence[CallPath]
    """Callers first."""
    notes: Sequence[str]


def _counters(results: Results, most: int) -> Mapping[str, tuple[str, Sequence[str]]]:
    """The first measures' units, and the names of the series that each adds up."""
    moving = (each for each in results.totals if each.kind == "counter" and each.total and not each.averaged)
    units = {each.name: each.unit for each in moving}
    pairs = {name: pair for name, pair in both_directions(units).items() if units[pair[0]] == units[pair[1]]}
    found = {**pairs, **{name: (name,) for name in units}}
    return {name: (units[parts[0]], parts) for name, parts in list(found.items())[:most]}


def measures_of(results: Results, by: str, most: int, with_bounds: bool = False) -> Measures:
    """Group by one dimension, with the filters and the method of the results' own query, for `most` counters."""
    query, wanted = results.settings.query, _counters(results, most)
    counters = {name: Measure(name, unit) for name, (unit, _) in wanted.items()}
    time, paths, notes = Measure(TIME, "s"), dict[str, CallPath](), list[str]()
    for host in results.hosts:
        if not host.design.rows.threads:
            continue
        grouping = host.grouping([by], query)
        _add(time.own, grouping, grouping.exclusive(grouping.seconds))
        paths |= {path.region: path for path in grouping.paths}
        notes += grouping.notes
        names = {part for _, parts in wanted.values() for part in parts}
        for series, figures in _figures(
            host, Estimator(host.profile, grouping, query.fitted), names, with_bounds
        ).items():
            for measure in (counters[name] for name, (_, parts) in wanted.items() if series in parts):
                for sums, values in zip((measure.own, measure.low, measure.high), figures, strict=False):
                    _add(sums, grouping, values)
    moved = [each for each in counters.values() if any(each.own.values())]
    return Measures(moved, time, list(paths.values()), list(dict.fromkeys(notes)))


def _figures(host: HostResults, estimator: Estimator, names: set[str], with_bounds: bool) -> dict[str, Floats]:
    """By series name: a line for the groups' amounts, and two for their bounds."""
    data, found = host.profile.data, dict[str, Floats]()
    with one_blas_thread():
        for index in sorted(data.addable):
            if (name := data.series[index].info.name) in names and host.profile.is_fitted(index):
                division = estimator.division(index)
                amounts = estimator.exclusive(division.amount, division.rest)
                figures = np.array(
                    [amounts, *((with_bounds and estimator.bounds(index, division, amounts, division.total)) or ())]
                )
                found[name] = found[name] + figures if name in found else figures
    return found


def _add(sums: dict[str, float], grouping: Grouping, values: Floats) -> None:
    for group in np.flatnonzero(values[:-1]).tolist():
        sums[grouping.names[group]] += float(values[group])
