"""Adds region rows up over packages, boxes, threads and hosts, to rank regions. Nothing here needs NumPy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from uncore_plugin.analysis.summary import RegionRow, RegionTime, Summary


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Ranking:
    name: str
    title: str
    unit: str
    kind: str
    total: float
    rows: Sequence[Ranked]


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
    exclusive = add(rows, "exclusive")
    return Ranked(
        rows[0].region,
        calls,
        exclusive,
        exclusive / total if exclusive is not None and total and not averaged else None,
        add(rows, "inclusive"),
        (_weighted if rows[0].location and rows[0].package is None else add)(rows, "rate_while_active"),
        _weighted(rows, "shared_fraction"),
        _weighted(rows, "coverage"),
        any(row.short for row in rows),
    )


def rank(name: str, scope: str, rows: Sequence[RegionRow], averaged: bool = False) -> Ranking:
    by_region: dict[str | None, list[RegionRow]] = defaultdict(list)
    for row in rows:
        by_region[row.region].append(row)
    total = sum(row.exclusive or 0 for row in rows)
    averaged = averaged or rows[0].kind == "gauge"
    ranked = []
    for found in by_region.values():
        calls: dict[tuple[str, str], int] = defaultdict(int)
        for row in found:  # every package and box of a host sees the same calls
            calls[row.host, row.location] = max(calls[row.host, row.location], row.calls)
        ranked.append(combine(found, sum(calls.values()), total, averaged))
    ranked = [row for row in ranked if row.region is not None or row.exclusive]
    ranked.sort(key=lambda row: (-(row.exclusive or 0), -(row.inclusive or 0)))
    return Ranking(name, f"{name}, {scope}" if scope else name, rows[0].unit, rows[0].kind, total, ranked)


def rank_regions(summary: Summary) -> list[Ranking]:
    """A ranking for each series name, over all the places that can be added up."""
    by_name: dict[tuple[str, str], list[RegionRow]] = defaultdict(list)
    for row in summary.regions:
        if row.addable:
            by_name[row.series, row.kind].append(row)
    averaged = {each.name for each in summary.series if each.averaged}
    return [rank(name, _scope(rows, name in averaged), rows, name in averaged) for (name, _), rows in by_name.items()]


def _scope(rows: Sequence[RegionRow], averaged: bool) -> str:
    verb = "averaged" if averaged or rows[0].kind == "gauge" else "summed"
    if rows[0].location and rows[0].package is not None:
        return (
            f"as {rows[0].location} read it" if len({row.host for row in rows}) == 1 else "as one thread a host read it"
        )
    counts = {
        "hosts": len({row.host for row in rows}),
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
