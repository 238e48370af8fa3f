"""Differences and the spread of repeated runs, as tables of text. Nothing here needs NumPy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncore_plugin._units import count, is_nothing, quantity, rate_unit
from uncore_plugin._words import counted, listing
from uncore_plugin.analysis.compare.difference import Change, Difference
from uncore_plugin.analysis.compare.repeats import Figure, Runs
from uncore_plugin.analysis.compare.verdict import BETTER, FAILED, ONE_SIDED, WORSE, larger_side, outcome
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


def _is_idle(change: Change, with_inclusive: bool) -> bool:
    """Whether its row would hold only zeros and dashes."""
    inclusive = (change.before_inclusive, change.after_inclusive) if with_inclusive else ()
    return all(is_nothing(each or 0, change.unit) for each in (change.before, change.after, *inclusive))


def relative_change(change: Change) -> str:
    is_noise = _is_idle(change, False) and bool(change.before or change.after)
    return "-" if change.change is None or is_noise or abs(change.change) >= 1000 else f"{change.change:+.1%}"


def _cells(each: Change, with_inclusive: bool, with_margin: bool) -> list[tuple[str, float | None]]:
    """Each figure as text, and as the number to sort by."""
    unit, inclusive = each.unit, (each.before_inclusive, each.after_inclusive)
    growth = (each.after or 0) - (each.before or 0)
    sign = "" if is_nothing(abs(growth), unit) else "+" if growth > 0 else "-"
    rates = zip((each.before_rate, each.after_rate), inclusive, strict=True)
    return [
        (_figure(each.before, each.before_spread, unit), each.before),
        (_figure(each.after, each.after_spread, unit), each.after),
        (relative_change(each), each.change),
        ((sign + count(abs(growth), unit)) * with_margin, growth),
        (count(each.margin or None, unit, "") * with_margin, each.margin),
        *((count(amount, unit, "") * with_inclusive, amount) for amount in inclusive),
        *((_rate(rate, amount, unit), rate) for rate, amount in rates),
    ]


def _table(
    title: str, headers: tuple[str, str], rows: Sequence[tuple[str, Change, str]], with_inclusive: bool, judged: bool
) -> Table:
    """`headers` are those of the labels and of the rates. A row is a label, a change and a remark."""
    first, rate = headers
    named = ("before", "after", "change", "difference", "margin", "inclusive before", "inclusive after")
    figures = [_cells(change, with_inclusive, judged) for _, change, _ in rows]
    pairs = list(zip(rows, figures, strict=True))
    return Table(
        title,
        (first, *(f">{name}" for name in (*named, f"{rate} before", f"{rate} after")), "outcome" * judged),
        [(label, *(text for text, _ in cells), remark) for (label, _, remark), cells in pairs],
        keys=[(label, *(key for _, key in cells), remark) for (label, _, remark), cells in pairs],
    )


def _judged_remark(change: Change, total: float, difference: Difference) -> str:
    found = outcome(change, total)
    if found == ONE_SIDED:
        return _remark(change)
    return {BETTER: "less", WORSE: "more", FAILED: "more"}.get(found, found) if difference.obstacles else found


def _region_table(
    difference: Difference, what: str, changes: Sequence[Change], total: float, top: int, judged: bool
) -> Table:
    kind, with_inclusive = difference.rows, difference.query.sort == "inclusive"
    busy = [each for each in changes if each.failed or not _is_idle(each, with_inclusive)]
    rows = [
        (
            kind.unnamed if e.region is None else e.region,
            e,
            _judged_remark(e, total, difference) if judged else _remark(e),
        )
        for place, e in enumerate(busy)
        if place < top or e.failed
    ]
    title = table_title(kind, difference.query, f"the change in {what}")
    idle = len(changes) - len(busy)
    notes = more_rows(len(busy), len(rows)), f"and {idle:,} with nothing of their own in either run" * bool(idle)
    table = _table(title, (kind.heading, "inclusive rate"), rows, with_inclusive, judged)
    return replace(table, footnote=", ".join(filter(None, notes)))


def difference_tables(difference: Difference, top: int, judged: bool = False) -> Iterator[Table]:
    """If `judged`, each row also has its difference, its margin and, as its last cell, its outcome."""
    means = "means of {} and {} runs".format(*difference.runs) * (difference.runs != (1, 1))
    is_whole = not difference.extent and not any(run and (run.cut or run.delayed) for run in difference.descriptions)
    title = ", ".join(filter(None, ["The whole run" if is_whole else "Totals of the part", means]))
    rows = [
        (each.series, each, _judged_remark(each, larger_side(each), difference) if judged else _remark(each))
        for each in difference.totals
    ]
    yield _table(title, ("series", "rate"), rows, False, judged)
    by_series, totals = defaultdict(list), {each.series: larger_side(each) for each in difference.totals[1:]}
    for each in difference.regions:
        by_series[each.series].append(each)
    for name, changes in by_series.items():
        yield _region_table(difference, name, changes, totals[name], top, judged)
    what = f"{difference.rows.clock} time, summed over threads"
    yield _region_table(difference, what, difference.times, sum(map(larger_side, difference.times)), top, judged)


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
