"""The mean and the spread of repeated runs. Nothing here needs NumPy."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeVar

from uncore_plugin.analysis.series.totals import ratio
from uncore_plugin.analysis.summary.query import Query
from uncore_plugin.analysis.summary.ranking import total_times
from uncore_plugin.analysis.summary.records import Keys, RegionTime
from uncore_plugin.analysis.summary.summary import Breakdown, Summary
from uncore_plugin.trace.format.run import Run
from uncore_plugin.trace.format.sources import SourceFile

Key = tuple[str | None, str]
"""A region, and a series."""
_Key = TypeVar("_Key")
_Row = TypeVar("_Row")
SAMPLING_DEVIATIONS = 3
"""A profile has hundreds of functions, and at two deviations one in twenty would seem to have changed."""


@dataclass(frozen=True, slots=True)
class Figure:
    mean: float
    spread: float | None
    """The runs' standard deviation. None for one run."""
    low: float
    high: float
    rate: float | None
    """Of `inclusive`, where there is one."""
    inclusive: float | None = None


class _Value(NamedTuple):
    amount: float
    low: float | None = None
    high: float | None = None
    rate: float | None = None
    inclusive: float | None = None


@dataclass(frozen=True, kw_only=True)
class Runs:
    """Counters that add up, summed over packages and hosts."""

    count: int
    simulated: bool
    rows: Breakdown
    """Says only what the regions are. It has none of them."""
    query: Query
    keys: Mapping[str, Keys]
    units: Mapping[str, str]
    duration: Figure
    totals: Mapping[str, Figure]
    regions: Mapping[Key, Figure]
    times: Mapping[str, Figure]
    """Each region's exclusive seconds, summed over threads."""
    incomplete: Sequence[str]
    uncounted: Sequence[str]
    """The counters that were selected, but have no total in some run."""
    of_command: Set[str]
    """The counters that followed a command or its threads. The others counted whole packages."""
    hosts: Sequence[str]
    run: Run | None
    failures: Sequence[str]
    """How the runs that failed did, as sentences. These are among the runs only if no other is."""
    sources: Mapping[str, SourceFile]

    @property
    def has_rows(self) -> bool:
        """Data objects have no times."""
        return bool(self.times or self.regions)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known and len(known) == len(values) else None


