"""Differences and the spread of repeated runs, as tables of text. Nothing here needs NumPy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from uncore_plugin._units import count, is_nothing, quantity, rate_unit
from uncore_plugin._words import counted, listing
from uncore_plugin.analysis.compare.difference import Change, Difference
from uncore_plugin.analysis.compare.repeats import Figure, Runs
from uncore_plugin.report.breakdown_tables import shown_as, table_title
from uncore_plugin.report.tables import Table, more_rows


def _figure(value: float | None, spread: float | None, unit: str) -> str:
    return count(value, unit, "-") + (
        f" \N{PLUS-MINUS SIGN}{spread / value:.1%}"
        if value and spread is not None and not is_nothing(value, unit)
        else ""
    )


def _remark(change: Change) -> str:
    if change.before is None or change.after is None:
        is_chance = change.margin and (change.before or change.after or 0) <= change.margin
        return ("only after" if change.before is None else "only before") + ", within the margin" * bool(is_chance)
    if change.failed:
        return "FAILED"
    return "within the margin" if change.margin and abs(change.after - change.before) <= change.margin else ""


def _rate(rate: float | None, amount: float | None, unit: str) -> str:
    return quantity(shown_as(amount, unit, rate), rate_unit(unit), "")


def _row(label: str, each: Change, with_inclusive: bool) -> tuple[str, ...]:
    inclusive = each.before_inclusive, each.after_inclusive
    is_idle = is_nothing(max(each.before or 0, each.after or 0), each.unit) and bool(each.before or each.after)
    return (
        label,
        _figure(each.before, each.before_spread, each.unit),
        _figure(each.after, each.after_spread, each.unit),
        "-" if each.change is None or is_idle or abs(each.change) >= 1000 else f"{each.change:+.1%}",
        *(count(amount, each.unit, "") * with_inclusive for amount in inclusive),
        *map(_rate, (each.before_rate, each.after_rate), inclusive, [each.unit] * 2),
        _remark(each),
    )


def _headers(first: str, rate: str) -> tuple[str, ...]:
    figures = ("before", "after", "change", "inclusive before", "inclusive after", f"{rate} before", f"{rate} after")
    return first, *(f">{name}" for name in figures), ""


def _region_table(difference: Difference, what: str, changes: Sequence[Change], top: int) -> Table:
    kind, query = difference.rows, difference.query
    shown = [each for place, each in enumerate(changes) if place < top or each.failed]
    rows = [_row(kind.unnamed if e.region is None else e.region, e, query.sort == "inclusive") for e in shown]
    title = table_title(kind, query, f"the change in {what}")
    return Table(title, _headers(kind.heading, "inclusive rate"), rows, more_rows(len(changes), len(shown)))


def difference_tables(difference: Difference, top: int) -> Iterator[Table]:
    means = "means of {} and {} runs".format(*difference.runs) * (difference.runs != (1, 1))
    is_whole = not difference.extent and not any(run and (run.cut or run.delayed) for run in difference.descriptions)
    title = ", ".join(filter(None, ["The whole run" if is_whole else "Totals of the part", means]))
    yield Table(title, _headers("series", "rate"), [_row(each.series, each, False) for each in difference.totals])
    by_series = defaultdict(list)
    for each in difference.regions:
        by_series[each.series].append(each)
    for name, changes in by_series.items():
        yield _region_table(difference, name, changes, top)
    yield _region_table(difference, f"{difference.rows.clock} time, summed over threads", difference.times, top)


def preamble(difference: Difference) -> list[str]:
    """What stands above the tables: why they may mislead, what ran, and which part of it they cover."""
    lines = [f"These runs cannot be compared. {each}" for each in difference.obstacles]
    before, after = (run.sentences() if run else "" for run in difference.descriptions)
    labelled = {"Both": before} if before == after else {"Before": before, "After": after}
    lines += [f"{label}: {sentences}" for label, sentences in labelled.items() if sentences]
    return [*lines, *filter(None, [difference.extent])]


def lone_regions(difference: Difference) -> list[str]:
    return [f"Only {side}: {listing(names)}." for side in ("before", "after") if (names := difference.only(side))]


def spread_table(runs: Runs, top: int) -> Table:
    def row(series: str, region: str, figure: Figure, unit: str) -> tuple[str, ...]:
        share = f"{figure.spread / figure.mean:.1%}" if figure.mean and figure.spread is not None else ""
        return series, region, quantity(figure.mean, unit), quantity(figure.spread, unit, "-"), share

    rows = [row("time", "", runs.duration, "s")]
    for name, total in runs.totals.items():
        regions = [(region, each) for (region, series), each in runs.regions.items() if series == name]
        rows.append(row(name, "", total, runs.units[name]))
        rows += [
            row("", runs.rows.unnamed if key is None else key, each, runs.units[name]) for key, each in regions[:top]
        ]
    title = f"Mean and standard deviation of {counted(runs.count, 'run')}, summed over packages"
    return Table(title, ("series", runs.rows.heading, ">mean", ">deviation", ">of mean"), rows)
