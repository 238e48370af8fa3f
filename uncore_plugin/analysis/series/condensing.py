"""Fewer series that stand for many, for reports that show sums over boxes and only the first series."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from uncore_plugin.analysis.series.series_data import SeriesData
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.machine.limits import MEMORY_SERIES
from uncore_plugin.trace.read.series_info import Mode

MOST_ROWS = 20_000
"""Regions times series. Up to so many are worked out whether they are shown or not."""
_MOST_NAMES = 6
"""Of counters, and of gauges."""


def condensed(data: TraceData) -> tuple[TraceData, list[str]]:
    """Of one host. Also gives warnings."""
    kinds: dict[str, dict[str, None]] = defaultdict(dict)
    for each in sorted(data.series, key=lambda each: each.info.name not in (*MEMORY_SERIES, "flops")):
        kinds[each.kind][each.info.name] = None
    kept = {name for names in kinds.values() for name in list(names)[:_MOST_NAMES]}
    places = defaultdict(list)
    for index, each in enumerate(data.series):
        if each.info.name in kept and index in data.addable:
            places[each.info.name, each.info.package, each.info.location].append(each)
    names = sum(map(len, kinds.values()))
    warning = f"Only {len(kept)} of the {names} series are divided among the regions. See --series, or --json."
    series = tuple(each for boxes in places.values() for each in _summed(boxes))
    return replace(data, series=series), [warning] * (names > len(kept))


def _summed(boxes: Sequence[SeriesData]) -> Iterator[SeriesData]:
    """Boxes that were read together and without a fault become one series."""
    first = boxes[0]

    def is_alike(each: SeriesData) -> bool:
        is_whole = each.mode is Mode.TOTAL and each.info.ours and each.info.coverage == 1 and not each.marks.gaps
        same_kind = (each.info.scale, each.info.threads, each.raw.dtype) == (first.info.scale, None, first.raw.dtype)
        return is_whole and same_kind and (each.time is first.time or np.array_equal(each.time, first.time))

    if len(boxes) == 1 or not all(map(is_alike, boxes)):
        yield from boxes
        return
    raw = np.zeros_like(first.raw)
    for each in boxes:
        raw += each.raw
    info = replace(first.info, box="", scale=first.info.scale / (len(boxes) if first.info.averaged else 1))
    yield replace(first, info=info, samples=replace(first.samples, raw=raw))
