"""Fits all counters of one host: which are fitted together, and on which threads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.evidence.design import Design
from uncore_plugin.analysis.evidence.threads import Thread
from uncore_plugin.analysis.fit.fitting import Ceilings, Counter, fit_counters
from uncore_plugin.analysis.fit.model import Model
from uncore_plugin.analysis.fit.parallel import in_parallel
from uncore_plugin.analysis.fit.placement import place_threads
from uncore_plugin.analysis.series.limits import NO_TRAFFIC
from uncore_plugin.analysis.series.series_data import Floats, SeriesData
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.series.windows import Windows, sum_of
from uncore_plugin.machine.limits import MEMORY_SERIES
from uncore_plugin.trace.read.series_info import SeriesInfo


class Place(NamedTuple):
    package: int | None
    causes: tuple[int, ...]
    """The threads that may have caused its counts."""


class _Family(NamedTuple):
    """The series of one place that share a limit: those of one name, or a memory's reads and writes."""

    by_name: Sequence[Sequence[int]]
    weights: Floats
    limit: Ceilings


def sharing(info: SeriesInfo, threads: Sequence[Thread]) -> tuple[int, ...]:
    """Those of the host's threads that the trace scopes a series to."""

    def shares(thread: Thread) -> bool:
        if info.threads is not None:
            return any(location.id in info.threads for location in thread.locations)
        is_there = None in (thread.package, info.package) or thread.package == info.package
        return is_there and thread.locations[0].runs_on_cpu

    return tuple(number for number, thread in enumerate(threads) if shares(thread))


def causes_of(info: SeriesInfo, threads: Sequence[Thread]) -> tuple[int, ...]:
    """As `sharing`, but a package's count is caused by all its threads, whichever of them has read it."""
    return sharing(replace(info, threads=None) if info.socket_wide else info, threads)


def fit_host(data: TraceData, design: Design, indices: Iterable[int], limits: Mapping[int, float]) -> dict[int, Model]:
    """Return the models of those series that have moved something. `limits` are the packages' memory bandwidths."""
    families: dict[str, dict[Place, dict[str, list[int]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for index in indices:
        info = data.series[index].info
        if causes := causes_of(info, design.rows.threads):
            families[info.name.replace("_write_", "_read_")][Place(info.package, causes)][info.name].append(index)
    placed = list(in_parallel(lambda places: _placed(data, design, places, limits), families.values()))
    fitted = in_parallel(lambda family: _fit_family(data, design, family), chain.from_iterable(placed))
    return {index: model for models in fitted for index, model in models.items()}


def parts_of(data: TraceData, indices: Sequence[int]) -> list[SeriesData]:
    """Those series of one name and place that add up to its count: its boxes, or one of several readings."""
    return [data.series[index] for index in [each for each in indices if each in data.addable] or indices[:1]]


def _placed(
    data: TraceData, design: Design, places: Mapping[Place, Mapping[str, list[int]]], limits: Mapping[int, float]
) -> list[_Family]:
    """Give the places of one family their threads."""
    threads = sorted({thread for place in places for thread in place.causes})
    info = next(data.series[found[0]].info for names in places.values() for found in names.values())
    may_saturate = info.unit == "B" or (info.package is not None and info.unit not in NO_TRAFFIC)
    weights: dict[int, Floats] = {}
    is_by_package = 1 < len({place.package for place in places} - {None}) == len(places)
    if is_by_package and any(design.rows.threads[thread].package is None for thread in threads):
        sums = {
            place.package: sum_of(part for found in names.values() for part in parts_of(data, found))
            for place, names in places.items()
        }
        if packages := {package: whole for package, whole in sums.items() if whole and package is not None}:
            weights = place_threads(design, threads, packages, data.packages_of_threads, may_saturate)
    families = []
    for (package, causes), names in places.items():
        everyone = np.isin(np.arange(len(design.rows.threads)), causes).astype(np.float64)
        own, limit = everyone, None
        if package is not None:
            own = weights.get(package, everyone)
            limit = limits.get(package) if set(names) in (set(MEMORY_SERIES[:2]), {MEMORY_SERIES[2]}) else None
        families.append(_Family(list(names.values()), own, Ceilings(may_saturate, limit)))
    return families


def _fit_family(data: TraceData, design: Design, family: _Family) -> dict[int, Model]:
    found: list[tuple[Sequence[int], Counter]] = []
    for indices in family.by_name:
        parts = parts_of(data, indices)
        if (whole := sum_of(parts)) and whole.amount.any():
            found.append((indices, Counter(whole.joined(design.window_s), sum(map(peak_rate, parts)))))
    if all(counter.windows.lie_as(found[0][1].windows) for _, counter in found):
        together, limit = [found] if found else [], family.limit
    else:
        together, limit = [[each] for each in found], family.limit._replace(rate=None)
    models: dict[int, Model] = {}
    for some in together:
        fitted = fit_counters(design, family.weights, [counter for _, counter in some], limit)
        models |= {index: model for (indices, _), model in zip(some, fitted, strict=True) for index in indices}
    return models


def peak_rate(series: SeriesData) -> float:
    """The one that the report shows, or that of any window where it shows none."""
    peak = series.sums.peak_rate or 0.0
    return peak if peak > 0 else float(Windows.of(series).rate.max(initial=0))
