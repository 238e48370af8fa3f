"""The tables of the default report, which fits on one screen. Nothing here needs NumPy."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from uncore_plugin._units import percent, quantity, rate_unit
from uncore_plugin.analysis.summary.query import ACTIVITY, OBJECT, OWN_FUNCTION, OWN_LINE
from uncore_plugin.analysis.summary.ranking import sum_of_known
from uncore_plugin.analysis.summary.records import COMPUTE, Metric, SeriesSummary
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report.objects import top_objects
from uncore_plugin.report.tables import Table, more_rows
from uncore_plugin.report.top_rows import TopRows
from uncore_plugin.report.work import work_table
from uncore_plugin.symbols.runtimes import is_entry_point

_ROWS, _MOST_TOTALS, _MOST_PACKAGES, _MOST_WORK, _MOST_OBJECTS = 12, 7, 4, 3, 4
"""The first are shared by the regions and the functions with their lines."""
_NEARLY_ALL = 0.97
"""Threads that compute for more of their time need no line about the rest."""
_LONGEST_EXAMPLE = 40


def _totals_table(summary: Summary) -> Table:
    """Each counter, derived metric and gauge as one row, with a column for each package if there are few."""
    by_name: dict[str, list[SeriesSummary]] = defaultdict(list)
    for index, each in enumerate(summary.series):
        if each.kind == "counter" and not each.averaged and index not in summary.unaddable:
            by_name[each.name].append(each)
    places = sorted(
        {(each.host, each.package) for found in by_name.values() for each in found if each.package is not None}
    )
    packages = (
        [package for _, package in places]
        if 1 < len(places) <= _MOST_PACKAGES and places[0][0] == places[-1][0]
        else []
    )

    rows = []
    for name, found in list(by_name.items())[:_MOST_TOTALS]:
        unit, shares = (
            found[0].unit,
            [sum_of_known((each for each in found if each.package == package), "total") for package in packages],
        )
        total = sum_of_known(found, "total")
        notes = ["incomplete"] * (total is not None and any(each.incomplete or each.total is None for each in found))
        notes += (
            [f"counted {percent(least)}"] if 0 < (least := min(each.counted_fraction for each in found)) < 1 else []
        )
        rate = quantity(sum_of_known(found, "mean_rate"), rate_unit(unit), "-")
        rows.append(
            (name, quantity(total, unit), rate, *(quantity(each, unit, "") for each in shares), ", ".join(notes))
        )
    hosts = len({each.host for each in summary.series})
    others = [
        *summary.metrics,
        *(
            Metric(e.name, e.host, e.package, e.unit, e.mean, e.box or e.location)
            for e in summary.series
            if e.kind == "gauge"
        ),
    ]
    by_place = {
        (each.name, each.package): quantity(each.value, each.unit, "undefined") for each in others if not each.location
    }
    for name in dict.fromkeys(name for name, _ in by_place) if hosts == 1 and (packages or len(places) < 2) else ():
        whole = "" if packages else by_place.get((name, places[0][1] if places else 0), "")
        rows.append(
            (name, "", by_place.get((name, None), whole), *(by_place.get((name, each), "") for each in packages), "")
        )
    rows = [row for row in rows if any(row[1:])][:_MOST_TOTALS]
    title = f"Totals of {quantity(summary.duration_s, 's')}" + f" on {hosts:,} nodes" * (hosts > 1)
    headers = ("series", ">total", ">mean", *(f">package {package}" for package in packages), "")
    notes = [more_rows(len({each.name for each in summary.series} | {each.name for each in others}), len(rows))]
    if (limit := max(summary.limits, key=lambda each: each.share or 0, default=None)) and limit.share is not None:
        bandwidth = quantity(limit.bandwidth, "B/s")
        notes.append(f"the busiest package averaged {percent(limit.share)} of the {limit.source} limit of {bandwidth}")
    return Table(title, headers, rows, "; ".join(filter(None, notes)))


def own_code_table(summary: Summary, room: int, top: int | None = None) -> Table:
    """Empty unless the summary has own functions."""
    breakdown = next((each for each in summary.breakdowns if each.by == (OWN_FUNCTION,)), None)
    if not breakdown:
        return Table("", (), ())
    table, whole = TopRows(breakdown, summary.query).table(room, top), sum(summary.activities.values())
    if summary.query.selection or not whole or summary.activities[COMPUTE] > _NEARLY_ALL * whole:
        return table
    shares = (
        f"{name} {percent(seconds / whole)}" for name, seconds in summary.activities.items() if seconds >= 0.01 * whole
    )
    return replace(table, notes=[f"the threads' time: {', '.join(shares)}"])


def overview_tables(summary: Summary, top: int | None) -> Iterator[Table]:
    room = _ROWS // len(summary.breakdowns)
    yield _totals_table(summary)
    for each in (each for each in summary.breakdowns if each.by != (OWN_FUNCTION,)):
        yield TopRows(each, summary.query).table(room, top)
    work = work_table(summary, top or _MOST_WORK)
    yield (
        work
        if top
        else replace(work, rows=work.rows[:_MOST_WORK], footnote=more_rows(len(work.rows), _MOST_WORK) or work.footnote)
    )
    yield own_code_table(summary, room, top)
    yield top_objects(summary, top or _MOST_OBJECTS)


def how_to_see_more(summary: Summary) -> str:
    """It names only what this trace can answer."""
    keys, flags, remark = [], ["--all" + " for the roofline" * bool(summary.roofline)], ""
    own = next((each for each in summary.breakdowns if each.by == (OWN_FUNCTION,)), None)
    if own:
        with_lines = {each.region for each in own.lines if each.line[-1].isdigit() and " at " in each.line}
        keys += [OWN_LINE] * bool(with_lines) + ["function", ACTIVITY]
        remark = ". Build with -g for lines" * (
            not with_lines and not any(each.line.endswith(".py") for each in own.lines)
        )
        names = (name for name in TopRows(own, summary.query).by_importance()[:3] if name and name[0] not in "([")
        if name := next(names, None):
            flag = "--annotate" if name in with_lines and not is_entry_point(name) else "--callers"
            flags.insert(0, f"{flag} {shlex.quote(name) if len(name) <= _LONGEST_EXAMPLE else 'NAME'}")
    keys += [OBJECT] * bool(summary.by_object)
    keys += ["path"] * (not own) + ["rank" if summary.main.ranks[1:] else "thread"]
    ways = [f"--by {'|'.join(keys)}", *flags]
    return f"More: report with {', '.join(ways[:-1])} or {ways[-1]}{remark}"
