"""Turns a grouping of a host's profile into the rows of a summary. docs/analysis.md defines their figures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.evidence.columns import FEWEST_SAMPLES
from uncore_plugin.analysis.fit.parallel import in_parallel
from uncore_plugin.analysis.profile.estimates import Estimates, Estimator
from uncore_plugin.analysis.profile.own_parts import OwnParts
from uncore_plugin.analysis.profile.presence import Presence, WhileActive
from uncore_plugin.analysis.profile.rank_spread import ByRank
from uncore_plugin.analysis.profile.row_times import times_of
from uncore_plugin.analysis.series.metrics import Binding
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.totals import Tally
from uncore_plugin.analysis.summary.query import OWN_FUNCTION, OWN_LINE
from uncore_plugin.analysis.summary.records import CPU, EVENTS, TIME, WALL, RegionMetric, RegionRow
from uncore_plugin.analysis.summary.summary import Breakdown

_SHORT_INTERVALS = 2
"""A region is short if its mean call lasts fewer sample intervals than this."""
_NOTHING, _NOT_COUNTED = Tally(0.0, 0.0), Tally(None, 0.0)


class _SeriesRows(NamedTuple):
    rows: Sequence[RegionRow]
    tallies: Mapping[str | None, tuple[Tally, Tally]]
    """By row, what its metrics' `value` and `estimate` are made from: its inclusive count, and a time."""


def breakdown_of(estimator: Estimator, bindings: Sequence[Binding]) -> Breakdown:
    profile, grouping = estimator.profile, estimator.grouping
    data, segments = profile.data, grouping.segments
    estimator.prepare()
    everyone, by_rank = Presence(grouping, segments), ByRank(grouping)
    sharers: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for index, each in enumerate(data.series):
        sharers[profile.sharers(each.info)].append(index)
    parts = OwnParts(grouping) if {OWN_FUNCTION, OWN_LINE} & set(grouping.by) else None
    estimates, tables = _estimates(estimator, [*[by_rank] * bool(by_rank.ranks), *filter(None, [parts])])
    libraries = {name: parts.libraries(table) for name, table in tables[-1].items()} if parts else {}
    found: dict[int, _SeriesRows] = {}
    for chosen, indices in sharers.items():
        own = everyone if segments.keys() <= set(chosen) else Presence(grouping, chosen)
        active = dict(own.while_active({index: data.series[index] for index in indices if index in estimates}))
        for index in indices:
            found[index] = _rows_of(
                estimator,
                index,
                estimates.get(index),
                active.get(index),
                own,
                everyone,
                libraries.get(data.series[index].info.name, {}),
            )
    return Breakdown(
        by=grouping.by,
        clock=grouping.clock,
        period_s=profile.rows.period_s * (grouping.clock == CPU),
        rows=[row for index in sorted(found) for row in found[index].rows],
        times=list(times_of(grouping, everyone, libraries.get(TIME, {}))),
        metrics=[metric for binding in bindings for metric in _metrics(binding, found)],
        paths=grouping.paths,
        ranks=by_rank.ranks,
        spreads=list(by_rank.spreads(tables[0])) if by_rank.ranks else [],
        lines=list(parts.lines(tables[-1])) if parts else [],
    )


def _estimates(
    estimator: Estimator, tabulators: Sequence[ByRank | OwnParts]
) -> tuple[dict[int, Estimates], list[dict[str, Floats]]]:
    """The estimates of each series that was counted. And each tabulator's tables, by the name of what adds up."""
    profile = estimator.profile
    counted = [index for index, each in enumerate(profile.data.series) if each.counted]

    def work(index: int) -> tuple[Estimates, list[Floats]]:
        division = estimator.division(index)
        adds_up = profile.is_fitted(index) and index in profile.data.addable
        tables = [each.table(division.amount) for each in tabulators if adds_up]
        return estimator.estimates(index, division), tables

    estimates, sums = {}, [dict[str, Floats]() for _ in tabulators]
    for index, (estimates[index], tables) in zip(counted, in_parallel(work, counted), strict=True):
        name = profile.data.series[index].info.name
        for of_names, table in zip(sums, tables, strict=False):
            of_names[name] = of_names[name] + table if name in of_names else table
    for of_names, each in zip(sums, tabulators, strict=True):
        of_names[TIME] = each.table(estimator.grouping.seconds)
    return estimates, sums


