"""The page's listings of the program's source, with the figures of each line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.summary.query import OWN_FUNCTION, SOURCE
from uncore_plugin.report.html.markup import table_html, warnings_html
from uncore_plugin.report.subject import subject_tables
from uncore_plugin.report.tables import Table
from uncore_plugin.report.top_rows import TopRows

_MOST_FUNCTIONS, _MOST_LINES = 8, 2000
_NO_SOURCE = "--source found no function of yours with source lines. Record call stacks, and build with -g."


def _functions(results: Results) -> list[str]:
    """The user's functions that have lines, those that matter most first."""
    query = results.settings.query
    if query.subject is not None:
        return [query.subject]
    own_query = replace(query, by=()).for_people
    summary = results.summary if own_query == query else results.ask(own_query)
    own = next((each for each in summary.breakdowns if each.by == (OWN_FUNCTION,)), None)
    contexts = results.data.stacks.contexts.values() if results.data.stacks else ()
    if not own or not any(each.line for each in contexts):
        return []
    with_lines = {each.region for each in own.lines if each.line[-1].isdigit() and " at " in each.line}
    return [name for name in TopRows(own, query).by_importance() if name and name in with_lines]


def _line_first(table: Table) -> Table:
    """A listing's line numbers stay in view when it scrolls sideways."""
    if ">line" not in table.headers:
        return table
    at = table.headers.index(">line")
    headers, *rows = ([row[at], *row[:at], *row[at + 1 :]] for row in (table.headers, *table.rows))
    return replace(table, headers=headers, rows=rows)


def _listings(results: Results, warnings: list[str]) -> Iterator[Table]:
    functions, room = _functions(results), _MOST_LINES
    if len(functions) > _MOST_FUNCTIONS:
        warnings.append(f"The first {_MOST_FUNCTIONS} functions are listed. `report --annotate NAME` prints any other.")
    for name in functions[:_MOST_FUNCTIONS]:
        found, notes = subject_tables(results.ask(replace(results.settings.query, by=()).about(SOURCE, name)), room)
        warnings += notes
        for table in found:
            if len(table.rows) > room:
                warnings.append(f"{table.title} is too long for the page. `report --annotate` prints it.")
            else:
                room -= len(table.rows)
                yield _line_first(table)


def source_html(results: Results) -> str:
    warnings: list[str] = []
    listings = "".join(table_html(table, "source") for table in _listings(results, warnings))
    return warnings_html(list(dict.fromkeys(warnings)) or [_NO_SOURCE] * (not listings)) + listings
