"""Adds region rows up over packages, boxes, threads and hosts, to rank regions. Nothing here needs NumPy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from uncore_plugin.analysis.summary.summary import RegionRow, RegionTime, SeriesSummary


@dataclass(frozen=True, kw_only=True)
class Ranked:
    region: str | None
    calls: int
    exclusive: float | None
    part: float | None
    inclusive: float | None
    rate_while_active: float | None
    shared_fraction: float | None
    coverage: float | None
    short: bool
    estimate: float | None
    low: float | None
    high: float | None
    estimate_part: float | None
    estimate_inclusive: float | None
    estimate_rate: float | None
    read: float | None = None
    written: float | None = None


@dataclass(frozen=True)
class Ranking:
    name: str
    title: str
    unit: str
    kind: str
    total: float
    rows: Sequence[Ranked]
    """By the estimate, the largest first."""
    series: Sequence[str] = ()
    """For reads plus writes, the two that it adds up."""
    hosts: int = 1
    limit: float | None = None
    """Of the rate, over all its packages."""


def _weighted(rows: Iterable[RegionRow], figure: str) -> float | None:
    pairs = [(value, row.active_s) for row in rows if (value := getattr(row, figure)) is not None]
    weight = sum(seconds for _, seconds in pairs)
    if len({value for value, _ in pairs}) == 1:
        return float(pairs[0][0])
    return float(sum(value * seconds for value, seconds in pairs) / weight) if weight else None


def _summed(rows: Iterable[RegionRow], figure: str) -> float | None:
    values = [value for row in rows if (value := getattr(row, figure)) is not None]
    return sum(values) if values else None


def combine(rows: Sequence[RegionRow], calls: int, total: float, averaged: bool) -> Ranked:
    """One region's rows. Sockets work side by side, so their rates add up; threads' own rates are averaged."""
    add = _weighted if averaged else _summed
    add_rates = _weighted if rows[0].location and rows[0].package is None else add
    exclusive, estimate = add(rows, "exclusive"), add(rows, "estimate")

    def part(amount: float | None) -> float | None:
        return amount / total if amount is not None and total and not averaged else None

    # Threads' own counts in one call add up, over the time of the thread that was in it longest.
    inclusive = add(rows, "estimate_inclusive")
    seconds = [
        row.estimate_inclusive / row.estimate_rate for row in rows if row.estimate_inclusive and row.estimate_rate
    ]
    together = inclusive / max(seconds) if inclusive and seconds else add(rows, "estimate_rate")
    return Ranked(
        region=rows[0].region,
        calls=calls,
        exclusive=exclusive,
        part=part(exclusive),
        inclusive=add(rows, "inclusive"),
        rate_while_active=add_rates(rows, "rate_while_active"),
        shared_fraction=_weighted(rows, "shared_fraction"),
        coverage=_weighted(rows, "coverage"),
        short=any(row.short for row in rows),
        estimate=estimate,
        low=add(rows, "estimate_low"),
        high=add(rows, "estimate_high"),
        estimate_part=part(estimate),
        estimate_inclusive=inclusive,
        estimate_rate=together if add_rates is not add else add(rows, "estimate_rate"),
    )


def _calls(rows: Iterable[RegionRow]) -> int:
    """Packages and boxes that the same threads share see the same calls, for the same time."""
    return sum({(row.host, row.location, row.active_s): row.calls for row in rows}.values())


def as_one_host(rows: Iterable[RegionRow], averaged: Container[str]) -> list[RegionRow]:
    """A row for each series and region, which ranks as its rows would. `averaged` are series' names."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.series, row.kind, row.region].append(row)
    joined = []
    for found in alike.values():
        ranked = combine(found, _calls(found), 0, found[0].series in averaged or found[0].kind == "gauge")
        same = ("calls", "exclusive", "inclusive", "rate_while_active", "shared_fraction", "coverage", "short")
        figures = {name: getattr(ranked, name) for name in (*same, "estimate", "estimate_inclusive", "estimate_rate")}
        figures |= {"estimate_low": ranked.low, "estimate_high": ranked.high}
        joined.append(replace(found[0], host="", active_s=sum(row.active_s for row in found), **figures))
    return joined


def rank(name: str, scope: str, rows: Sequence[RegionRow], averaged: bool = False) -> Ranking:
    by_region: dict[str | None, list[RegionRow]] = defaultdict(list)
    for row in rows:
        by_region[row.region].append(row)
    total = sum(row.exclusive or 0 for row in rows)
    averaged = averaged or rows[0].kind == "gauge"
    ranked = [combine(found, _calls(found), total, averaged) for found in by_region.values()]
    ranked = [row for row in ranked if row.region is not None or row.exclusive or row.estimate]
    ranked.sort(
        key=lambda row: (
            -((row.exclusive if row.estimate is None else row.estimate) or 0),
            -(row.estimate_inclusive or 0),
        )
    )
    title = f"{name}, {scope}" if scope else name
    return Ranking(name=name, title=title, unit=rows[0].unit, kind=rows[0].kind, total=total, rows=ranked)


def rank_regions(
    rows: Iterable[RegionRow], series: Iterable[SeriesSummary], hosts: Mapping[str, int] | None = None
) -> list[Ranking]:
    """One for each series name, over all the places that can be added up. Reads plus writes come first.

    `hosts` says how many each name's rows stand for, if that is not just one.
    """
    by_name: dict[tuple[str, str], list[RegionRow]] = defaultdict(list)
    for row in rows:
        if row.addable:
            by_name[row.series, row.kind].append(row)
    averaged = {each.name for each in series if each.averaged}

    def ranking(name: str, found: Sequence[RegionRow]) -> Ranking:
        count, is_mean = hosts[found[0].series] if hosts else 1, name in averaged
        return replace(rank(name, _scope(found, is_mean, count), found, is_mean), hosts=count)

    single = {key: ranking(key[0], found) for key, found in by_name.items()}
    both = []
    for (name, kind), reads in single.items():
        writes = single.get((name.replace("_read_", "_write_"), kind))
        if kind == "counter" and writes and writes is not reads and writes.unit == reads.unit:
            found = by_name[name, kind] + by_name[writes.name, kind]
            both.append(
                _with_directions(ranking(f"{name.partition('_read_')[0]} reads plus writes", found), reads, writes)
            )
    return [*both, *single.values()]


def _with_directions(ranking: Ranking, reads: Ranking, writes: Ranking) -> Ranking:
    read, written = ({row.region: row.estimate for row in each.rows} for each in (reads, writes))
    rows = [replace(row, read=read.get(row.region, 0), written=written.get(row.region, 0)) for row in ranking.rows]
    return replace(ranking, rows=rows, series=(reads.name, writes.name))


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
    """Summed over hosts, with the largest exclusive time first."""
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
        )
        for region, found in by_region.items()
    ]
    return sorted(totals, key=lambda each: -each.exclusive_s)
