"""Adds rows up over packages, boxes, threads and hosts, to rank them. Nothing here needs NumPy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from uncore_plugin.analysis.summary.records import EVENTS, Keys, RegionRow, RegionTime, SeriesSummary


@dataclass(frozen=True, kw_only=True)
class Ranked:
    region: str | None
    keys: Keys
    calls: int
    exclusive: float | None
    low: float | None
    high: float | None
    part: float | None
    """Of the ranking's total. None where figures are means, and do not add up."""
    inclusive: float | None
    rate: float | None
    """`inclusive` over the time in which the row was active."""
    rate_while_active: float | None
    """That of the whole series in that time."""
    shared_fraction: float | None
    coverage: float | None
    short: bool
    read: float | None = None
    written: float | None = None
    library_function: str | None = None


@dataclass(frozen=True)
class Ranking:
    name: str
    title: str
    unit: str
    kind: str
    total: float
    rows: Sequence[Ranked]
    """The largest exclusive figure first."""
    series: Sequence[str] = ()
    """For reads plus writes, the two that it adds up."""
    hosts: int = 1
    limit: float | None = None
    """Of the rate, over all its packages."""
    counted: str = ""
    """What the series has counted: `node`, `command` or `threads`. Empty if the trace does not say."""
    bases: Sequence[str] = ()
    """What its rows rest on. Hosts may differ in that, and so may reads and writes."""


def _weighted(rows: Iterable[RegionRow], figure: str) -> float | None:
    pairs = [(value, row.active_s) for row in rows if (value := getattr(row, figure)) is not None]
    if len(dict(pairs)) == 1:
        return float(pairs[0][0])
    weight = sum(seconds for _, seconds in pairs)
    return float(sum(value * seconds for value, seconds in pairs) / weight) if weight else None


def sum_of_known(rows: Iterable[RegionRow | RegionTime | SeriesSummary], figure: str) -> float | None:
    values = [value for row in rows if (value := getattr(row, figure)) is not None]
    return sum(values) if values else None


def combine(rows: Sequence[RegionRow], calls: int, total: float, averaged: bool) -> Ranked:
    """Add up one region's rows. Sockets work side by side, so their rates add up; threads' own rates are averaged."""
    add = _weighted if averaged else sum_of_known
    are_threads = bool(rows[0].location) and rows[0].package is None
    exclusive, inclusive, rate = add(rows, "exclusive"), add(rows, "inclusive"), add(rows, "estimate_rate")
    if any(row.inclusive and row.estimate_rate is None and row.basis == EVENTS for row in rows):
        rate = None  # the rest would pass for the whole
    seconds = [row.inclusive / row.estimate_rate for row in rows if row.inclusive and row.estimate_rate]
    if are_threads and not averaged and inclusive and seconds:
        rate = inclusive / max(seconds)  # their counts in one call add up, over the time of the one that took longest
    return Ranked(
        region=rows[0].region,
        keys=rows[0].keys,
        calls=calls,
        exclusive=exclusive,
        low=add(rows, "estimate_low"),
        high=add(rows, "estimate_high"),
        part=exclusive / total if exclusive is not None and total and not averaged else None,
        inclusive=inclusive,
        rate=rate,
        rate_while_active=(_weighted if are_threads else add)(rows, "rate_while_active"),
        shared_fraction=_weighted(rows, "shared_fraction"),
        coverage=_weighted(rows, "coverage"),
        short=any(row.short for row in rows),
        library_function=max(rows, key=lambda row: row.exclusive or 0).library_function,
    )


def as_one_host(rows: Iterable[RegionRow], averaged: Container[str]) -> list[RegionRow]:
    """Return a row for each series and region, which ranks as its rows would. `averaged` are series' names."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.series, row.kind, row.region, row.basis].append(row)
    joined = []
    for found in alike.values():
        ranked = combine(found, 0, 0, found[0].series in averaged or found[0].kind == "gauge")
        same = (
            "exclusive",
            "inclusive",
            "rate_while_active",
            "shared_fraction",
            "coverage",
            "short",
            "library_function",
        )
        figures = {name: getattr(ranked, name) for name in same}
        figures |= {"estimate_low": ranked.low, "estimate_high": ranked.high, "estimate_rate": ranked.rate}
        joined.append(replace(found[0], host="", active_s=sum(row.active_s for row in found), **figures))
    return joined


def rank(
    name: str,
    scope: str,
    rows: Sequence[RegionRow],
    averaged: bool = False,
    calls: Mapping[str | None, int] | None = None,
) -> Ranking:
    """Without `calls`, the rows are those of one place, and have their own."""
    by_region: dict[str | None, list[RegionRow]] = defaultdict(list)
    for row in rows:
        by_region[row.region].append(row)
    total = sum(row.exclusive or 0 for row in rows)
    averaged = averaged or rows[0].kind == "gauge"
    ranked = [
        combine(found, found[0].calls if calls is None else calls.get(region, 0), total, averaged)
        for region, found in by_region.items()
    ]
    ranked = [row for row in ranked if row.region is not None or row.exclusive]
    ranked.sort(key=lambda row: (-(row.exclusive or 0), -(row.inclusive or 0)))
    title = f"{name}, {scope}" if scope else name
    bases = sorted({row.basis for row in rows if row.exclusive})
    return Ranking(name=name, title=title, unit=rows[0].unit, kind=rows[0].kind, total=total, rows=ranked, bases=bases)


def both_directions(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Pair the series of reads with those of writes, under the name of their sum."""
    known = list(names)
    pairs = [(name, name.replace("_read_", "_write_")) for name in known if "_read_" in name]
    return {
        f"{reads.partition('_read_')[0]} reads plus writes": (reads, writes)
        for reads, writes in pairs
        if writes in known
    }


