"""Estimates all counters of one host: which are fitted together, and on which threads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from uncore_plugin.analysis.attribution.estimates import Estimates, differences, estimate, without_regions
from uncore_plugin.analysis.attribution.fitted import fit_model
from uncore_plugin.analysis.attribution.placement import place_threads
from uncore_plugin.analysis.attribution.views import View
from uncore_plugin.analysis.attribution.windows import Windows
from uncore_plugin.analysis.data import TraceData
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.series_info import SeriesInfo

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
    data: TraceData, view: View, threads: Sequence[Location], indices: Sequence[int], addable: Container[int]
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
    for places in fitted.values():
        found |= _estimate_name(data, view, places, addable)
    return found


def _estimate_name(
    data: TraceData, view: View, places: dict[_Place, list[int]], addable: Container[int]
) -> dict[int, Estimates]:
    """A place's boxes are fitted as their sum, and several readings of one counter as the one that stands for all."""
    host, found = view.host, {}
    sums: dict[_Place, Windows] = {}
    for place, indices in places.items():
        parts = (Windows.of(data.series[index]) for index in [i for i in indices if i in addable] or indices[:1])
        for part in filter(len, parts):
            whole = sums.get(place)
            sums[place] = part if whole is None else replace(whole, amount=whole.amount + part.amount_in(whole))
    packages = {package: windows for (package, _), windows in sums.items() if package is not None}
    threads = list(dict.fromkeys(thread for _, causes in sums for thread in causes))
    placed = {}
    if 1 < len(packages) == len(sums) and any(thread.package is None for thread in threads):
        placed = place_threads(host, threads, packages, data.packages_of_threads)
    for place, indices in places.items():
        package, causes = place
        weights = placed[package] if package in placed else dict.fromkeys(causes, 1.0)
        model = None
        if place in sums and sums[place].amount.any():
            model = fit_model(host, weights, sums[place].joined(host.window_s))
        for index in indices:
            series = data.series[index]
            windows = Windows.of(series)
            if model and windows.amount.any():
                found[index] = estimate(view, model, series, windows.joined(host.window_s))
            else:
                found[index] = without_regions(view, series)
    return found
