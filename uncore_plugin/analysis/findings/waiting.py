"""Regions and functions that move nothing and end when other threads do, such as a program's own spin wait."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from uncore_plugin._units import count, percent
from uncore_plugin.analysis.evidence.arrays import looked_up
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.profile.presence import spans_of
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.ranking import Ranking, total_times
from uncore_plugin.analysis.summary.records import CPU, Finding, RegionTime

_MUCH_TIME = 0.25
_NOTHING, _AT_MOST = 0.04, 0.25
"""A wait's estimate and its upper bound stay below these shares of the other regions' intensity."""
_BESIDE_OTHERS = 0.5
_MOST_THREADS, _MOST_CALLS = 64, 500
_KNOWN_WAIT = re.compile(
    r"P?MPI_(?:Barrier|Wait|Recv|Probe|Allreduce|Bcast|Sendrecv)\w*|!\$omp .*barrier.*", re.IGNORECASE
)


def waits(ranking: Ranking, times: Sequence[RegionTime], grouping: Grouping) -> Iterator[Finding]:
    """A region that only computes moves nothing either. So it must be a known wait, or end as a wait does."""
    rows, spans = {row.region: row for row in ranking.rows}, total_times(times)
    all_s = sum(each.exclusive_s for each in spans)
    doubtful = sum((row.exclusive or 0) - (row.low or 0) for row in ranking.rows if row.region is not None)
    found = []
    for span in sorted(spans, key=lambda each: -each.inclusive_s):
        row, share = rows.get(span.region), span.inclusive_s / (all_s or 1)
        if not row or row.high is None or not _MUCH_TIME <= share < 0.999 or (row.coverage or 0) < 0.5:
            continue
        moved = row.inclusive or 0
        at_most = row.high if span.exclusive_s > 0.99 * span.inclusive_s else moved + doubtful
        as_others = (ranking.total - moved) * share / (1 - share)
        is_idle = moved < _NOTHING * as_others and at_most < _AT_MOST * as_others
        if not is_idle or (row.shared_fraction or 0) < _BESIDE_OTHERS:
            continue
        is_known = _KNOWN_WAIT.fullmatch(span.region) is not None
        if is_known or _ends_with_others(grouping, grouping.names.index(span.region)):
            found.append((is_known, span, moved))
    # Sampled callers and callees of one wait all qualify, and would say the same again.
    known = [each for each in found if each[0]]
    for _, span, moved in (known or found)[: 1 if grouping.clock == CPU else None]:
        text = (
            f"Threads wait in {span.region} while others work: it takes {percent(span.inclusive_s / all_s)} of their "
            f"time and {percent(moved / ranking.total)} of the count ({count(moved, ranking.unit)}). Spread the "
            "work more evenly; `report --by rank` or `--by thread` shows who has the most."
        )
        yield Finding("waiting", span.region, text)


def _ends_with_others(grouping: Grouping, group: int) -> bool:
    """Whether its calls end far nearer to another thread's change of region than they begin, or than chance has it."""
    threads, period_s = (
        list(grouping.segments.values())[:_MOST_THREADS],
        grouping.rows.period_s * (grouping.clock == CPU),
    )
    times = [each.time[np.diff(looked_up(grouping.group, each.row), prepend=-2) != 0] for each in threads]
    gaps, lengths = [], []
    for number, each in enumerate(threads):
        spans = spans_of(grouping, each)
        starts, ends = spans.start[spans.group == group], spans.end[spans.group == group]
        kept = slice(None, None, 1 + len(starts) // _MOST_CALLS)
        moments = np.array([starts[kept], ends[kept], (0.382 * starts + 0.618 * ends)[kept]])
        others = [_distances(moments, each) for other, each in enumerate(times) if other != number]
        gaps += [np.min(others, axis=0)] if others else []
        lengths += [(ends - starts)[kept]] if others else []
    length = np.concatenate([[], *lengths])
    if not length.any():
        return False
    at_start, at_end, inside = np.concatenate(gaps, axis=1)
    in_step = (at_end <= 0.3 * inside) & (at_end <= np.maximum(0.5 * at_start, 0.002 * length + period_s))
    return bool(length @ in_step >= 0.6 * length.sum())


def _distances(moments: Floats, times: Floats) -> Floats:
    after = np.searchsorted(times, moments)
    nearest: Floats = np.minimum(*(np.abs(times.take(at, mode="clip") - moments) for at in (after - 1, after)))
    return nearest
