"""A summary as tables of text, for the terminal and the HTML report. Nothing here needs NumPy."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from uncore_plugin._units import percent, quantity, quantity_range, rate_unit
from uncore_plugin.analysis.summary.ranking import Ranked, Ranking, total_times
from uncore_plugin.analysis.summary.summary import CallPath, Metric, NodeComparison, RegionTime, SeriesSummary, Summary
from uncore_plugin.trace.read.series_info import place_label

NO_REGION = "(no region)"
_MOST_PLACES = 8


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    """One that starts with `>` heads a column of numbers."""
    rows: Sequence[Sequence[str]]
    footnote: str = ""
    keys: Sequence[Sequence[str | float | None]] = ()
    """What each cell is sorted by, where the table can be sorted."""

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
    shown = {id(each) for each in sorted(summary.limits, key=lambda each: -(each.share or 0))[:_MOST_PLACES]}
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
    return Table("Memory bandwidth and its limit", headers, rows, _rest(len(summary.limits), _MOST_PLACES))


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


def _rest(count: int, top: int) -> str:
    return f"and {count - top:,} more" if count > top else ""


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _chosen(rows: Sequence[Ranked], top: int, paths: Sequence[CallPath]) -> list[tuple[str, Ranked]]:
    """The first rows with their labels. Call paths come with their callers, as a tree."""
    if not paths:
        return [(NO_REGION if row.region is None else row.region, row) for row in rows[:top]]
    by_name = {path.region: path for path in paths}
    shown: set[str | None] = set()
    for name in (row.region for row in rows[:top]):
        while name not in shown:
            shown.add(name)
            name = by_name[name].parent if name is not None and by_name[name].parent is not None else name
    children: dict[str | None, list[Ranked]] = defaultdict(list)
    for row in sorted((row for row in rows if row.region in shown), key=lambda row: row.estimate_inclusive or 0):
        children[None if row.region is None else by_name[row.region].parent].append(row)
    chosen, waiting = [], [(0, row) for row in children[None]]
    while waiting:
        depth, row = waiting.pop()
        chosen.append((NO_REGION if row.region is None else "  " * depth + by_name[row.region].name, row))
        waiting += [(depth + 1, child) for child in children[row.region]] if row.region is not None else []
    return chosen


def _bounds(row: Ranked, unit: str) -> str:
    if row.low is None or row.high is None or row.coverage == 0 or not (row.high or row.calls):
        return ""
    return "exact" if row.low == row.high else quantity_range(row.low, row.high, unit)


def estimate_table(ranking: Ranking, top: int, by: str = "region", paths: Sequence[CallPath] = ()) -> Table:
    rows, keys, unit = [], [], ranking.unit
    chosen = _chosen(ranking.rows, top, paths)
    for label, row in chosen:
        figures = (row.estimate, row.estimate_part, row.read, row.written, row.estimate_inclusive, row.estimate_rate)
        seen = row.coverage != 0 or row.estimate_inclusive
        amount, part, read, written, inclusive, rate = (_finite(value) if seen else None for value in figures)
        of_limit = rate / ranking.limit if rate is not None and ranking.limit else None
        rows.append(
            (
                label,
                f"{row.calls:,}" if row.calls else "",
                quantity(amount, unit, "-"),
                _bounds(row, unit),
                "" if part is None else percent(part),
                quantity(read, unit, ""),
                quantity(written, unit, ""),
                quantity(inclusive, unit, "-"),
                quantity(rate, rate_unit(unit), "-"),
                "" if of_limit is None else percent(of_limit),
                "" if row.coverage is None or row.coverage > 0.995 else f"{percent(row.coverage)} sampled",
            )
        )
        width = None if row.low is None or row.high is None else row.high - row.low
        keys.append(
            (row.region, row.calls, amount, width, part, read, written, inclusive, rate, of_limit, row.coverage)
        )
    figures_named = ("calls", "estimate", "bounds", "of total", "read", "written", "inclusive", "rate", "of limit")
    headers = (by, *(f">{name}" for name in figures_named), "")
    whole = (
        f"{'node total' if ranking.hosts == 1 else f'total of {ranking.hosts:,} nodes'} {quantity(ranking.total, unit)}"
    )
    adds_up = any(row.estimate_part is not None for row in ranking.rows)
    footnote = "; ".join(filter(None, [_rest(len(ranking.rows), len(chosen)), whole * adds_up]))
    return Table(ranking.title, headers, rows, footnote, keys)


def region_table(ranking: Ranking, top: int, summary: Summary, by: str) -> Table:
    """A gauge has no estimate, and a clock's would say nothing: they get the equal split's means."""
    paths = summary.paths if by == "path" else ()
    if summary.fitted and ranking.kind == "counter" and any(row.part is not None for row in ranking.rows):
        return estimate_table(ranking, top, by, paths)
    return equal_split_table(ranking, top, by, paths)


def equal_split_table(ranking: Ranking, top: int, by: str, paths: Sequence[CallPath]) -> Table:
    rows, keys = [], []
    for label, row in _chosen(ranking.rows, top, paths):
        figures = (row.exclusive, row.part, row.inclusive, row.rate_while_active)
        exclusive, part, inclusive, rate = (None if row.coverage == 0 else _finite(value) for value in figures)
        rows.append(
            (
                label,
                f"{row.calls:,}" if row.calls else "",
                quantity(exclusive, ranking.unit, "-"),
                "" if part is None else percent(part),
                quantity(inclusive, ranking.unit, "-"),
                "" if ranking.kind == "gauge" else quantity(rate, rate_unit(ranking.unit), "-"),
                percent(row.shared_fraction),
                percent(row.coverage),
                "short" * row.short,
            )
        )
        keys.append(
            (row.region, row.calls, exclusive, part, inclusive, rate, row.shared_fraction, row.coverage, row.short)
        )
    headers = (by, ">calls", ">exclusive", ">of total", ">inclusive", ">while active", ">shared", ">coverage", "")
    return Table(ranking.title, headers, rows, _rest(len(ranking.rows), len(rows)), keys)


def time_table(times: Sequence[RegionTime], top: int, by: str) -> Table:
    total = sum(each.exclusive_s for each in times) or 1
    keys = [(e.region, e.calls, e.exclusive_s, e.exclusive_s / total, e.inclusive_s) for e in times[:top]]
    rows = [
        (region, f"{calls:,}" if calls else "", quantity(exclusive, "s"), percent(share), quantity(inclusive, "s"))
        for region, calls, exclusive, share, inclusive in keys
    ]
    headers = (by, ">calls", ">exclusive", ">of total", ">inclusive")
    return Table("time, summed over threads", headers, rows, _rest(len(times), top), keys)


def region_metric_table(summary: Summary, top: int) -> Table:
    """For one host with a few packages or threads. The JSON has the rest."""
    places = list(dict.fromkeys((each.host, each.package, each.location) for each in summary.region_metrics))
    if len({host for host, _, _ in places}) != 1 or len(places) > _MOST_PLACES:
        return Table("", (), ())
    values = {
        (m.region, m.name, m.package, m.location): quantity(m.estimate if summary.fitted else m.value, m.unit, "-")
        for m in summary.region_metrics
    }
    regions = [each.region for each in total_times(summary.region_times)[:top]]
    rows = [
        (name, region, *(values.get((region, name, package, location), "") for _, package, location in places))
        for name in dict.fromkeys(each.name for each in summary.region_metrics)
        for region in regions
    ]
    headers = [f">{place_label(package, '', location) or 'host'}" for _, package, location in places]
    return Table(
        f"Derived metrics by {summary.by}", ("metric", summary.by, *headers), [row for row in rows if any(row[2:])]
    )
