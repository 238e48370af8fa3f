"""A summary as tables of text, for the terminal and the HTML report. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from uncore_plugin._units import percent, quantity, rate_unit
from uncore_plugin.analysis.summary.records import Metric, NodeComparison, SeriesSummary
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.trace.read.series_info import place_label

MOST_PLACES = 8
LIBRARY_HEADER = "mostly in"


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    """One that starts with `>` heads a column of numbers."""
    rows: Sequence[Sequence[str]]
    footnote: str = ""
    keys: Sequence[Sequence[str | float | None]] = ()
    """What each cell is sorted by, where the table can be sorted."""
    notes: Sequence[str] = ()
    """Further lines below the footnote."""

    @property
    def columns(self) -> list[int]:
        """Those that are not empty."""
        return [column for column in range(len(self.headers)) if any(row[column] for row in self.rows)]


def _note(series: SeriesSummary) -> str:
    notes = ["incomplete"] if series.incomplete else []
    if 0 < series.counted_fraction < 1:
        notes.append(f"counted {percent(series.counted_fraction)}")
    return ", ".join(notes)


def series_tables(summary: Summary) -> Iterator[Table]:
    several_hosts = len({each.host for each in summary.series}) > 1

    def place(row: SeriesSummary | Metric) -> str:
        label = place_label(row.package, getattr(row, "box", ""), row.location)
        return ", ".join(filter(None, [row.host * several_hosts, label]))

    def row(each: SeriesSummary, first: float | None, others: Sequence[float | None], unit: str) -> Sequence[str]:
        figures = quantity(first, each.unit), *(quantity(value, unit, "-") for value in others)
        return each.name, place(each), *figures, _note(each)

    counters = [
        row(each, each.total, (each.mean_rate, each.peak_rate), rate_unit(each.unit))
        for each in summary.series
        if each.kind == "counter"
    ]
    yield Table("Counters", ("series", "where", ">total", ">mean rate", ">peak rate", ""), counters)
    gauges = [row(e, e.mean, (e.minimum, e.maximum), e.unit) for e in summary.series if e.kind == "gauge"]
    yield Table("Gauges", ("series", "where", ">mean", ">minimum", ">maximum", ""), gauges)
    metrics = [
        (each.name, place(each), quantity(each.value, each.unit, "undefined"), "incomplete" * each.incomplete)
        for each in summary.metrics
    ]
    yield Table("Derived metrics", ("metric", "where", ">value", ""), metrics)


def limit_table(summary: Summary) -> Table:
    """The packages that are nearest to their limit, if there are many."""
    several_hosts = len({each.host for each in summary.limits}) > 1
    shown = {id(each) for each in sorted(summary.limits, key=lambda each: -(each.share or 0))[:MOST_PLACES]}
    rows = [
        (
            ", ".join(filter(None, [each.host * several_hosts, f"package {each.package}"])),
            quantity(each.mean_rate, "B/s"),
            percent(each.share),
            quantity(each.bandwidth, "B/s"),
            each.source,
        )
        for each in summary.limits
        if id(each) in shown
    ]
    headers = ("where", ">mean", ">of limit", ">limit", "")
    return Table("Memory bandwidth and its limit", headers, rows, more_rows(len(summary.limits), MOST_PLACES))


def node_table(nodes: NodeComparison) -> Table:
    totals = [host.total for host in nodes.hosts if host.total is not None]
    mean = sum(totals) / len(totals) if totals else 0

    def row(name: str, total: float | None, rate: float | None, remark: str) -> tuple[str, ...]:
        return name, quantity(total, nodes.unit), quantity(rate, rate_unit(nodes.unit), "-"), remark

    rows = [
        row(h.host, h.total, h.mean_rate, f"{h.total / mean - 1:+.1%}" if mean and h.total is not None else "")
        for h in nodes.hosts
    ]
    rows.append(row("mean" if nodes.averaged else "sum", nodes.total, nodes.mean_rate, "incomplete" * nodes.incomplete))
    imbalance = "" if nodes.imbalance is None else f"imbalance {nodes.imbalance:.1%} (the largest total over the mean)"
    return Table(f"Nodes: {nodes.name}", ("host", ">total", ">mean rate", ">from the mean"), rows, imbalance)


def more_rows(count: int, top: int) -> str:
    return f"and {count - top:,} more" if count > top else ""
