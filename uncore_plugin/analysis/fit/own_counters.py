"""A thread's own counter, which was read at its entries and exits: each call has the difference."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from uncore_plugin.analysis.evidence.arrays import sums_by
from uncore_plugin.analysis.evidence.events import OwnEvents, Portions
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.series.limits import NO_TRAFFIC
from uncore_plugin.analysis.series.series_data import Floats, SeriesData

_RAW_EVENT = re.compile(r"r[0-9a-f]+")
"""As `env --thread-events` names them. On Zen 2 and 3 the reads from memory are the sum of several."""


def differences(series: SeriesData, increases: Floats, segments: Segments, rows: int) -> Floats:
    """Each row's part of `increases`, which go by the series' intervals."""
    return sums_by(segments.row[:-1], by_segment(series, increases, segments), rows)


def by_segment(series: SeriesData, increases: Floats, segments: Segments) -> Floats:
    """Each segment's part, but for the last, which has no length.

    A reading's place among the thread's events settles which side of it an event with the same time stamp is on.
    """
    edges, before, time = series.time, series.samples.positions, segments.time
    interval = np.clip(np.searchsorted(before, np.arange(len(time)), "right") - 1, 0, len(increases) - 1)
    length = np.diff(edges)[interval]
    progress = np.divide(time - edges[interval], length, out=np.zeros(len(time)), where=length > 0).clip(0, 1)
    progress[: before[0]] = 0
    progress[before[-1] :] = 1
    so_far: Floats = (np.cumsum(increases) - increases)[interval] + progress * increases[interval]
    return np.diff(so_far)


def within_calls(rows: Rows, exact: Floats, fitted: Floats, rest: float) -> Floats:
    """Divide each call's `exact` amount among the stacks that were sampled in it, in the proportions of `fitted`.

    The stacks outside calls get what the fit gave them, but no more than the `rest` that the calls leave.
    """
    amounts, outside = exact.copy(), rows.first_sampled + np.flatnonzero(rows.call_of_sampled < 0)
    rows.hand_to_stacks(amounts, fitted)
    amounts[outside] = fitted[outside] * min(1.0, max(rest, 0) / (float(fitted[outside].sum()) or 1))
    return amounts


def as_events(counters: Iterable[tuple[SeriesData, int]], rows: Rows) -> list[OwnEvents]:
    """The threads' counters, each with the thread that read it, as evidence for other series. Clocks are none."""
    found: dict[str, dict[int, Portions]] = defaultdict(dict)
    for series, thread in counters:
        if series.info.unit not in NO_TRAFFIC and len((segments := rows.marked[thread]).time) > 1:
            amounts = np.maximum(by_segment(series, series.intervals().amount, segments), 0)
            found[series.info.name][thread] = Portions(np.ascontiguousarray(segments.time), segments.row[:-1], amounts)
    if len(raw := [own for name, own in found.items() if _RAW_EVENT.fullmatch(name)]) > 1:
        found["the sum of the raw events"] = {
            thread: each._replace(amount=np.sum([own[thread].amount for own in raw if thread in own], axis=0))
            for thread, each in raw[0].items()
        }
    return [OwnEvents(name=name, threads=own, is_sampled=False, rows=len(rows)) for name, own in found.items()]
