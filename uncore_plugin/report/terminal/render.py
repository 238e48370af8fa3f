"""A summary for a terminal. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from rich.cells import cell_len
from rich.console import Console, Group
from rich.text import Text

from uncore_plugin.analysis.summary import Summary
from uncore_plugin.report import tables
from uncore_plugin.report.ranking import rank_regions, total_times
from uncore_plugin.report.units import SIMULATED, printable

_MOST_HOSTS_IN_DETAIL = 4
_MOST_RANKINGS = 6
_WIDEST_REGION = 60


def _lay_out(table: tables.Table) -> Iterator[Text]:
    """No figure is ever cut or wrapped, whatever the terminal's width."""

    def cell(text: str, header: str) -> str:
        text = printable(text)
        return text[: _WIDEST_REGION - 3] + "..." if header == "region" and len(text) > _WIDEST_REGION else text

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
    yield from map(tables.node_table, summary.nodes)
    rankings = [ranking for ranking in rank_regions(summary) if ranking.kind == "counter" and ranking.total]
    by_series = [tables.ranking_table(ranking, top) for ranking in rankings[:_MOST_RANKINGS]]
    if (more := len(rankings) - _MOST_RANKINGS) > 0:
        by_series[-1] = replace(by_series[-1], footnote=f"{more} more series: see --series, --html or --json")
    for table in [*by_series, tables.time_table(total_times(summary.region_times), top)]:
        yield replace(table, title=f"Regions by {table.title}")
    yield tables.region_metric_table(summary, top)
    yield from tables.address_tables(summary, top)


def render(summary: Summary, title: str = "", top: int = 10) -> Group:
    """What rich prints, or shows live."""
    lines = [Text(printable(title), "bold")] if title else []
    if summary.simulated:
        lines.append(Text(SIMULATED, "bold magenta"))
    if statement := summary.extras.get("time_axis", {}).get("statement"):
        lines.append(Text(printable(str(statement))))
    for table in _tables(summary, top):
        if table.rows:
            lines += _lay_out(table)
    if summary.warnings:
        lines += [Text(), *(Text.assemble(("Warning: ", "yellow"), printable(each)) for each in summary.warnings)]
    return Group(Text("\n").join(lines))


def show(renderable: Group, *, stderr: bool = False) -> None:
    console = Console(stderr=stderr, highlight=False)
    with console.capture() as capture:
        console.print(renderable, soft_wrap=True)
    console.file.write(capture.get().encode(console.encoding, "replace").decode(console.encoding))
