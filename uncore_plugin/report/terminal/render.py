"""A summary for a terminal. Nothing here needs NumPy."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.text import Text

from uncore_plugin._units import SIMULATED, printable
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report import tables
from uncore_plugin.report.breakdown_tables import breakdown_tables, region_metric_table
from uncore_plugin.report.hotspots import address_tables, branch_tables
from uncore_plugin.report.objects import object_tables
from uncore_plugin.report.overview import how_to_see_more, overview_tables
from uncore_plugin.report.placement import placement_table
from uncore_plugin.report.roofline import roofline_table
from uncore_plugin.report.subject import subject_tables
from uncore_plugin.report.terminal.table_lines import TableLines
from uncore_plugin.report.work import work_table

_MOST_HOSTS_IN_DETAIL, _USUAL_ROWS, _WIDTH_OF_A_FILE = 4, 10, 200


def _tables(summary: Summary, top: int) -> Iterator[tables.Table]:
    if len({each.host for each in summary.series}) <= _MOST_HOSTS_IN_DETAIL or not summary.nodes:
        yield from tables.series_tables(summary)
    else:
        compared = {each.name for each in summary.nodes}
        others = [each for each in summary.series if each.kind == "counter" and each.name not in compared]
        yield from tables.series_tables(replace(summary, series=others, metrics=()))
    yield tables.limit_table(summary)
    yield from map(tables.node_table, summary.nodes)
    for each in summary.breakdowns:
        yield from breakdown_tables(each, summary.query, top)
    yield from object_tables(summary, top)
    yield placement_table(summary, top)
    yield region_metric_table(summary, top)
    yield work_table(summary, top)
    yield roofline_table(summary)
    yield from address_tables(summary, top)
    yield from branch_tables(summary, top)


def _body(found: Iterable[tables.Table], warnings: Sequence[str]) -> list[RenderableType]:
    parts: list[RenderableType] = [part for table in found if table.rows for part in (Text(), TableLines(table))]
    if warnings:
        parts += [Text(), *(Text.assemble(("Warning: ", "yellow"), printable(each)) for each in warnings)]
    return parts


def _head(summary: Summary, title: str) -> list[Text]:
    lines = [Text(printable(title), "bold")] if title else []
    if summary.run and (sentences := summary.run.sentences()):
        lines.append(Text(printable(sentences), "bold red" if summary.run.failure else ""))
    if summary.simulated:
        lines.append(Text(SIMULATED, "bold magenta"))
    if statement := (summary.time_axis or {}).get("statement"):
        lines.append(Text(printable(str(statement))))
    return lines


def _findings(summary: Summary) -> list[Text]:
    lines = [Text.assemble(("Finding: ", "bold cyan"), printable(each.text)) for each in summary.findings or ()]
    return [Text(), *lines] if lines else []


def render(summary: Summary, title: str = "", top: int = _USUAL_ROWS) -> Group:
    """All tables."""
    return Group(*_head(summary, title), *_findings(summary), *_body(_tables(summary, top), summary.warnings))


def render_report(summary: Summary, title: str, top: int | None = None, *, all_tables: bool = False) -> Group:
    """What `report` prints: one screen, unless the query or `all_tables` asks for more."""
    query = summary.query
    if query.subject is not None:
        listings, warnings = subject_tables(summary, top or _USUAL_ROWS)
        return Group(*_head(summary, title), *_body(listings, [*warnings, *summary.warnings]))
    is_asked = all_tables or query.by or not query.fitted or query.sort != "exclusive"
    only_gauges = {each.kind for each in summary.series} == {"gauge"}
    if is_asked or only_gauges or summary.addresses or not summary.main.times:
        return render(summary, title, top or _USUAL_ROWS)
    body = _body(overview_tables(summary, top), summary.warnings)
    return Group(
        *_head(summary, title), *_findings(summary), *body, Text(), Text(printable(how_to_see_more(summary)), "dim")
    )


def render_tables(found: Iterable[tables.Table], warnings: Sequence[str] = ()) -> Group:
    return Group(*_body(found, warnings)[1:])


def _captured(console: Console, renderable: Group) -> str:
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _WIDTH_OF_A_FILE
    with console.capture() as capture:
        console.print(renderable, soft_wrap=True)
    return capture.get()


def show(renderable: Group, stream: TextIO | None = None) -> None:
    """By default on standard output."""
    console = Console(file=stream, highlight=False)
    console.file.write(_captured(console, renderable).encode(console.encoding, "replace").decode(console.encoding))
    console.file.flush()


def as_text(renderable: Group) -> str:
    return _captured(Console(color_system=None, highlight=False), renderable)
