"""From what a method gave each region to the rows of a summary. docs/analysis.md defines their figures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from uncore_plugin.analysis.attribution.equal import Shares
from uncore_plugin.analysis.attribution.occupancy import Sense, ThreadGroup
from uncore_plugin.analysis.metrics import Binding
from uncore_plugin.analysis.series import SeriesData
from uncore_plugin.analysis.summary import RegionMetric, RegionRow, RegionTime
from uncore_plugin.analysis.totals import Tally, ratio

_SHORT_INTERVALS = 2
"""A region is short if its mean call lasts fewer sample intervals than this."""
_NOTHING = Tally(0.0, 0.0)


@dataclass(frozen=True)
class SeriesRows:
    rows: Sequence[RegionRow] = ()
    tallies: Mapping[str | None, Tally] = field(default_factory=dict)
    """By region, its inclusive count and time."""


def rows_of(
    series: SeriesData, group: ThreadGroup, shares: Shares | None, *, names: Sequence[str], addable: bool
) -> SeriesRows:
    """`shares` is None for a series that was not counted."""
    info, rows, tallies = series.info, [], {}
    chosen = [*group.entered, group.regions]
    if shares:
        amounts, seconds, covered = (a[chosen].tolist() for a in (shares.amount, shares.seconds, shares.covered))
    for row, region in enumerate(chosen):
        named = region < group.regions
        name = names[region] if named else None
        active = float(group.active_s[region] if named else shares.length[region, Sense.ACTIVE] if shares else 0)
        short = named and not info.synchronous and group.mean_call_s[region] < _SHORT_INTERVALS * series.interval_s
        exclusive = inclusive = rate = None
        if shares and series.kind == "gauge":
            exclusive, inclusive = (ratio(amounts[row][s], seconds[row][s]) for s in (Sense.INNERMOST, Sense.OPEN))
        elif shares:
            stray = 0.0 if named else shares.stray
            exclusive, inclusive = (amounts[row][sense] + stray for sense in (Sense.INNERMOST, Sense.OPEN))
            rate = ratio(amounts[row][Sense.ACTIVE], seconds[row][Sense.ACTIVE])
        tallies[name] = Tally(amounts[row][Sense.OPEN], seconds[row][Sense.OPEN]) if shares else Tally(None, 0.0)
        rows.append(
            RegionRow(
                region=name,
                series=info.name,
                host=info.host,
                package=info.package,
                box=info.box,
                location=info.location,
                calls=int(group.calls[region]) if named else 0,
                exclusive=exclusive,
                inclusive=inclusive,
                rate_while_active=rate,
                shared_fraction=_fraction(active - float(group.alone_s[region]), active) if named else 0.0,
                coverage=_fraction(covered[row][Sense.ACTIVE], active) if shares else 0.0,
                unit=info.unit,
                kind=series.kind,
                active_s=active,
                short=bool(short),
                addable=addable,
            )
        )
    return SeriesRows(rows, tallies)


def _fraction(part: float, whole: float) -> float | None:
    return round(min(1.0, max(0.0, part / whole)), 9) if whole > 0 else None


def times_of(group: ThreadGroup, host: str, names: Sequence[str]) -> Iterator[RegionTime]:
    for region in group.entered:
        yield RegionTime(
            region=names[region],
            host=host,
            calls=int(group.calls[region]),
            exclusive_s=max(0.0, float(group.exclusive_s[region])),
            inclusive_s=max(0.0, float(group.inclusive_s[region])),
            active_s=max(0.0, float(group.active_s[region])),
        )


def region_metrics(binding: Binding, series: Sequence[SeriesRows]) -> Iterator[RegionMetric]:
    tallies = {index: series[index].tallies for index in binding.series}
    for region in dict.fromkeys(region for by_region in tallies.values() for region in by_region):
        yield RegionMetric(
            region=region,
            name=binding.derived.name,
            host=binding.host,
            package=binding.package,
            location=binding.location,
            unit=binding.derived.unit,
            value=binding.evaluate({index: found.get(region, _NOTHING) for index, found in tallies.items()}),
        )
