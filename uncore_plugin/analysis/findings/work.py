"""Counts for each unit of the work that regions have reported, beside the program's own model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.series.marks import mark_spans
from uncore_plugin.analysis.series.series_data import Floats, SeriesData
from uncore_plugin.analysis.series.totals import ratio
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.summary.ranking import Ranking
from uncore_plugin.analysis.summary.records import RegionTime, RegionWork

_MEMORY = ("memory reads plus writes", "memory_bytes")
"""The rankings that a model is about."""
_WHOLE = 0.995
"""A region's coverage from which all its work counts, whenever it was reported."""


@dataclass
class _Sums:
    amount: float = 0.0
    modelled: float = 0.0
    """The part of the amount that came with a model."""
    model_bytes: float = 0.0

    def add(self, amounts: Floats, models: Floats) -> None:
        self.amount += float(amounts.sum())
        self.modelled += float(amounts[models > 0].sum())
        self.model_bytes += float(models.sum())


def work_of(
    data: TraceData, rankings: Sequence[Ranking], times: Sequence[RegionTime]
) -> tuple[list[RegionWork], list[str]]:
    """A row for each region, unit and counter, and warnings. `rankings` and `times` are those of marked regions."""
    entered = {each.region for each in times}
    whole, counted = _add_up(data)
    counters = [
        (ranking, {row.region: row for row in ranking.rows})
        for ranking in rankings
        if ranking.kind == "counter" and any(row.part is not None for row in ranking.rows)
    ]
    rows: list[RegionWork] = []
    partly: list[str] = []
    for (region, unit), sums in whole.items():
        before = len(rows)
        for ranking, by_region in counters:
            if not (row := by_region.get(region)):
                continue
            is_whole = row.coverage is None or row.coverage >= _WHOLE
            partly += [] if is_whole else [region]
            used = sums if is_whole else counted[region, unit]
            per_unit = ratio(row.inclusive, used.amount) if row.coverage != 0 else None
            model = ratio(used.model_bytes, used.modelled) if ranking.name in _MEMORY else None
            over_model = ratio(per_unit, model) if model else None
            figures = per_unit, model, over_model
            rows.append(RegionWork(region, unit, sums.amount, used.amount, ranking.name, ranking.unit, *figures))
        if len(rows) == before:
            rows.append(RegionWork(region, unit, sums.amount, 0.0, None, "", None, None, None))
    return rows, list(_warnings(partly, [region for region, _ in whole if region not in entered]))


def _add_up(data: TraceData) -> tuple[dict[tuple[str, str], _Sums], dict[tuple[str, str], _Sums]]:
    """By region and unit: all work, and that which was reported while its host's counters ran."""
    counters = {each.info.host: each for each in data.series if each.counted and each.kind == "counter"}
    whole: dict[tuple[str, str], _Sums] = defaultdict(_Sums)
    counted: dict[tuple[str, str], _Sums] = defaultdict(_Sums)
    models = {
        (info.recorder, str(info.details.get("of")), str(info.details.get("unit"))): samples.raw
        for info, samples in data.work.items()
        if info.details.get("model")
    }
    for info, samples in data.work.items():
        if not info.details.get("model"):
            key = str(info.details.get("of")), str(info.details.get("unit"))
            expected = models.get((info.recorder, *key))
            if expected is None or len(expected) != len(samples.raw):
                expected = np.zeros(len(samples.raw))
            running = _was_counting(counters.get(info.host), samples.time)
            whole[key].add(samples.raw, expected)
            counted[key].add(samples.raw[running], expected[running])
    return whole, counted


def _was_counting(series: SeriesData | None, time: Floats) -> NDArray[np.bool_]:
    if series is None:
        return np.zeros(len(time), bool)
    running: NDArray[np.bool_] = (time >= series.time[0]) & (time <= series.time[-1])
    for starts, ends in map(mark_spans, series.marks.pauses):
        running &= np.searchsorted(np.sort(starts), time) <= np.searchsorted(ends, time)
    return running


def _warnings(partly: Sequence[str], unentered: Sequence[str]) -> Iterator[str]:
    if partly:
        yield (
            f"Regions with work were counted for only a part of their time, such as {partly[0]!r:.60}. Only the work "
            "that they reported in that part is used. That is right if they report it often, or pause between calls."
        )
    if unentered:
        yield (
            f"Work was reported for regions that were not entered, such as {unentered[0]!r:.60}, so it has no counts. "
            "Use the name that the region was begun with."
        )


def joined_work(rows: Sequence[RegionWork]) -> list[RegionWork]:
    """The rows of several hosts, as one for each region, unit and counter."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.region, row.unit, row.series].append(row)

    def mean(found: Sequence[RegionWork], figure: str) -> float | None:
        pairs = [(value, row.counted_amount) for row in found if (value := getattr(row, figure)) is not None]
        return ratio(sum(value * weight for value, weight in pairs), sum(weight for _, weight in pairs))

    def joined(found: Sequence[RegionWork]) -> RegionWork:
        per_unit, model = mean(found, "per_unit"), mean(found, "model_per_unit")
        return replace(
            found[0],
            amount=sum(row.amount for row in found),
            counted_amount=sum(row.counted_amount for row in found),
            per_unit=per_unit,
            model_per_unit=model,
            over_model=ratio(per_unit, model) if model else None,
        )

    return [joined(found) if found[1:] else found[0] for found in alike.values()]
