"""The tables of the default report, which fits on one screen. Nothing here needs NumPy."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncore_plugin._units import count, percent, quantity, rate_unit
from uncore_plugin.analysis.series.limits import leading_ranking
from uncore_plugin.analysis.summary.query import ACTIVITY, OWN_FUNCTION, OWN_LINE, Query
from uncore_plugin.analysis.summary.ranking import Ranked, Ranking, total_times
from uncore_plugin.analysis.summary.records import COMPUTE, TIME, Metric, OwnLine, SeriesSummary
from uncore_plugin.analysis.summary.summary import Breakdown, Summary, is_unexplained
from uncore_plugin.report.breakdown_tables import UNEXPLAINED, bounds_text, estimate_footnote, shown_as, table_title
from uncore_plugin.report.tables import LIBRARY_HEADER, Table, more_rows
from uncore_plugin.report.work import work_table
from uncore_plugin.symbols.runtimes import is_entry_point

_ROWS, _MOST_TOTALS, _MOST_PACKAGES, _MOST_WORK = 12, 7, 4, 3
"""The first are shared by the regions and the functions with their lines."""
_NOTABLE_ROW, _NOTABLE_LINE, _MOST_LINES = 0.005, 0.03, 3
"""Of the leading series or of the time."""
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

    def total(parts: Sequence[SeriesSummary], figure: str = "total") -> float | None:
        known = [value for each in parts if (value := getattr(each, figure)) is not None]
        return sum(known) if known else None

    rows = []
    for name, found in list(by_name.items())[:_MOST_TOTALS]:
        unit, shares = (
            found[0].unit,
            [total([each for each in found if each.package == package]) for package in packages],
        )
        notes = ["incomplete"] * (
            total(found) is not None and any(each.incomplete or each.total is None for each in found)
        )
        notes += (
            [f"counted {percent(least)}"] if 0 < (least := min(each.counted_fraction for each in found)) < 1 else []
        )
        rate = quantity(total(found, "mean_rate"), rate_unit(unit), "-")
        rows.append(
            (name, quantity(total(found), unit), rate, *(quantity(each, unit, "") for each in shares), ", ".join(notes))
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
    shares_of_limit = [each.share for each in summary.limits if each.share is not None]
    notes = [more_rows(len({each.name for each in summary.series} | {each.name for each in others}), len(rows))]
    notes += (
        [f"the busiest package averaged {percent(max(shares_of_limit))} of its memory's limit"]
        if shares_of_limit
        else []
    )
    return Table(title, headers, rows, "; ".join(filter(None, notes)))


class _TopRows:
    """The rows with the most of the leading series or of the time, each with its notable lines."""

    def __init__(self, breakdown: Breakdown, query: Query) -> None:
        self._breakdown, self._query = breakdown, query
        self.ranking: Ranking | None = leading_ranking(breakdown.rankings)
        self._amounts = {row.region: row for row in self.ranking.rows} if self.ranking else {}
        self._times = {each.region: each for each in total_times(breakdown.times)}
        self._all_s = sum(each.exclusive_s for each in self._times.values()) or 1
        self._lines: dict[str | None, dict[str, dict[str, OwnLine]]] = defaultdict(lambda: defaultdict(dict))
        for each in (each for each in breakdown.lines if not each.line.endswith(".py")):  # Python gives no lines
            self._lines[each.region][each.line][each.series] = each

    def _shares(self, name: str | None) -> tuple[float, float]:
        row, time = self._amounts.get(name), self._times.get(name or "")
        return (row and row.part) or 0.0, time.exclusive_s / self._all_s if time else 0.0

    def _line_shares(self, line: dict[str, OwnLine]) -> tuple[float, float]:
        ranking = self.ranking
        part = line[ranking.name].amount / ranking.total if ranking and ranking.name in line else 0.0
        return part, line[TIME].amount / self._all_s

    def by_importance(self) -> list[str | None]:
        return sorted(dict.fromkeys([*self._amounts, *self._times]), key=lambda name: -max(self._shares(name)))

    def table(self, room: int, top: int | None) -> Table:
        """With `top` rows and their lines, or else as many as there is room for."""
        names = self.by_importance()
        names = names[:top] if top else [name for name in names if max(self._shares(name)) >= _NOTABLE_ROW]
        lines = {name: self._notable_lines(name) for name in names}
        while not top and len(names) > 1 and len(names) + sum(len(lines[name]) for name in names) > room:
            names.pop()
        rows = []
        for name in sorted(names, key=self._shares, reverse=True):
            rows += [self._row(name), *map(self._line_row, lines[name])]
        breakdown, ranking = self._breakdown, self.ranking
        named = ("calls", "estimate", "bounds", "of total", "inclusive rate", "of limit", f"{breakdown.clock} time")
        headers = (breakdown.heading, *(f">{name}" for name in named), LIBRARY_HEADER)
        if not ranking:
            return Table(
                table_title(breakdown, self._query, f"{breakdown.clock} time"),
                headers,
                rows,
                more_rows(len(self._times), len(names)),
            )
        footnote = estimate_footnote(ranking, len(names), self._query)
        return Table(table_title(breakdown, self._query, ranking.title), headers, rows, footnote)

    def _notable_lines(self, name: str | None) -> list[dict[str, OwnLine]]:
        notable = [each for each in self._lines[name].values() if max(self._line_shares(each)) >= _NOTABLE_LINE]
        notable = sorted(notable, key=lambda each: -max(self._line_shares(each)))[:_MOST_LINES]
        return sorted(notable, key=self._line_shares, reverse=True)

    def _figures(self, row: Ranked | None) -> tuple[str, ...]:
        ranking = self.ranking
        if not ranking or not row or (row.coverage == 0 and not row.inclusive):
            return "-" * bool(ranking), "", "", "", ""
        unit, rate = ranking.unit, shown_as(row.inclusive, ranking.unit, row.rate)
        of_limit = percent(rate / ranking.limit) if rate is not None and ranking.limit else ""
        # A rate of bytes can be held against the machine's. Any other says little, and would take the names' room.
        shown_rate = quantity(rate, rate_unit(unit), "") if rate_unit(unit) in ("B/s", "W") else ""
        return (
            count(row.exclusive, unit, "-"),
            bounds_text(row, unit),
            percent(shown_as(row.exclusive, unit, row.part)),
            shown_rate,
            of_limit,
        )

    def _row(self, name: str | None) -> tuple[str, ...]:
        row, time = self._amounts.get(name), self._times.get(name or "")
        is_foreign = self.ranking and is_unexplained(self.ranking, self._breakdown)
        label = name if name is not None else UNEXPLAINED if is_foreign else self._breakdown.unnamed
        part, share = self._shares(name)
        library = row.library_function if row and part >= share / 2 else time.library_function if time else None
        calls, seconds = (
            f"{time.calls:,}" if time and time.calls else "",
            quantity(time.exclusive_s, "s") if time else "",
        )
        return label, calls, *self._figures(row), seconds, library or ""

    def _line_row(self, line: dict[str, OwnLine]) -> tuple[str, ...]:
        ranking, time, (part, share) = self.ranking, line[TIME], self._line_shares(line)
        own = line.get(ranking.name) if ranking else None
        amount, of_total = (count(own.amount, ranking.unit), percent(part)) if ranking and own else ("", "")
        library = (own if own and part >= share / 2 else time).library_function
        return (
            " " + time.line.removeprefix(time.region),
            "",
            amount,
            "",
            of_total,
            "",
            "",
            quantity(time.amount, "s"),
            library or "",
        )


def own_code_table(summary: Summary, room: int, top: int | None = None) -> Table:
    """Empty unless the summary has own functions."""
    breakdown = next((each for each in summary.breakdowns if each.by == (OWN_FUNCTION,)), None)
    if not breakdown:
        return Table("", (), ())
    table, whole = _TopRows(breakdown, summary.query).table(room, top), sum(summary.activities.values())
    if summary.query.selection or not whole or summary.activities[COMPUTE] > (1 - _NOTABLE_LINE) * whole:
        return table
    shares = (
        f"{name} {percent(seconds / whole)}" for name, seconds in summary.activities.items() if seconds >= 0.01 * whole
    )
    return replace(table, notes=[f"the threads' time: {', '.join(shares)}"])


def overview_tables(summary: Summary, top: int | None) -> Iterator[Table]:
    room = _ROWS // len(summary.breakdowns)
    yield _totals_table(summary)
    for each in (each for each in summary.breakdowns if each.by != (OWN_FUNCTION,)):
        yield _TopRows(each, summary.query).table(room, top)
    work = work_table(summary, top or _MOST_WORK)
    yield (
        work
        if top
        else replace(work, rows=work.rows[:_MOST_WORK], footnote=more_rows(len(work.rows), _MOST_WORK) or work.footnote)
    )
    yield own_code_table(summary, room, top)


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
        names = (name for name in _TopRows(own, summary.query).by_importance()[:3] if name and name[0] not in "([")
        if name := next(names, None):
            flag = "--annotate" if name in with_lines and not is_entry_point(name) else "--callers"
            flags.insert(0, f"{flag} {shlex.quote(name) if len(name) <= _LONGEST_EXAMPLE else 'NAME'}")
    keys += ["path"] * (not own) + ["rank" if summary.main.ranks[1:] else "thread"]
    ways = [f"--by {'|'.join(keys)}", *flags]
    return f"More: report with {', '.join(ways[:-1])} or {ways[-1]}{remark}"
