"""From what a method gave each region to the rows of a summary. docs/analysis.md defines their figures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from uncore_plugin.analysis.attribution.equal import Shares
from uncore_plugin.analysis.attribution.estimates import Estimates
from uncore_plugin.analysis.attribution.occupancy import Sense, ThreadGroup
from uncore_plugin.analysis.series.metrics import Binding
from uncore_plugin.analysis.series.series_data import SeriesData
from uncore_plugin.analysis.series.totals import Tally, ratio
from uncore_plugin.analysis.summary.summary import RegionMetric, RegionRow, RegionTime

_SHORT_INTERVALS = 2
"""A region is short if its mean call lasts fewer sample intervals than this."""
_ESTIMATES = ("estimate", "estimate_low", "estimate_high", "estimate_inclusive", "estimate_rate")
_NOTHING = Tally(0.0, 0.0)


@dataclass(frozen=True)
class SeriesRows:
    rows: Sequence[RegionRow] = ()
    tallies: Mapping[str | None, Tally] = field(default_factory=dict)
    """By region, its inclusive count and time."""
    estimated: Mapping[str | None, Tally] = field(default_factory=dict)
    """The same by the fit, with the time in which it was active."""


def rows_of(
    series: SeriesData,
    group: ThreadGroup,
    shares: Shares | None,
    estimates: Estimates | None,
    *,
    everyone: ThreadGroup,
    names: Sequence[str],
    addable: bool,
    sampled: bool,
) -> SeriesRows:
    """`shares` is None for a series that was not counted. `group` shares it, and `everyone` is the host's threads."""
    info, rows, tallies, estimated = series.info, [], {}, {}
    # A thread's counts also belong to the call that forked it, which another thread has entered.
    present = np.append(group.calls > 0, True) | (estimates.inclusive > 0 if estimates else False)
    present[group.entered] = True
    chosen = np.flatnonzero(present).tolist()
    if shares:
        amounts, seconds, covered = (a[chosen].tolist() for a in (shares.amount, shares.seconds, shares.covered))
    for row, region in enumerate(chosen):
        named = region < group.regions
        name = names[region] if named else None
        active = float(group.active_s[region] if named else shares.length[region, Sense.ACTIVE] if shares else 0)
        calls = int(group.calls[region]) if named else 0
        short = calls and not info.synchronous and group.mean_call_s[region] < _SHORT_INTERVALS * series.interval_s
        exclusive = inclusive = rate = None
        if shares and series.kind == "gauge":
            exclusive, inclusive = (ratio(amounts[row][s], seconds[row][s]) for s in (Sense.INNERMOST, Sense.OPEN))
        elif shares:
            stray = 0.0 if named else shares.stray
            exclusive, inclusive = (amounts[row][sense] + stray for sense in (Sense.INNERMOST, Sense.OPEN))
            rate = ratio(amounts[row][Sense.ACTIVE], seconds[row][Sense.ACTIVE])
        tallies[name] = Tally(amounts[row][Sense.OPEN], seconds[row][Sense.OPEN]) if shares else Tally(None, 0.0)
        figures: dict[str, float | None] = dict.fromkeys(_ESTIMATES)
        estimated[name] = Tally(None, 0.0)
        if shares and estimates:
            counted_s = seconds[row][Sense.ACTIVE] if calls or not named else float(everyone.active_s[region])
            counted_s = counted_s if named else estimates.background_s or counted_s
            arrays = estimates.amount, estimates.low, estimates.high, estimates.inclusive
            values = [None if array is None else float(array[region]) for array in arrays]
            figures = dict(zip(_ESTIMATES, [*values, ratio(values[-1], counted_s)], strict=True))
            estimated[name] = Tally(values[-1], counted_s)
            if info.averaged:  # a clock runs at one rate for all, so a region has the whole of it
                estimated[name] = Tally((rate or 0) * counted_s, counted_s)
        rows.append(
            RegionRow(
                region=name,
                series=info.name,
                host=info.host,
                package=info.package,
                box=info.box,
                location=info.location,
                calls=0 if sampled else calls,
                exclusive=exclusive,
                inclusive=inclusive,
                rate_while_active=rate,
                shared_fraction=_fraction(active - float(group.alone_s[region]), active) if named else 0.0,
                coverage=_fraction(covered[row][Sense.ACTIVE], active) if shares else 0.0,
                unit=info.unit,
                kind=series.kind,
                active_s=active,
                short=bool(short) and not sampled,
                addable=addable,
                **figures,
            )
        )
    return SeriesRows(rows, tallies, estimated)


def _fraction(part: float, whole: float) -> float | None:
    return round(min(1.0, max(0.0, part / whole)), 9) if whole > 0 else None


def times_of(group: ThreadGroup, host: str, names: Sequence[str], sampled: bool) -> Iterator[RegionTime]:
    for region in group.entered:
        yield RegionTime(
            region=names[region],
            host=host,
            calls=0 if sampled else int(group.calls[region]),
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
            estimate=binding.evaluate({index: series[index].estimated.get(region, _NOTHING) for index in tallies}),
        )
