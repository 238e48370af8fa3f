"""A breakdown's few rows that matter most, as one table. Nothing here needs NumPy."""

from __future__ import annotations

from collections import defaultdict

from uncore_plugin._units import count, percent, quantity, rate_unit
from uncore_plugin.analysis.series.limits import leading_ranking
from uncore_plugin.analysis.summary.query import Query
from uncore_plugin.analysis.summary.ranking import Ranked, Ranking, total_times
from uncore_plugin.analysis.summary.records import TIME, OwnLine
from uncore_plugin.analysis.summary.summary import Breakdown, is_unexplained
from uncore_plugin.report.breakdown_tables import UNEXPLAINED, bounds_text, estimate_footnote, shown_as, table_title
from uncore_plugin.report.tables import LIBRARY_HEADER, Table, more_rows

_NOTABLE_ROW, _NOTABLE_LINE, _MOST_LINES = 0.005, 0.03, 3
"""Of the leading series or of the time."""


class TopRows:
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
