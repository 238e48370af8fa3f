"""The equal split: at each moment, the threads that are busy share a series' increase equally."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from uncore_plugin.analysis.evidence.arrays import add_by
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.fit.division import Division
from uncore_plugin.analysis.series.series_data import Floats, SeriesData
from uncore_plugin.trace.read.series_info import Mode


class EqualSplit:
    """With n(t) busy threads and a counter C(t), a segment gets the integral of dC / n over its time."""

    def __init__(self, threads: Sequence[Segments], rows: int) -> None:
        self._threads, self._rows = threads, rows
        steps = [np.diff((each.row >= 0).astype(np.int8), prepend=np.int8(0)) for each in threads]
        times = np.concatenate([[-np.inf], *(each.time[step != 0] for each, step in zip(threads, steps, strict=True))])
        order = np.argsort(times, kind="stable")
        self._changes = times[order]
        self._busy = np.cumsum(np.concatenate([[0], *(step[step != 0] for step in steps)])[order])

    def divide(self, series: SeriesData) -> Division:
        intervals = series.intervals()
        rise = None
        if series.mode is Mode.LEVEL:
            rise = np.where(intervals.left_out, 0, np.diff(series.values)) * intervals.covered
        amount, rest = self._shares(series.time, intervals.amount, rise)
        seconds, rest_s = self._shares(series.time, intervals.seconds, None)
        stray = intervals.stray if series.kind == "counter" else 0.0
        return Division(amount=amount, rest=rest + stray, seconds=seconds, rest_s=rest_s)

    def _shares(self, edges: Floats, increases: Floats, rise: Floats | None) -> tuple[Floats, float]:
        """Each row's share of the `increases` between `edges`, and what came while no thread was busy."""
        at_changes = cumulative(edges, increases, rise, np.append(self._changes, np.inf))
        between = np.diff(at_changes)
        part = np.divide(1, self._busy, out=np.zeros(len(between)), where=self._busy > 0)
        before = np.append(0, np.cumsum(between * part))
        by_row = np.zeros(self._rows)
        for each in self._threads:
            last = np.searchsorted(self._changes, each.time, "right") - 1
            so_far = before[last] + (cumulative(edges, increases, rise, each.time) - at_changes[last]) * part[last]
            add_by(each.row[:-1], np.diff(so_far), by_row)
        return by_row, float(between[self._busy == 0].sum())


def cumulative(edges: Floats, increases: Floats, rise: Floats | None, times: Floats) -> Floats:
    """The sum of the increases up to each time. Within an interval the rate is even, or changes linearly by `rise`."""
    interval = np.clip(np.searchsorted(edges, times, "right") - 1, 0, len(increases) - 1)
    length = np.diff(edges)[interval]
    progress = np.divide(times - edges[interval], length, out=1.0 * (times >= edges[-1]), where=length > 0).clip(0, 1)
    sums: Floats = np.append(0, np.cumsum(increases))[interval] + progress * increases[interval]
    return sums if rise is None else sums + rise[interval] * progress * (progress - 1) / 2
