"""A summary as tables for a terminal. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, Group
from rich.text import Text

from uncore_plugin.analysis.summary import Metric, NodeComparison, SeriesSummary, Summary
from uncore_plugin.report.ranking import Ranking, rank_regions, total_times
from uncore_plugin.report.units import percent, printable, quantity, rate_unit
from uncore_plugin.trace.sources import place_label

SIMULATED = "SIMULATED: these numbers come from the simulator, not from hardware."
NO_REGION = "(no region)"
_MOST_HOSTS_IN_DETAIL = 4
_MOST_RANKINGS = 6
_WIDEST_REGION = 48


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    """One that starts with `>` heads a column of numbers."""
    rows: Sequence[Sequence[str]]
    footnote: str = ""


def _lay_out(table: Table) -> Iterator[Text]:
    """No cell is ever cut or wrapped, whatever the terminal's width, and empty columns are dropped."""
    rows = [[header.lstrip(">") for header in table.headers], *([printable(c) for c in row] for row in table.rows)]
    columns = [column for column in range(len(table.headers)) if any(row[column] for row in rows[1:])]
    widths = {column: max(cell_len(row[column]) for row in rows) for column in columns}
    yield Text()
    yield Text(printable(table.title), "bold")
    for number, row in enumerate(rows):
        cells = []
        for column in columns:
            padding = " " * (widths[column] - cell_len(row[column]))
            cells.append(padding + row[column] if table.headers[column].startswith(">") else row[column] + padding)
        yield Text(("  " + "  ".join(cells)).rstrip(), "" if number else "dim")
    if table.footnote:
        yield Text(f"  {table.footnote}", "dim")


def _place(row: SeriesSummary | Metric, hosts: int) -> str:
    place = place_label(row.package, getattr(row, "box", ""), row.location)
    return ", ".join(filter(None, [row.host if hosts > 1 else "", place]))


def _note(series: SeriesSummary) -> str:
    notes = ["incomplete"] if series.incomplete else []
    if 0 < series.counted_fraction < 1:
        notes.append(f"counted {percent(series.counted_fraction)}")
    return ", ".join(notes)


def series_tables(summary: Summary, hosts: int) -> Iterator[Table]:
    counters = [
        (
            each.name,
            _place(each, hosts),
            quantity(each.total, each.unit),
            quantity(each.mean_rate, rate_unit(each.unit), "-"),
            quantity(each.peak_rate, rate_unit(each.unit), "-"),
            _note(each),
        )
        for each in summary.series
        if each.kind == "counter"
    ]
    yield Table("Counters", ("series", "where", ">total", ">mean rate", ">peak rate", ""), counters)
    gauges = [
        (e.name, _place(e, hosts), *(quantity(v, e.unit) for v in (e.mean, e.minimum, e.maximum)), _note(e))
        for e in summary.series
        if e.kind == "gauge"
    ]
    yield Table("Gauges", ("series", "where", ">mean", ">minimum", ">maximum", ""), gauges)
    metrics = [
        (m.name, _place(m, hosts), quantity(m.value, m.unit, "undefined"), "incomplete" if m.incomplete else "")
        for m in summary.metrics
    ]
    yield Table("Derived metrics", ("metric", "where", ">value", ""), metrics)


def node_table(nodes: NodeComparison) -> Table:
    totals = [host.total for host in nodes.hosts if host.total is not None]
    mean = sum(totals) / len(totals) if totals else 0

    def row(name: str, total: float | None, rate: float | None, remark: str) -> tuple[str, ...]:
        return name, quantity(total, nodes.unit), quantity(rate, rate_unit(nodes.unit), "-"), remark

    rows = [
        row(h.host, h.total, h.mean_rate, f"{h.total / mean - 1:+.1%}" if mean and h.total is not None else "")
        for h in nodes.hosts
    ]
    label = "mean" if nodes.averaged else "sum"
    rows.append(row(label, nodes.total, nodes.mean_rate, "incomplete" if nodes.incomplete else ""))
    imbalance = "" if nodes.imbalance is None else f"imbalance {nodes.imbalance:.1%} (the largest total over the mean)"
    return Table(f"Nodes: {nodes.name}", ("host", ">total", ">mean rate", ">from the mean"), rows, imbalance)


def _region_name(region: str | None) -> str:
    if region is None:
        return NO_REGION
    return region if len(region) <= _WIDEST_REGION else region[: _WIDEST_REGION - 3] + "..."