def _rows_of(
    estimator: Estimator,
    index: int,
    estimates: Estimates | None,
    active: WhileActive | None,
    own: Presence,
    everyone: Presence,
    libraries: Mapping[int, str],
) -> _SeriesRows:
    """`own` are the threads that share the series. One that was not counted has no `estimates` and no `active`."""
    grouping, series = estimator.grouping, estimator.profile.data.series[index]
    info, last = series.info, len(grouping) - 1
    # A thread's counts also belong to the call that forked it, which another thread has entered.
    present = own.entered | (estimates.amount.inclusive > 0 if estimates else False)
    present[last] |= grouping.selection.rows is None
    is_short = (own.calls > 0) & (own.mean_call_s < _SHORT_INTERVALS * series.interval_s) & (not info.synchronous)
    active_s = np.append(own.active_s[:last], active.length[last] if active else 0.0)
    shared = np.append(_fractions(own.active_s - own.alone_s, active_s)[:last], 0.0)
    figures = np.full((9, len(grouping)), np.nan)
    exclusive, inclusive, low, high, whole_rate, rate, coverage, value_s, estimate_s = figures
    coverage[:] = _fractions(active.covered, active_s) if active else 0.0
    if estimates and active:
        exclusive[:], inclusive[:] = estimates.amount
        estimate_s[:] = np.where(own.entered, active.seconds, everyone.active_s)
        estimate_s[last] = estimates.rest_s or active.seconds[last]
        value_s[:] = estimates.seconds.inclusive if estimates.seconds else estimate_s
        if estimates.bounds:
            low[:], high[:] = estimates.bounds
        if series.kind == "counter":
            was_read = estimates.is_exact and grouping.clock == WALL
            whole_rate[:] = _ratios(np.where(was_read & own.entered, inclusive, active.amount), active.seconds)
            rate[:] = whole_rate if info.averaged else _ratios(inclusive, estimate_s)
            if estimates.basis == EVENTS and grouping.clock == CPU:
                # The count and the time come from different samples, and those of time may be too few to divide by.
                rate[estimate_s < FEWEST_SAMPLES * grouping.rows.period_s] = np.nan
    amounts = inclusive.copy()
    if estimates and estimates.seconds and series.kind == "gauge":
        exclusive[:], inclusive[:] = map(_ratios, estimates.amount, estimates.seconds)

    rows, tallies, chosen = [], {}, np.flatnonzero(present)
    columns = np.vstack([figures, amounts, shared, active_s, own.calls, is_short])[:, chosen]
    is_counter, addable = series.kind == "counter", index in estimator.profile.data.addable
    for group, values in zip(chosen.tolist(), np.where(np.isnan(columns), None, columns).T.tolist(), strict=True):  # type: ignore[call-overload]
        row = _Figures(*values)
        name = grouping.names[group] if group < last else None
        rows.append(
            RegionRow(
                region=name,
                series=info.name,
                host=info.host,
                package=info.package,
                box=info.box,
                location=info.location,
                calls=int(row.calls),
                exclusive=row.exclusive,
                inclusive=row.inclusive,
                rate_while_active=row.whole_rate,
                shared_fraction=row.shared,
                coverage=row.coverage,
                unit=info.unit,
                kind=series.kind,
                active_s=row.active_s,
                short=bool(row.is_short),
                addable=addable,
                estimate=row.exclusive if is_counter else None,
                estimate_low=row.low,
                estimate_high=row.high,
                estimate_inclusive=row.inclusive if is_counter else None,
                estimate_rate=row.rate,
                basis=estimates.basis if estimates else TIME,
                library_function=libraries.get(group),
                keys=grouping.keys[group],
            )
        )
        tallies[name] = _tallies(row, is_counter, info.averaged, estimator.fitted)
    return _SeriesRows(rows, tallies)


class _Figures(NamedTuple):
    exclusive: float | None
    inclusive: float | None
    low: float | None
    high: float | None
    whole_rate: float | None
    rate: float | None
    coverage: float | None
    value_s: float
    estimate_s: float
    amount: float | None
    shared: float | None
    active_s: float
    calls: float
    is_short: float


def _tallies(row: _Figures, is_counter: bool, averaged: bool, fitted: bool) -> tuple[Tally, Tally]:
    """The equal split's `value` divides by the row's share of the time, and an `estimate` by all its active time."""
    if row.amount is None:
        return _NOT_COUNTED, _NOT_COUNTED
    shared = Tally(row.amount, row.value_s)
    if not is_counter:
        return shared, _NOT_COUNTED
    # A clock runs at one rate for all, so a row has the whole of it.
    estimate = Tally((row.rate or 0) * row.estimate_s if averaged else row.amount, row.estimate_s)
    return estimate if fitted else shared, estimate


def _ratios(amounts: Floats, seconds: Floats) -> Floats:
    ratios: Floats = np.divide(amounts, seconds, out=np.full(len(amounts), np.nan), where=seconds > 0)
    return ratios


def _fractions(parts: Floats, wholes: Floats) -> Floats:
    return _ratios(parts, wholes).clip(0, 1).round(9)


def _metrics(binding: Binding, series: Mapping[int, _SeriesRows]) -> Iterator[RegionMetric]:
    tallies = {index: series[index].tallies for index in binding.series}
    for region in dict.fromkeys(region for by_region in tallies.values() for region in by_region):
        value, estimate = (
            binding.evaluate({index: found.get(region, (_NOTHING, _NOTHING))[kind] for index, found in tallies.items()})
            for kind in range(2)
        )
        yield RegionMetric(
            region=region,
            name=binding.derived.name,
            host=binding.host,
            package=binding.package,
            location=binding.location,
            unit=binding.derived.unit,
            value=value,
            estimate=estimate,
        )
