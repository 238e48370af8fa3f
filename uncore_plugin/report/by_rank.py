"""A breakdown's figures, and the threads' activities, divided by rank. A program without ranks goes by thread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uncore_plugin._units import percent, quantity
from uncore_plugin.analysis.evidence.own_frames import activity_of_region
from uncore_plugin.analysis.evidence.threads import Thread
from uncore_plugin.analysis.fit.parallel import one_blas_thread
from uncore_plugin.analysis.hosts.host_results import HostResults
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.profile.activities import thread_times
from uncore_plugin.analysis.profile.estimates import Estimator
from uncore_plugin.analysis.profile.filters import rank_number, select
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.profile.presence import Presence
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.trace_data import natural
from uncore_plugin.analysis.summary.ranking import Ranking
from uncore_plugin.analysis.summary.records import ACTIVITIES, OFF_CPU
from uncore_plugin.analysis.summary.summary import KEY_SEPARATOR, Breakdown, key_text
from uncore_plugin.report.divisions import counted_series
from uncore_plugin.report.tables import Table, more_rows

FIGURES = ("calls", "time", "inclusive time", "estimate", "inclusive", "low", "high")
_OF_SERIES = slice(FIGURES.index("estimate"), None)
_WHOLE = 0.995
"""A row with less coverage may have ranks whose calls were not counted at all."""
_MOST_BOUNDED = 12_000
"""Of a host's pairs of a rank and a row. Bounds take memory for each pair and each column of the fit."""


class RankFigures(NamedTuple):
    ranks: Sequence[str]
    rows: Sequence[str]
    values: Floats
    """By row, rank and place in FIGURES. NaN is unknown."""


def rank_dimension(results: Results) -> str | None:
    """`rank` if there are several, or else `thread` if there are several."""
    threads = [thread for host in results.hosts for thread in host.design.rows.threads]
    if len({thread.process for thread in threads if rank_number(thread.process) is not None}) > 1:
        return "rank"
    return "thread" if threads[1:] else None


def _name(thread: Thread, dimension: str) -> str:
    return thread.process if dimension == "rank" else thread.label


def _label(results: Results, host: HostResults, name: str) -> str:
    """Only a rank's name tells it from those on other hosts."""
    return f"{host.profile.data.hosts[0]}: {name}" if results.hosts[1:] and rank_number(name) is None else name


def _estimates(estimator: Estimator, index: int) -> list[Floats]:
    """The exclusive and the inclusive amounts of one series, and their bounds."""
    grouping, division = estimator.grouping, estimator.division(index)
    unknown = np.full(len(grouping), np.nan)
    exclusive = estimator.exclusive(division.amount, division.rest)
    bounds = estimator.bounds(index, division, exclusive, division.total) if len(grouping) <= _MOST_BOUNDED else None
    tree = grouping.calling if division.seconds is None else grouping.timing
    return [exclusive, tree.inclusive(division.amount), *(bounds or (unknown, unknown))]


def _figures(host: HostResults, grouping: Grouping, ranking: Ranking | None, fitted: bool) -> Floats:
    """By place in FIGURES, and by group."""
    presence, values = Presence(grouping, grouping.segments), np.zeros((len(FIGURES), len(grouping)))
    values[: _OF_SERIES.start] = presence.calls, presence.exclusive_s, presence.inclusive_s
    indices = counted_series(host, ranking.series or [ranking.name]) if ranking else []
    if not ranking or not indices:
        values[_OF_SERIES] = np.nan
        return values
    estimator = Estimator(host.profile, grouping, fitted)
    with one_blas_thread():
        for index in indices:
            values[_OF_SERIES] += _estimates(estimator, index)
    if any(row.region and row.coverage is not None and row.coverage < _WHOLE for row in ranking.rows):
        active = presence.while_active({index: host.profile.data.series[index] for index in indices})
        is_seen = sum(each.covered for _, each in active) + values[FIGURES.index("inclusive")] > 0
        values[_OF_SERIES, ~is_seen & presence.entered] = np.nan
    return values


def rank_figures(
    results: Results, dimension: str, breakdown: Breakdown, ranking: Ranking | None, rows: Sequence[str], room: int
) -> RankFigures:
    """Of the first `rows`, as far as there is `room` for their pairs with the ranks. `ranking` names the series."""
    query, cells = results.settings.query, dict[tuple[str, str], Floats]()
    count = sum(len({_name(each, dimension) for each in host.design.rows.threads}) for host in results.hosts)
    rows = rows[: room // count]
    absent, wanted = dict[str, Floats](), set(rows)
    for host in results.hosts:
        for whole in (each for each in host.groupings(query) if each.by == breakdown.by):
            grouping = Grouping(whole.rows, (dimension, *whole.by), whole.selection)
            values = _figures(host, grouping, ranking, query.fitted)
            nothing = np.where(np.isnan(values).all(axis=1), np.nan, 0)
            for keys, column in zip(grouping.keys[:-1], values.T, strict=False):
                rank = _label(results, host, key_text(dimension, keys[dimension]))
                absent[rank] = nothing
                if (row := KEY_SEPARATOR.join(key_text(key, keys[key]) for key in whole.by)) in wanted:
                    cells[row, rank] = cells.get((row, rank), 0) + column
    ranks = sorted(absent, key=lambda name: (rank_number(name) is None, natural(name)))
    return RankFigures(
        ranks, rows, np.array([[cells.get((row, each), absent[each]) for each in ranks] for row in rows])
    )


def activity_table(results: Results, dimension: str, top: int) -> Table:
    """Empty unless samples, or the names of regions, tell waiting from work."""
    query, seconds = results.settings.query, defaultdict[str, Floats](lambda: np.zeros(len(ACTIVITIES) + 1))
    for host in results.hosts:
        rows = host.design.rows
        if rows.threads and (rows.sampled or any(map(activity_of_region, rows.region_names))):
            selection = select(rows, query)
            times = thread_times(rows, query.own, selection.rows)
            off_cpu_s = times.off_cpu_s * (not selection.is_within)
            for number in np.flatnonzero(times.works & selection.threads).tolist():
                name = _label(results, host, _name(rows.threads[number], dimension))
                seconds[name] += np.append(times.seconds[number], off_cpu_s[number])
    names = sorted((name for name in seconds if seconds[name].any()), key=natural)
    occurs = np.any(list(seconds.values()), axis=0).tolist() if names else []
    keys = [(name, *seconds[name].tolist()) for name in names[:top]]

    def cells(own: Floats) -> list[str]:
        pairs = zip(own.tolist(), occurs, strict=True)
        return [f"{quantity(each, 's')} ({percent(each / own.sum())})" * shown for each, shown in pairs]

    return Table(
        f"Activity by {dimension}",
        (dimension, *(f">{name}" for name in (*ACTIVITIES, OFF_CPU))),
        [(name, *cells(seconds[name])) for name in names[:top]],
        more_rows(len(names), top),
        keys,
        ["The time of the threads that work for the program. Launchers and helper threads are left out."],
    )