def rank_regions(
    rows: Iterable[RegionRow],
    times: Iterable[RegionTime],
    series: Iterable[SeriesSummary],
    hosts: Mapping[str, int] | None = None,
    *,
    only_sums: bool = False,
) -> list[Ranking]:
    """Return a ranking for each series name, over all the places that can be added up. Reads plus writes come first.

    `hosts` says how many each name's rows stand for, if that is not just one. `only_sums` leaves out the
    reads and the writes themselves.
    """
    by_name: dict[tuple[str, str], list[RegionRow]] = defaultdict(list)
    for row in rows:
        if row.addable:
            by_name[row.series, row.kind].append(row)
    averaged = {each.name for each in series if each.averaged}
    calls: dict[str | None, int] = defaultdict(int)
    for each in times:
        calls[each.region] += each.calls

    def ranking(name: str, found: Sequence[RegionRow]) -> Ranking:
        count, is_mean = hosts[found[0].series] if hosts else 1, name in averaged
        return replace(rank(name, _scope(found, is_mean, count), found, is_mean, calls), hosts=count)

    pairs = {
        name: pair
        for name, pair in both_directions(name for name, kind in by_name if kind == "counter").items()
        if len({by_name[each, "counter"][0].unit for each in pair}) == 1
    }
    left_out = {(each, "counter") for pair in pairs.values() for each in pair} if only_sums else ()
    single = {key: ranking(key[0], found) for key, found in by_name.items() if key not in left_out}
    both = []
    for name, pair in pairs.items():
        whole = replace(ranking(name, [row for each in pair for row in by_name[each, "counter"]]), series=pair)
        both.append(whole if only_sums else _with_directions(whole, *(single[each, "counter"] for each in pair)))
    return [*both, *single.values()]


def _with_directions(ranking: Ranking, reads: Ranking, writes: Ranking) -> Ranking:
    read, written = ({row.region: row.exclusive for row in each.rows} for each in (reads, writes))
    rows = [replace(row, read=read.get(row.region, 0), written=written.get(row.region, 0)) for row in ranking.rows]
    return replace(ranking, rows=rows)


def _scope(rows: Sequence[RegionRow], averaged: bool, hosts: int) -> str:
    verb = "averaged" if averaged or rows[0].kind == "gauge" else "summed"
    if rows[0].location and rows[0].package is not None:
        return f"as {rows[0].location} read it" if hosts == 1 else "as one thread a host read it"
    counts = {
        "hosts": hosts,
        "packages": len({(row.host, row.package) for row in rows if row.package is not None}),
        "boxes": len({(row.host, row.package, row.box) for row in rows if row.box}),
        "threads": len({(row.host, row.location) for row in rows if row.location}),
    }
    return next((f"{verb} over {count} {what}" for what, count in counts.items() if count > 1), "")


def total_times(times: Iterable[RegionTime]) -> list[RegionTime]:
    """Sum the times over hosts. The largest exclusive time comes first, or for ranks and threads the busiest."""
    by_region: dict[str, list[RegionTime]] = defaultdict(list)
    for each in times:
        by_region[each.region].append(each)
    totals = [
        RegionTime(
            region,
            "",
            sum(each.calls for each in found),
            sum(each.exclusive_s for each in found),
            sum(each.inclusive_s for each in found),
            max(each.active_s for each in found),
            found[0].keys,
            max(found, key=lambda each: each.exclusive_s).library_function,
            *(sum_of_known(found, figure) for figure in ("busy_s", "waiting_s", "off_cpu_s")),
        )
        for region, found in by_region.items()
    ]
    return sorted(totals, key=lambda each: -(each.exclusive_s if each.busy_s is None else each.busy_s))