def spread_of(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return stdev(known) if 1 < len(known) == len(values) else None


def _figure(values: Sequence[_Value]) -> Figure:
    amounts, lows, highs, rates, inclusive = zip(*values, strict=True)
    mean, low, high = fmean(amounts), _mean(lows), _mean(highs)
    bounds = mean if low is None else low, mean if high is None else high
    return Figure(mean, spread_of(amounts), *bounds, _mean(rates), _mean(inclusive))


def _figures(runs: Sequence[Mapping[_Key, _Value]]) -> dict[_Key, Figure]:
    """A region that a run did not enter has moved nothing in it."""
    keys = dict.fromkeys(key for run in runs for key in run)
    return {key: _figure([run.get(key, _Value(0, 0, 0, inclusive=0)) for run in runs]) for key in keys}


def _totals(summary: Summary) -> dict[str, _Value]:
    parts = defaultdict(list)
    for index, each in enumerate(summary.series):
        if each.kind == "counter" and not each.averaged and index not in summary.unaddable:
            parts[each.name].append(each.total)
    sums = {name: sum(filter(None, totals)) for name, totals in parts.items() if None not in totals}
    return {name: _Value(total, rate=ratio(total, summary.duration_s)) for name, total in sums.items()}


def _time(time: RegionTime, period_s: float) -> _Value:
    """A sampled time is n periods, and n varies by sqrt(n) as a Poisson count does. Upwards, n + 1 is taken."""
    seconds = time.exclusive_s
    below, above = (SAMPLING_DEVIATIONS * math.sqrt(each * period_s) for each in (seconds, seconds + period_s))
    return _Value(seconds, max(0, seconds - below), seconds + above, inclusive=time.inclusive_s)


def _failures(summaries: Sequence[Summary]) -> list[str]:
    return [
        each.run.headline + f" in run {number}" * (len(summaries) > 1)
        for number, each in enumerate(summaries, 1)
        if each.run and each.run.failure
    ]


def runs_of(summaries: Sequence[Summary]) -> Runs:
    """A series is left out unless every run has counted it."""
    failures = _failures(summaries)
    summaries = [each for each in summaries if not (each.run and each.run.failure)] or summaries
    first = summaries[0]
    counters = [each for summary in summaries for each in summary.series if each.kind == "counter"]
    totals = list(map(_totals, summaries))
    names = [name for name in totals[0] if all(name in each for each in totals)]
    regions = [
        {
            (row.region, ranking.name): _Value(row.exclusive, row.low, row.high, row.rate, row.inclusive)
            for ranking in summary.main.rankings
            if ranking.name in names
            for row in ranking.rows
            if row.exclusive is not None and (row.coverage != 0 or row.exclusive)
        }
        for summary in summaries
    ]
    times = [
        {each.region: _time(each, summary.main.period_s) for each in total_times(summary.main.times)}
        for summary in summaries
    ]
    ranked = (row for summary in summaries for ranking in summary.main.rankings for row in ranking.rows)
    of_counts = {row.region: row.keys for row in ranked if row.region is not None}
    return Runs(
        count=len(summaries),
        simulated=any(summary.simulated for summary in summaries),
        rows=Breakdown(by=first.main.by, clock=first.main.clock, period_s=first.main.period_s),
        query=first.query,
        keys={each.region: each.keys for summary in summaries for each in summary.main.times} | of_counts,
        units={each.name: each.unit for each in first.series if each.name in names},
        duration=_figure([_Value(summary.duration_s) for summary in summaries]),
        totals=_figures([{name: each[name] for name in names} for each in totals]),
        regions=_figures(regions),
        times=_figures(times),
        incomplete=[each.name for summary in summaries for each in summary.series if each.incomplete],
        uncounted=[each.name for each in counters if each.total is None and each.name not in names],
        of_command={each.name for each in counters if each.package is None},
        hosts=list(dict.fromkeys([row.host for row in first.series] + [row.host for row in first.main.times])),
        run=first.run,
        failures=failures,
        sources=first.sources,
    )


def mean_summary(summaries: Sequence[Summary]) -> Summary:
    """Of runs with the same series. It has no regions."""

    def means(rows: Sequence[_Row], *figures: str) -> _Row:
        changes = {figure: _mean([getattr(row, figure) for row in rows]) for figure in figures}
        flags = {"incomplete": any(getattr(row, "incomplete", False) for row in rows)}
        return replace(rows[0], **changes, **flags if hasattr(rows[0], "incomplete") else {})  # type: ignore[type-var]

    of_series = ("total", "mean_rate", "peak_rate", "counted_s", "counted_fraction", "frozen_s")
    return Summary(
        simulated=summaries[0].simulated,
        series=[means(rows, *of_series) for rows in zip(*(each.series for each in summaries), strict=True)],
        metrics=[means(rows, "value") for rows in zip(*(each.metrics for each in summaries), strict=True)],
        limits=[means(rows, "mean_rate", "share") for rows in zip(*(each.limits for each in summaries), strict=False)],
        warnings=list(dict.fromkeys(warning for each in summaries for warning in each.warnings)),
        duration_s=fmean(each.duration_s for each in summaries),
        run=summaries[0].run,
    )


def repeats_as_json(summaries: Sequence[Summary]) -> dict[str, Any]:
    """What goes beside their `mean_summary`. The spreads of its series and metrics are in their order."""
    runs, series, metrics = (
        runs_of(summaries),
        (each.series for each in summaries),
        (each.metrics for each in summaries),
    )
    regions = runs.regions.items()
    return {
        "repeats": {
            "runs": runs.count,
            "duration_spread_s": runs.duration.spread,
            "series_spread": [spread_of([row.total for row in rows]) for rows in zip(*series, strict=True)],
            "metrics_spread": [spread_of([row.value for row in rows]) for rows in zip(*metrics, strict=True)],
            "regions": [
                {"region": r, "series": s, "mean": each.mean, "spread": each.spread} for (r, s), each in regions
            ],
        }
    }
