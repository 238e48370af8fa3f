"""What changed between two runs, or two sets of repeated runs. Nothing here needs NumPy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from uncore_plugin._errors import UncoreError
from uncore_plugin._words import listing
from uncore_plugin.analysis.compare.comparability import obstacles
from uncore_plugin.analysis.compare.moved_lines import with_moved_lines
from uncore_plugin.analysis.compare.repeats import SAMPLING_DEVIATIONS, Figure, Runs
from uncore_plugin.analysis.summary.query import Query
from uncore_plugin.analysis.summary.records import TIME, Keys, as_dict
from uncore_plugin.analysis.summary.summary import Breakdown
from uncore_plugin.trace.format.run import Run

_SIDES = ("before", "after")
_SPREADS = 2
_BY_CHANCE = 0.005
NEGLIGIBLE = 0.002
"""Of a series' total. Less growth than this fails no region, and a smaller fall of the total is none."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    region: str | None
    series: str
    unit: str
    before: float | None
    after: float | None
    """None on the side that lacks the region."""
    change: float | None
    margin: float | None
    """How much of `after - before` the bounds and the spread can explain."""
    before_spread: float | None
    after_spread: float | None
    before_rate: float | None
    after_rate: float | None
    """The rates of a region are those of its inclusive figures."""
    before_inclusive: float | None
    after_inclusive: float | None
    failed: bool
    keys: Keys = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Difference:
    runs: tuple[int, int]
    descriptions: tuple[Run | None, Run | None]
    simulated: bool
    rows: Breakdown
    """Says only what the regions are."""
    query: Query
    obstacles: Sequence[str]
    """Why the runs cannot be compared."""
    extent: str = ""
    """Which part of the runs is compared. Empty if they are whole."""
    totals: Sequence[Change]
    """The duration first."""
    regions: Sequence[Change]
    """The largest change first, as a share of its series."""
    times: Sequence[Change]
    warnings: Sequence[str]
    least_seconds: float
    """A sampled function with less time may be missing on one side by chance."""

    def only(self, side: str) -> list[str]:
        """The regions that only `before`, or only `after`, has."""
        other = "after" if side == "before" else "before"
        lone = [each for each in self.times if getattr(each, other) is None and _size(each) >= self.least_seconds]
        return [each.region for each in lone if each.region is not None]

    def as_json(self) -> dict[str, Any]:
        return {
            "simulated": self.simulated,
            "runs": dict(zip(_SIDES, self.runs, strict=True)),
            "run": {side: run and run.as_json() for side, run in zip(_SIDES, self.descriptions, strict=True)},
            "by": ",".join(self.rows.by),
            "obstacles": list(self.obstacles),
            **{table: list(map(as_dict, getattr(self, table))) for table in ("totals", "regions", "times")},
            **{f"only_{side}": self.only(side) for side in _SIDES},
            "warnings": [*self.obstacles, *self.warnings],
        }


def _margin(before: Figure, after: Figure) -> float:
    """Each bound counts on the side that faces the other run."""
    lower, higher = sorted((before, after), key=lambda each: each.mean)
    spreads = (_SPREADS * (each.spread or 0) for each in (before, after))
    return math.hypot(lower.high - lower.mean, higher.mean - higher.low, *spreads)


def _relative(before: Figure, growth: float) -> float | None:
    """None if there may have been nothing before, as a percentage would then only show the fit's noise."""
    if not growth:
        return 0.0
    return growth / before.mean if before.mean and (before.low > 0 or growth <= before.mean) else None


def _change(
    key: tuple[str | None, str, str], before: Figure | None, after: Figure | None, limit: float | None, least: float = 0
) -> Change:
    """`key` is the region, the series and its unit. It fails if it has grown by over `limit`, and by over `least`."""
    margin = _margin(before, after) if before and after else None
    growth = after.mean - before.mean if before and after else 0
    allowed = math.inf if limit is None or not before else max(limit * before.mean + (margin or 0), least)
    return Change(
        region=key[0],
        series=key[1],
        unit=key[2],
        before=before.mean if before else None,
        after=after.mean if after else None,
        change=_relative(before, growth) if before and after else None,
        margin=margin,
        before_spread=before.spread if before else None,
        after_spread=after.spread if after else None,
        before_rate=before.rate if before else None,
        after_rate=after.rate if after else None,
        before_inclusive=before.inclusive if before else None,
        after_inclusive=after.inclusive if after else None,
        failed=growth > allowed,
    )


def _size(change: Change, sort: str = "exclusive") -> float:
    if sort == "inclusive":
        return abs((change.after_inclusive or 0) - (change.before_inclusive or 0))
    return abs((change.after or 0) - (change.before or 0))


