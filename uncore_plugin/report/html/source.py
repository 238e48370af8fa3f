"""The page's listings of the program's source, with the figures of each line."""

from __future__ import annotations

from dataclasses import replace

from uncore_plugin.analysis.evidence.labels import LINE_SEPARATOR
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.summary.query import OWN_FUNCTION, SOURCE
from uncore_plugin.report.html.markup import table_html, warnings_html
from uncore_plugin.report.subject import subject_tables
from uncore_plugin.report.tables import Table
from uncore_plugin.report.top_rows import TopRows

_MOST_FUNCTIONS, _MOST_LINES = 8, 2000
_NO_SOURCE = "--source found no sampled function of yours with source lines. Only code that was built with -g has them."


def _functions(results: Results) -> list[str]:
    """The user's functions that have lines, those that matter most first."""
    query = results.settings.query
    if query.subject is not None:
        return [query.subject]
    own_query = replace(query, by=()).for_people
    summary = results.summary if own_query == query else results.ask(own_query)
    own = next((each for each in summary.breakdowns if each.by == (OWN_FUNCTION,)), None)
    if not own:
        return []
    # The row of a wait or of a call of MPI has lines too, but no source of its own.
    trees = (host.design.rows.frames.own(query.own) for host in results.hosts if host.design.rows.sampled)
    own_lines = {line for tree in trees for line in tree.call_site.names if line[-1].isdigit()}
    with_lines = {each.region for each in own.lines if each.line in own_lines and LINE_SEPARATOR in each.line}
    return [name for name in TopRows(own, query).by_importance() if name and name in with_lines]


def _listing_html(table: Table) -> str:
    """The line's number and text go before its figures, and the lines that have any are shaded."""
    if ">line" not in table.headers:
        return table_html(table, "source")
    at = table.headers.index(">line")
    headers, *rows = ([*row[at:], *row[:at]] for row in (table.headers, *table.rows))
    return table_html(replace(table, headers=headers, rows=rows), "source", ["hot" * any(e[:at]) for e in table.rows])


def _listings(results: Results) -> tuple[list[Table], list[str]]:
    """Also give warnings."""
    functions, room, listings = _functions(results), _MOST_LINES, []
    cut = f"The first {_MOST_FUNCTIONS} functions are listed. `report --annotate NAME` prints any other."
    warnings = [cut] * (len(functions) > _MOST_FUNCTIONS) + [_NO_SOURCE] * (not functions)
    for name in functions[:_MOST_FUNCTIONS]:
        found, notes = subject_tables(results.ask(replace(results.settings.query, by=()).about(SOURCE, name)), room)
        warnings += notes
        for table in found:
            if len(table.rows) > room:
                warnings.append(f"{table.title} is too long for the page. `report --annotate` prints it.")
            else:
                room -= len(table.rows)
                listings.append(table)
    return listings, list(dict.fromkeys(warnings))


def source_html(results: Results) -> str:
    listings, warnings = _listings(results)
    return warnings_html(warnings) + "".join(map(_listing_html, listings))
