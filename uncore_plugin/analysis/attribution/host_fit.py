"""Estimates all counters of one host: which are fitted together, and on which threads."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from uncore_plugin.analysis.attribution.estimates import Estimates, differences, estimate, moved_within, without_regions
from uncore_plugin.analysis.attribution.fitted import fit_model
from uncore_plugin.analysis.attribution.placement import place_threads
from uncore_plugin.analysis.attribution.views import View
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.series.windows import Windows
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.series_info import SeriesInfo

_MOST_WORKERS = 2
"""Each holds a table and the rates of all stays, and Python's own share of the work does not run in parallel."""
_Place = tuple[int | None, tuple[Location, ...]]
"""A package, and the threads that may have caused its counts."""


def sharing(info: SeriesInfo, threads: Sequence[Location]) -> tuple[Location, ...]:
    """Those of the host's threads that the trace scopes a series to."""
    if info.threads is not None:
        return tuple(thread for thread in threads if thread.id in info.threads)
    return tuple(
        thread
        for thread in threads
        if thread.runs_on_cpu and (None in (thread.package, info.package) or thread.package == info.package)
    )


def estimate_all(
    data: TraceData, view: View, threads: Sequence[Location], indices: Sequence[int], near_limit: Mapping[int, Windows]
) -> dict[int, Estimates]:
    """By series. Gauges, and series that were not counted, have none."""
    found: dict[int, Estimates] = {}
    fitted: dict[str, dict[_Place, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in indices:
        series, info = data.series[index], data.series[index].info
        if series.kind != "counter" or not series.counted:
            continue
        causes = sharing(replace(info, threads=None) if info.socket_wide else info, threads)
        if not causes:
            found[index] = without_regions(view, series)
        elif info.synchronous and not info.socket_wide and not view.regions.period_s:
            found[index] = differences(view, series, causes[0], view.regions.threads[causes[0]]["time"])
        else:
            fitted[info.name][info.package, causes].append(index)
    with ThreadPoolExecutor(min(_MOST_WORKERS, len(os.sched_getaffinity(0)))) as pool:
        counters = pool.map(lambda places: _counters(data, view, places), fitted.values())
        for estimates in pool.map(lambda each: _estimate(data, view, each, near_limit), chain.from_iterable(counters)):
            found |= estimates
    return found


class _Counter(NamedTuple):
    """What is fitted once: a place's boxes as their sum, or several readings of one counter as one of them."""

    series: Sequence[int]
    parts: Sequence[int]
    """Those of the series that add up to it."""
    weights: Mapping[Location, float]


def sum_of(data: TraceData, parts: Sequence[int]) -> Windows | None:
    whole = None
    for part in filter(len, (Windows.of(data.series[index]) for index in parts)):
        whole = part if whole is None else replace(whole, amount=whole.amount + part.amount_in(whole))
    return whole


def _counters(data: TraceData, view: View, places: Mapping[_Place, list[int]]) -> list[_Counter]:
    """Those of one name."""
    parts = {place: [index for index in found if index in data.addable] or found[:1] for place, found in places.items()}
    threads = list(dict.fromkeys(thread for _, causes in places for thread in causes))
    numbers = {package for package, _ in places}
    placed: dict[int | None, Mapping[Location, float]] = {}
    if 1 < len(numbers - {None}) == len(places) and any(thread.package is None for thread in threads):
        sums = {place[0]: sum_of(data, parts[place]) for place in places}
        if packages := {package: whole for package, whole in sums.items() if whole and package is not None}:
            placed.update(place_threads(view.host, threads, packages, data.packages_of_threads).items())
    return [
        _Counter(found, parts[package, causes], placed[package] if package in placed else dict.fromkeys(causes, 1.0))
        for (package, causes), found in places.items()
    ]


def _estimate(
    data: TraceData, view: View, counter: _Counter, near_limit: Mapping[int, Windows]
) -> dict[int, Estimates]:
    host, whole = view.host, sum_of(data, counter.parts)
    model = fit_model(host, counter.weights, whole.joined(host.window_s)) if whole and whole.amount.any() else None
    found = {}
    for index in counter.series:
        series = data.series[index]
        windows = Windows.of(series)
        if model and windows.amount.any():
            windows = windows.joined(host.window_s)
            found[index] = estimate(view, model, series, windows)
            if index in near_limit:
                found[index] = replace(found[index], near_limit=moved_within(view, model, windows, near_limit[index]))
        else:
            found[index] = without_regions(view, series)
    return found
