"""A summary for a terminal. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console, Group
from rich.text import Text

from uncore_plugin._units import SIMULATED, printable
from uncore_plugin.analysis.summary.summary import KEY_SEPARATOR, Summary
from uncore_plugin.report import tables
from uncore_plugin.report.breakdown_tables import breakdown_tables, region_metric_table
from uncore_plugin.report.hotspots import address_tables, branch_tables
from uncore_plugin.report.roofline import roofline_table
from uncore_plugin.report.work import work_table

_MOST_HOSTS_IN_DETAIL = 4
_WIDEST_REGION = 60
_NAME_HEADERS = ("region", "function", "line", "path", "from", "to")


def _lay_out(table: tables.Table) -> Iterator[Text]:
    """No figure is ever cut or wrapped, whatever the terminal's width."""

    def cell(text: str, header: str) -> str:
        text = printable(text)
        if KEY_SEPARATOR in header and KEY_SEPARATOR in text:
            pairs = zip(text.split(KEY_SEPARATOR, 1), header.split(KEY_SEPARATOR), strict=True)
            return KEY_SEPARATOR.join(cell(*pair) for pair in pairs)
        if header not in _NAME_HEADERS or len(text.lstrip()) <= _WIDEST_REGION:
            return text
        if header in ("line", "path", "from", "to") and not text.startswith(" "):  # their ends tell them apart
            return "..." + text[3 - _WIDEST_REGION :]
        return text[: len(text) - len(text.lstrip()) + _WIDEST_REGION - 3] + "..."

    headers = [table.headers[column] for column in table.columns]
    columns = table.columns
    rows = [[header.lstrip(">") for header in headers]]
    rows += [[cell(row[column], table.headers[column]) for column in columns] for row in table.rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    yield Text()
    yield Text(printable(table.title), "bold")
    for number, row in enumerate(rows):
        cells = []
        for text, header, width in zip(row, headers, widths, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if header.startswith(">") else text + padding)
        yield Text(("  " + "  ".join(cells)).rstrip(), "" if number else "dim")
    if table.footnote:
        yield Text(f"  {table.footnote}", "dim")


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
    yield region_metric_table(summary, top)
    yield work_table(summary, top)
    yield roofline_table(summary)
    yield from address_tables(summary, top)
    yield from branch_tables(summary, top)


def _lines_of(found: Iterable[tables.Table], warnings: Sequence[str]) -> list[Text]:
    lines = [line for table in found if table.rows for line in _lay_out(table)]
    if warnings:
        lines += [Text(), *(Text.assemble(("Warning: ", "yellow"), printable(each)) for each in warnings)]
    return lines


def render(summary: Summary, title: str = "", top: int = 10) -> Group:
    """What rich prints, or shows live."""
    lines = [Text(printable(title), "bold")] if title else []
    if summary.run and (sentences := summary.run.sentences()):
        lines.append(Text(printable(sentences), "bold red" if summary.run.failure else ""))
    if summary.simulated:
        lines.append(Text(SIMULATED, "bold magenta"))
    if statement := (summary.time_axis or {}).get("statement"):
        lines.append(Text(printable(str(statement))))
    if summary.findings:
        lines += [
            Text(),
            *(Text.assemble(("Finding: ", "bold cyan"), printable(each.text)) for each in summary.findings),
        ]
    return Group(Text("\n").join([*lines, *_lines_of(_tables(summary, top), summary.warnings)]))


def render_tables(found: Iterable[tables.Table], warnings: Sequence[str] = ()) -> Group:
    return Group(Text("\n").join(_lines_of(found, warnings)[1:]))


def show(renderable: Group, stream: TextIO | None = None) -> None:
    """By default on standard output."""
    console = Console(file=stream, highlight=False)
    with console.capture() as capture:
        console.print(renderable, soft_wrap=True)
    console.file.write(capture.get().encode(console.encoding, "replace").decode(console.encoding))
    console.file.flush()


def as_text(renderable: Group) -> str:
    console = Console(color_system=None, highlight=False)
    with console.capture() as capture:
        console.print(renderable, soft_wrap=True)
    return capture.get()