def _refuse_unrelated(before: Runs, after: Runs, names: Sequence[str], is_gate: bool) -> None:
    """The gate can judge the totals of runs whose regions all have new names."""

    def both(kind: str, first: Sequence[str], second: Sequence[str]) -> UncoreError:
        sides = (listing(each, 5) or "none" for each in (first, second))
        return UncoreError(
            f"cannot compare the runs: they have no {kind} in common. One has {', the other '.join(sides)}."
        )

    if not names and (is_gate or before.units or after.units or not (before.times and after.times)):
        raise both("counter", *([f"{name} ({unit})" for name, unit in each.units.items()] for each in (before, after)))
    if not is_gate and before.times and after.times and not before.times.keys() & after.times.keys():
        raise both("region", list(before.times), list(after.times))


def _has_fallen(total: Change) -> bool:
    assert total.before is not None and total.after is not None
    return total.before - total.after > max(total.margin or 0, NEGLIGIBLE * total.before)


def _time_change(region: str, before: Runs, after: Runs, least_s: float) -> Change:
    """A function that only one run's samples have hit gets a margin too: `least_s`, which chance can give or take."""
    change = _change((region, TIME, "s"), before.times.get(region), after.times.get(region), None)
    return replace(change, margin=least_s) if change.margin is None and least_s else change


def compare(before: Runs, after: Runs, fail_above: float | None) -> Difference:
    """Each total is judged. So is each region, unless the total of its series has fallen: then work has only moved."""
    before, edited = with_moved_lines(before, after)
    names = [name for name, unit in before.units.items() if after.units.get(name) == unit]
    _refuse_unrelated(before, after, names, is_gate=fail_above is not None)
    by_region = before.has_rows and after.has_rows
    totals = {
        name: _change((None, name, before.units[name]), before.totals[name], after.totals[name], fail_above)
        for name in names
    }
    limits = {name: None if _has_fallen(total) else fail_above for name, total in totals.items()}
    scale = {name: max(before.totals[name].mean, after.totals[name].mean) or 1 for name in names}
    nothing = Figure(0, None, 0, 0, None)
    regions = [
        _change(
            (region, name, before.units[name]),
            before.regions.get((region, name), nothing if region is None else None),
            after.regions.get((region, name), nothing if region is None else None),
            limit=limits[name],
            least=NEGLIGIBLE * scale[name],
        )
        for region, name in {**before.regions, **after.regions}
        if by_region and name in scale
    ]
    period_s = max(before.rows.period_s, after.rows.period_s)
    by_chance_s = SAMPLING_DEVIATIONS**2 * period_s  # n samples are that many deviations from none if n is its square
    times = [
        _time_change(region, before, after, by_chance_s) for region in {**before.times, **after.times} if by_region
    ]
    keys, sort = {**before.keys, **after.keys}, before.query.sort
    unnamed = dict.fromkeys(before.rows.by)
    regions, times = ([replace(e, keys=keys.get(e.region or "", unnamed)) for e in found] for found in (regions, times))
    return Difference(
        rows=before.rows,
        query=before.query,
        runs=(before.count, after.count),
        descriptions=(before.run, after.run),
        simulated=before.simulated or after.simulated,
        obstacles=list(obstacles(before, after, names)),
        totals=[_change((None, TIME, "s"), before.duration, after.duration, None), *totals.values()],
        regions=sorted(regions, key=lambda each: -_size(each, sort) / scale[each.series]),
        times=sorted(times, key=lambda each: -_size(each, sort)),
        least_seconds=period_s and max(by_chance_s, _BY_CHANCE * sum(each.mean for each in before.times.values())),
        warnings=[
            *_cautions(before, after, names),
            *_undecided(regions, scale, limits),
            *[f"Lines have their later numbers in {listing(edited, 5)}, which changed between the runs."]
            * bool(edited),
        ],
    )


def _cautions(before: Runs, after: Runs, names: Sequence[str]) -> Iterator[str]:
    programs = [runs.run.program for runs in (before, after) if runs.run and runs.run.program]
    if len(set(programs)) > 1:
        yield "The runs are of different programs: {} and {}.".format(*programs)
    if lone := [name for name in (*before.units, *after.units) if name not in names]:
        yield f"Left out, as only one of the runs has counted them in that unit: {listing(lone)}."
    if before.has_rows != after.has_rows:
        yield "Only one of the runs has regions, so the totals alone are compared."


def _undecided(regions: Sequence[Change], scale: dict[str, float], limits: dict[str, float | None]) -> Iterator[str]:
    grown = [
        each.region
        for each in regions
        if each.region is not None and not each.failed and _size(each) > 10 * NEGLIGIBLE * scale[each.series]
        if (limit := limits[each.series]) is not None and (each.after or 0) > (1 + limit) * (each.before or 0)
    ]
    if grown:
        yield f"These are new, or grew within their margin, so they count only in the total: {listing(grown, 8)}."
