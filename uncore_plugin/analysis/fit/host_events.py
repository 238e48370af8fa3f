"""Finds the series of a host that the threads' own events divide, and each package's part of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.evidence.arrays import sums_by
from uncore_plugin.analysis.evidence.design import Design
from uncore_plugin.analysis.evidence.events import OwnEvents
from uncore_plugin.analysis.fit.event_fit import EventModel, fit_events
from uncore_plugin.analysis.fit.host_fit import Place, causes_of, parts_of
from uncore_plugin.analysis.fit.parallel import in_parallel
from uncore_plugin.analysis.fit.placement import known_shares, place_threads
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.series.windows import Windows, sum_of
from uncore_plugin.machine.limits import MEMORY_SERIES


class EventShare(NamedTuple):
    """One series' part of a model."""

    model: EventModel
    of_threads: Floats
    """By thread, the part of its amount that the series has."""
    elsewhere: float = 0.0
    """The share of the model's amount that went to a package on which its thread did not run, as far as that shows."""


def fit_host_events(
    data: TraceData, design: Design, indices: Iterable[int], sources: Sequence[OwnEvents]
) -> dict[int, EventShare]:
    """A thread's traffic can go to any package, so the series of one name are fitted as their sum."""
    is_writes = {index: data.series[index].info.name == MEMORY_SERIES[1] for index in indices}
    found = _fit_pools(data, design, [index for index in is_writes if not is_writes[index]], sources, None)
    of_reads = (share.model for index, share in found.items() if data.series[index].info.name == MEMORY_SERIES[0])
    return found | _fit_pools(data, design, filter(is_writes.get, is_writes), sources, next(of_reads, None))


def _fit_pools(
    data: TraceData, design: Design, indices: Iterable[int], sources: Sequence[OwnEvents], reads: EventModel | None
) -> dict[int, EventShare]:
    by_name: dict[tuple[str, bool], dict[Place, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in indices if sources else ():
        info = data.series[index].info
        by_name[info.name, info.package is None][Place(info.package, causes_of(info, design.rows.threads))].append(
            index
        )
    pools: list[Mapping[Place, list[int]]] = []
    for places in by_name.values():
        is_by_package = len({place.package for place in places} - {None}) == len(places)
        pools += [places] if is_by_package else [{place: found} for place, found in places.items()]
    fitted = in_parallel(lambda pool: _fit_pool(data, design, pool, sources, reads), pools)
    return {index: share for shares in fitted for index, share in shares.items()}


def _fit_pool(
    data: TraceData,
    design: Design,
    pool: Mapping[Place, list[int]],
    sources: Sequence[OwnEvents],
    reads: EventModel | None,
) -> dict[int, EventShare]:
    parts = {place: parts_of(data, indices) for place, indices in pool.items()}
    whole = sum_of(part for found in parts.values() for part in found)
    info = next(iter(parts.values()))[0].info
    if not whole or not whole.amount.any() or not any(place.causes for place in pool):
        return {}
    threads = np.zeros(len(design.rows.threads))
    threads[[each for place in pool for each in place.causes]] = 1
    # One thread's counter says nothing new about another of its own.
    usable = [each for each in sources if each.is_sampled or not info.location or info.socket_wide]
    if not (model := fit_events(info, whole, threads, usable, design, is_ours=bool(data.properties), reads=reads)):
        return {}
    places = {place: own for place, found in parts.items() if (own := sum_of(found))}
    of_threads = sums_by(design.rows.thread, model.amounts(), len(threads))
    shares, elsewhere = _among_packages(data, design, places, of_threads, model.total)
    return {
        index: EventShare(
            model, shares[place] * Windows.of(data.series[index]).amount.sum() / (own.amount.sum() or 1), elsewhere
        )
        for place, own in places.items()
        for index in pool[place]
    }


def _among_packages(
    data: TraceData, design: Design, places: Mapping[Place, Windows], amounts: Floats, total: float
) -> tuple[dict[Place, Floats], float]:
    """A thread's amount is on the package where it ran, as far as that has so much. The rest went to the others.

    Also return the share of that rest.
    """
    if len(places) == 1:
        return dict.fromkeys(places, np.ones(len(amounts))), 0.0
    packages = {place.package or 0: windows for place, windows in places.items()}
    known = [known_shares(thread, data.packages_of_threads) for thread in design.rows.threads]
    if all(each or not amount for each, amount in zip(known, amounts, strict=True)):
        ran = np.array([[each.get(package, 0.0) for each in known] for package in packages])
    else:
        threads = np.flatnonzero(amounts).tolist()
        ran = np.array(list(place_threads(design, threads, packages, data.packages_of_threads, True).values()))
    has = np.array([windows.amount.sum() for windows in packages.values()])
    has *= total / has.sum()
    caused = ran @ amounts
    stays = ran * np.minimum(np.divide(has, caused, out=np.ones(len(has)), where=caused > 0), 1)[:, None]
    room = np.maximum(has - caused, 0)
    shares = stays + np.outer(room / (room.sum() or 1), np.maximum(1 - stays.sum(axis=0), 0))
    return dict(zip(places, shares, strict=True)), float(np.maximum(caused - has, 0).sum() / total)
