"""A breakdown as tables of text, for the terminal and the HTML report. Nothing here needs NumPy."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncore_plugin._units import count, count_range, is_nothing, percent, quantity, rate_unit
from uncore_plugin.analysis.series.limits import memory_ranking
from uncore_plugin.analysis.summary.query import OBJECT, Query
from uncore_plugin.analysis.summary.ranking import Ranked, Ranking, total_times
from uncore_plugin.analysis.summary.records import ACCESSES, EVENTS, OFF_CPU, TIME, RegionTime
from uncore_plugin.analysis.summary.summary import Breakdown, Summary, is_unexplained
from uncore_plugin.machine.limits import THREAD_READS, THREAD_WRITES
from uncore_plugin.report.tables import LIBRARY_HEADER, MOST_PLACES, Table, more_rows
from uncore_plugin.trace.read.series_info import place_label

_MOST_RANKINGS, _MOST_SPREADS = 6, 5
_START_UP = {
    "_start",
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "start_thread",
    "clone3",
}
"""Every stack begins with some of these, so their inclusive figures say nothing."""
_WHOLE = 0.995
"""A row with less coverage says so."""
_BASES = {
    (EVENTS,): "divided by the threads' own events",
    (TIME,): "fitted to the threads' time",
    (EVENTS, TIME): "divided partly by the threads' own events, and partly by their time",
    (ACCESSES,): "each function's bytes, divided by its sampled accesses",
}
UNEXPLAINED = "(no thread's events)"
_TOTALS = {"node": "node total", "command": "total of the command", "threads": "total of the threads", "": "total"}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def table_title(breakdown: Breakdown, query: Query, what: str) -> str:
    return f"{breakdown.plural} by {what}" + f" ({query.selection})" * bool(query.selection)


def _chosen(rows: Sequence[Ranked], top: int, breakdown: Breakdown) -> list[tuple[str, Ranked]]:
    """The first rows with their labels. Call paths come with their callers, as a tree."""
    if not breakdown.paths:
        return [(breakdown.unnamed if row.region is None else row.region, row) for row in rows[:top]]
    by_name = {path.region: path for path in breakdown.paths}
    shown: set[str | None] = set()
    for name in (row.region for row in rows[:top]):
        while name not in shown:
            shown.add(name)
            name = by_name[name].parent if name is not None and by_name[name].parent is not None else name
    kept, children = [row for row in rows if row.region in shown], defaultdict[str | None, list[Ranked]](list)
    known = {row.region for row in kept}
    for row in sorted(kept, key=lambda row: row.inclusive or 0):
        parent = None if row.region is None else by_name[row.region].parent
        children[parent if parent in known else None].append(row)
    chosen, waiting = [], [(0, row) for row in children[None]]
    while waiting:
        depth, row = waiting.pop()
        chosen.append((breakdown.unnamed if row.region is None else "  " * depth + by_name[row.region].name, row))
        waiting += [(depth + 1, child) for child in children[row.region]] if row.region is not None else []
    return chosen


def bounds_text(row: Ranked, unit: str) -> str:
    if row.low is None or row.high is None or row.coverage == 0 or not (row.high or row.calls):
        return ""
    return "exact" if row.low == row.high else count_range(row.low, row.high, unit)


def total_text(ranking: Ranking, query: Query) -> str:
    whose = _TOTALS[ranking.counted] if ranking.hosts == 1 else f"{_TOTALS[ranking.counted]} on {ranking.hosts:,} nodes"
    whose = f"total of {ranking.hosts:,} nodes" if ranking.hosts > 1 and ranking.counted in ("node", "") else whose
    return f"{'total of the selection' if query.selection else whose} {count(ranking.total, ranking.unit)}"


def estimate_footnote(ranking: Ranking, shown: int, query: Query) -> str:
    basis = _BASES.get(tuple(ranking.bases), "")
    return "; ".join(filter(None, [more_rows(len(ranking.rows), shown), total_text(ranking, query), basis]))


def _estimate_table(ranking: Ranking, top: int, breakdown: Breakdown, query: Query) -> Table:
    rows, keys, unit = [], [], ranking.unit
    chosen = _chosen(ranking.rows, top, breakdown)
    for label, row in chosen:
        label = UNEXPLAINED if row.region is None and is_unexplained(ranking, breakdown) else label
        figures = (row.exclusive, row.part, row.read, row.written, row.inclusive, row.rate)
        seen = row.coverage != 0 or row.inclusive
        amount, part, read, written, inclusive, rate = (_finite(value) if seen else None for value in figures)
        part, rate = shown_as(amount, unit, part), shown_as(inclusive, unit, rate)
        of_limit = rate / ranking.limit if rate is not None and ranking.limit else None
        rows.append(
            (
                label,
                f"{row.calls:,}" if row.calls else "",
                count(amount, unit, "-"),
                bounds_text(row, unit),
                "" if part is None else percent(part),
                count(read, unit, ""),
                count(written, unit, ""),
                count(inclusive, unit, "-"),
                quantity(rate, rate_unit(unit), "-"),
                "" if of_limit is None else percent(of_limit),
                "" if row.coverage is None or row.coverage > _WHOLE else f"{percent(row.coverage)} sampled",
                row.library_function or "",
            )
        )
        width = None if row.low is None or row.high is None else row.high - row.low
        keys.append(
            (
                row.region,
                row.calls,
                amount,
                width,
                part,
                read,
                written,
                inclusive,
                rate,
                of_limit,
                row.coverage,
                row.library_function,
            )
        )
    named = ("calls", "estimate", "bounds", "of total", "read", "written", "inclusive", "inclusive rate", "of limit")
    headers = (breakdown.heading, *(f">{name}" for name in named), "", LIBRARY_HEADER)
    footnote = estimate_footnote(ranking, len(chosen), query)
    return Table(table_title(breakdown, query, ranking.title), headers, rows, footnote, keys)


def shown_as(amount: float | None, unit: str, derived: float | None) -> float | None:
    """A share or a rate is 0 where the amount that it comes from is shown as 0."""
    return 0.0 if derived and amount is not None and is_nothing(amount, unit) else derived


def _equal_split_table(ranking: Ranking, top: int, breakdown: Breakdown, query: Query) -> Table:
    rows, keys = [], []
    for label, row in _chosen(ranking.rows, top, breakdown):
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
    named = ("calls", "exclusive", "of total", "inclusive", "while active", "shared", "coverage")
    headers = (breakdown.heading, *(f">{name}" for name in named), "")
    return Table(
        table_title(breakdown, query, ranking.title), headers, rows, more_rows(len(ranking.rows), len(rows)), keys
    )


def region_table(ranking: Ranking, top: int, breakdown: Breakdown, query: Query) -> Table:
    """A gauge has no estimate, and a clock's would say nothing: they get the equal split's means."""
    is_estimate = query.fitted and ranking.kind == "counter" and any(row.part is not None for row in ranking.rows)
    return (_estimate_table if is_estimate else _equal_split_table)(ranking, top, breakdown, query)


def ordered_times(breakdown: Breakdown, query: Query) -> list[RegionTime]:
    times = total_times(breakdown.times)
    return sorted(times, key=lambda each: -each.inclusive_s) if query.sort == "inclusive" else times


def time_table(breakdown: Breakdown, top: int, query: Query) -> Table:
    times = ordered_times(breakdown, query)
    total = sum(each.exclusive_s for each in times) or 1
    keys = [
        (
            e.region,
            e.calls,
            e.exclusive_s,
            e.exclusive_s / total,
            None if e.busy_s is not None else e.inclusive_s,
            e.busy_s,
            e.waiting_s,
            e.off_cpu_s,
            e.library_function,
        )
        for e in times[:top]
    ]
    rows = [
        (
            region,
            f"{calls:,}" if calls else "",
            quantity(exclusive, "s"),
            percent(share),
            *(quantity(each, "s", "") for each in (inclusive, busy, waiting, off_cpu)),
            library or "",
        )
        for region, calls, exclusive, share, inclusive, busy, waiting, off_cpu, library in keys
    ]
    named = ("calls", "exclusive", "of total", "inclusive", "busy", "waiting", OFF_CPU)
    headers = (breakdown.heading, *(f">{name}" for name in named), LIBRARY_HEADER)
    clock = "" if any(OFF_CPU in each.keys.values() for each in times) else f"{breakdown.clock} "
    title = table_title(breakdown, query, f"{clock}time, summed over threads")
    return Table(title, headers, rows, more_rows(len(times), top), keys)


def rank_table(breakdown: Breakdown, series: str, unit: str, top: int) -> Table:
    """The exclusive figures of one series, or of the time. Empty unless there are several ranks."""
    spreads = sorted((each for each in breakdown.spreads if each.series == series), key=lambda each: -each.mean)
    keys = [(e.region, e.least, e.least_rank, e.mean, e.most, e.most_rank) for e in spreads[:top]]
    rows = [
        (region, count(least, unit), who, count(mean, unit), count(most, unit), whose)
        for region, least, who, mean, most, whose in keys
    ]
    what = f"{breakdown.clock} time" if series == TIME else f"estimated {series}"
    headers = (breakdown.heading, ">least", "on", ">mean", ">most", "on")
    return Table(f"The {what} of one rank, over {len(breakdown.ranks):,} ranks", headers, rows, "", keys)


def region_metric_table(summary: Summary, top: int) -> Table:
    """For one host with a few packages or threads. The JSON has the rest."""
    main = summary.main
    places = list(dict.fromkeys((each.host, each.package, each.location) for each in main.metrics))
    if len({host for host, _, _ in places}) != 1 or len(places) > MOST_PLACES:
        return Table("", (), ())
    values = {(m.region, m.name, m.package, m.location): quantity(m.value, m.unit, "-") for m in main.metrics}
    regions = [each.region for each in ordered_times(main, summary.query)[:top]]
    rows = [
        (name, region, *(values.get((region, name, package, location), "") for _, package, location in places))
        for name in dict.fromkeys(each.name for each in main.metrics)
        for region in regions
    ]
    headers = [f">{place_label(package, '', location) or 'host'}" for _, package, location in places]
    title = f"Derived metrics by {main.heading}, inclusive"
    return Table(title, ("metric", main.heading, *headers), [row for row in rows if any(row[2:])])


def _without_start_up(breakdown: Breakdown) -> Breakdown:
    def is_idle(each: RegionTime) -> bool:
        return each.keys.get("function") in _START_UP and not each.exclusive_s

    idle = {each.region for each in total_times(breakdown.times) if is_idle(each)}
    idle -= {row.region for ranking in breakdown.rankings for row in ranking.rows if row.exclusive}
    return replace(
        breakdown,
        rankings=[
            replace(each, rows=[row for row in each.rows if row.region not in idle]) for each in breakdown.rankings
        ],
        times=[each for each in breakdown.times if each.region not in idle],
    )


def shown_rankings(breakdown: Breakdown, query: Query) -> list[Ranking]:
    rankings = [each for each in breakdown.rankings if each.total]
    # The estimates of reads and of writes are columns of the table of their sum.
    covered = {name for each in rankings for name in each.series} if query.fitted else set()
    rankings = [each for each in rankings if each.name not in covered and (query.fitted or not each.series)]
    if memory_ranking(rankings):  # the cores' own counts went into its figures, and would say much the same again
        rankings = [each for each in rankings if not {each.name, *each.series} & {THREAD_READS, THREAD_WRITES}]
    return rankings


def breakdown_tables(breakdown: Breakdown, query: Query, top: int) -> Iterator[Table]:
    """report/objects.py has those of data objects."""
    if OBJECT in breakdown.by:
        return
    breakdown = _without_start_up(breakdown)
    rankings = shown_rankings(breakdown, query)
    counters, gauges = ([each for each in rankings if each.kind == kind] for kind in ("counter", "gauge"))
    chosen = counters[:_MOST_RANKINGS] + gauges[:_MOST_RANKINGS]
    found = [region_table(ranking, top, breakdown, query) for ranking in chosen]
    if more := len(rankings) - len(chosen):
        hint = f"{more} more series: see --series, --html or --json"
        found[-1] = replace(found[-1], footnote="; ".join(filter(None, [found[-1].footnote, hint])))
    yield from found
    yield time_table(breakdown, top, query)
    for series, unit in [*((each.name, each.unit) for each in counters[:1]), (TIME, "s")]:
        yield rank_table(breakdown, series, unit, min(top, _MOST_SPREADS))
