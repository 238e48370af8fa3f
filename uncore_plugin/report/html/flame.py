"""What assets/flame.js draws: the tree of sampled calls, and each function's hottest source lines."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from uncore_plugin._units import plain_unit, printable
from uncore_plugin.analysis.evidence.labels import LINE_SEPARATOR
from uncore_plugin.analysis.hosts.measures import Measure, measures_of
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.summary.ranking import both_directions
from uncore_plugin.analysis.summary.records import CPU, TIME
from uncore_plugin.analysis.summary.summary import Breakdown
from uncore_plugin.report.basis import basis_sentence, time_basis_sentence
from uncore_plugin.report.divisions import divided

_MOST_MEASURES = 6
_MOST_LINES = 10


def _line(measure: Measure, name: str) -> list[Any]:
    """Its name, its estimate, and its bounds if it has any."""
    bounds = (measure.low.get(name, 0.0), measure.high[name]) if name in measure.high else ()
    return [
        printable(name.rpartition(LINE_SEPARATOR)[2]),
        *(float(f"{each:.5g}") for each in (measure.own[name], *bounds)),
    ]


def _about(results: Results, measure: Measure) -> dict[str, Any]:
    """What the measure's figures rest on, and the part of it that no call path has."""
    query = results.settings.query
    if measure.name == TIME:
        period_s = max(host.design.rows.period_s for host in results.hosts)
        return {"rest": 0, "basis": time_basis_sentence(Breakdown(clock=CPU, period_s=period_s))}
    names = both_directions(each.name for each in results.totals).get(measure.name, [measure.name])
    rest, bases = 0.0, set[str]()
    for host in results.hosts:
        grouping = host.grouping(["path"], query)
        found = divided(host, grouping, names, query.fitted)
        rest += grouping.exclusive(found.by_row)[-1] + found.rest * (grouping.selection.rows is None)
        bases |= found.bases
    return {"rest": float(f"{rest:.5g}"), "basis": basis_sentence(bases, query.fitted)}


def flame_data(results: Results) -> dict[str, Any] | None:
    """None for a trace without samples."""
    if not results.data.stacks:
        return None
    by_path = measures_of(results, "path", _MOST_MEASURES)
    by_line = measures_of(results, "line", _MOST_MEASURES, with_bounds=True)
    paths, of_lines = by_path.paths, {measure.name: measure for measure in (*by_line.counters, by_line.time)}
    lines = defaultdict(list)
    for name in dict.fromkeys(name for measure in of_lines.values() for name in measure.own):
        lines[name.rpartition(LINE_SEPARATOR)[0]].append(name)
    numbers: dict[str | None, int] = {None: -1} | {path.region: number for number, path in enumerate(paths)}
    functions = dict.fromkeys(path.name for path in paths)

    def hottest(measure: Measure, function: str) -> list[list[Any]]:
        names = sorted((name for name in lines.get(function, ()) if measure.own.get(name)), key=measure.own.__getitem__)
        return [_line(measure, name) for name in names[: -_MOST_LINES - 1 : -1]]

    return {
        "notes": by_path.notes,
        "functions": list(map(printable, functions)),
        "names": list(map({name: number for number, name in enumerate(functions)}.get, (path.name for path in paths))),
        "parents": [numbers[path.parent] for path in paths],
        "measures": [
            {
                "name": printable(measure.name),
                "unit": plain_unit(measure.unit),
                "own": [float(f"{measure.own.get(path.region, 0):.5g}") for path in paths],
                "lines": [
                    hottest(of_lines[measure.name], each) if measure.name in of_lines else [] for each in functions
                ],
            }
            | _about(results, measure)
            for measure in (*by_path.counters, by_path.time)
        ],
    }