def _ranking_table(ranking: Ranking, top: int) -> Table:
    def show(value: float | None, unit: str, coverage: float | None) -> str:
        return quantity(None if coverage == 0 else value, unit, "-")

    rows = [
        (
            _region_name(row.region),
            f"{row.calls:,}" if row.region is not None else "",
            show(row.exclusive, ranking.unit, row.coverage),
            percent(row.part if row.coverage != 0 else None),
            show(row.inclusive, ranking.unit, row.coverage),
            show(row.rate_while_active, rate_unit(ranking.unit), row.coverage),
            percent(row.shared_fraction),
            percent(row.coverage),
            "short" if row.short else "",
        )
        for row in ranking.rows[:top]
    ]
    headers = ("region", ">calls", ">exclusive", ">part", ">inclusive", ">while active", ">shared", ">coverage", "")
    more = len(ranking.rows) - top
    return Table(f"Regions by {ranking.title}", headers, rows, f"and {more:,} more: see --top" if more > 0 else "")


def _region_tables(summary: Summary, top: int) -> Iterator[Table]:
    rankings = [ranking for ranking in rank_regions(summary) if ranking.kind == "counter" and ranking.total]
    yield from (_ranking_table(ranking, top) for ranking in rankings[:_MOST_RANKINGS])
    times = total_times(summary.region_times)
    rows = [
        (_region_name(each.region), f"{each.calls:,}", quantity(each.exclusive_s, "s"), quantity(each.inclusive_s, "s"))
        for each in times[:top]
    ]
    more = len(rankings) - _MOST_RANKINGS
    footnote = f"Regions by {more} more series: choose with --series, or see --html or --json" if more > 0 else ""
    yield Table(
        "Regions by time, summed over threads", ("region", ">calls", ">exclusive", ">inclusive"), rows, footnote
    )
    yield from _region_metric_table(summary, [each.region for each in times[:top]])


def _region_metric_table(summary: Summary, regions: Sequence[str]) -> Iterator[Table]:
    places = list(dict.fromkeys((each.host, each.package, each.location) for each in summary.region_metrics))
    if len({host for host, _, _ in places}) != 1 or len(places) > 8:
        return
    values = {(m.region, m.name, m.package, m.location): quantity(m.value, m.unit, "-") for m in summary.region_metrics}
    names = dict.fromkeys(each.name for each in summary.region_metrics)
    rows = [
        (name, _region_name(region), *(values.get((region, name, *place[1:]), "") for place in places))
        for name in names
        for region in regions
    ]
    headers = [f">{place_label(package, '', location) or 'host'}" for _, package, location in places]
    yield Table("Derived metrics by region", ("metric", "region", *headers), [row for row in rows if any(row[2:])])


def address_tables(summary: Summary, top: int) -> Iterator[Table]:
    if not (profile := summary.extras.get("addresses")):
        return
    rows = [
        (f"{e['module']}+{e['offset']:#x}", f"{e['samples']:,}", f"{e['share']:.1%}") for e in profile["instructions"]
    ]
    title = f"Hottest instructions: {profile['samples']:,} samples of {profile['event']}, {profile['lost']:,} lost"
    footnote = f"90% of the samples lie on {profile['covering_90']:,} of them"
    yield Table(title, ("address", ">samples", ">share"), rows[:top], footnote)
    pages = [(f"{e['address']:#x}", str(e["pid"]), f"{e['samples']:,}", f"{e['share']:.1%}") for e in profile["pages"]]
    yield Table("Hottest data pages", ("page", ">process", ">samples", ">share"), pages[:top])


def tables(summary: Summary, top: int = 10) -> Iterator[Table]:
    hosts = len({each.host for each in summary.series})
    if hosts <= _MOST_HOSTS_IN_DETAIL or not summary.nodes:
        yield from series_tables(summary, hosts)
    yield from map(node_table, summary.nodes)
    yield from _region_tables(summary, top)
    yield from address_tables(summary, top)


def render(summary: Summary, title: str = "", top: int = 10) -> Group:
    """What rich prints, or shows live."""
    lines = [Text(printable(title), "bold")] if title else []
    if summary.simulated:
        lines.append(Text(SIMULATED, "bold magenta"))
    if statement := summary.extras.get("time_axis", {}).get("statement"):
        lines.append(Text(printable(str(statement))))
    for table in tables(summary, top):
        if table.rows:
            lines += _lay_out(table)
    if summary.warnings:
        lines += [Text(), *(Text.assemble(("Warning: ", "yellow"), printable(each)) for each in summary.warnings)]
    return Group(Text("\n").join(lines))


def show(renderable: Group, *, stderr: bool = False) -> None:
    console = Console(stderr=stderr, highlight=False)
    with console.capture() as capture:
        console.print(renderable, soft_wrap=True)
    encoding = console.encoding
    console.file.write(capture.get().encode(encoding, "replace").decode(encoding))
