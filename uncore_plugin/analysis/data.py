"""What was read from a trace, as one immutable value. All analysis is functions of it."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from uncore_plugin.analysis.marks import MarkIndex
from uncore_plugin.analysis.selection import Part
from uncore_plugin.analysis.series import SeriesData
from uncore_plugin.trace.format.addresses import AddressProfile, load_profile
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.notes import about_archive
from uncore_plugin.trace.read.reader import Events, Progress, Samples, TraceReader, no_progress
from uncore_plugin.trace.read.series_info import SeriesInfo


@dataclass(frozen=True, eq=False, kw_only=True)
class TraceData:
    path: Path
    simulated: bool
    series: tuple[SeriesData, ...]
    threads: Mapping[Location, Events]
    """Those that entered a region."""
    region_names: tuple[str, ...]
    addresses: AddressProfile | None
    span: tuple[float, float]
    """The first and the last moment, in seconds from the trace's start."""
    hosts: tuple[str, ...]
    date_ns: int | None
    properties: Mapping[str, Any]
    """Our own, decoded and without their prefix."""
    notes: tuple[str, ...]

    @property
    def infos(self) -> list[SeriesInfo]:
        return [each.info for each in self.series]


def load(path: str | os.PathLike[str], part: Part, progress: Progress = no_progress) -> TraceData:
    threads: dict[Location, Events] = {}
    with TraceReader(path) as archive:
        part.check(archive)
        found = {info: _nothing(info) for info in archive.announced if part.wants(info)}
        for batch in archive.batches(part.wants, start=part.start, end=part.end, whole=True, progress=progress):
            found.update(batch.samples)
            if len(batch.events):
                threads[batch.location] = batch.events
    marks = MarkIndex(found, found)
    series = tuple(SeriesData(info, found[info], marks.of(info), part.mode_of(info)) for info in _in_order(found))
    addresses = load_profile(archive.anchor.parent)
    times = [each.time for each in series] + [events["time"] for events in threads.values()]
    first = min((float(time[0]) for time in times if len(time)), default=0.0)
    last = max((float(time[-1]) for time in times if len(time)), default=first)
    notes = [*about_archive(archive), *(addresses.warnings if addresses else ())]
    if not any(map(len, times)) and (math.isfinite(part.start) or math.isfinite(part.end)):
        length = archive.definitions.length / archive.definitions.resolution
        notes.append(f"Nothing lies in the time window. The trace lasts {length:.6g} s.")
    return TraceData(
        path=archive.anchor,
        simulated=archive.simulated,
        series=series,
        threads=MappingProxyType(threads),
        region_names=archive.region_names,
        addresses=addresses,
        span=(first, last),
        hosts=tuple(dict.fromkeys(location.host for location in archive.definitions.locations.values())),
        date_ns=archive.definitions.realtime_ns,
        properties=MappingProxyType(archive.own_properties()),
        notes=tuple(notes),
    )


def _nothing(info: SeriesInfo) -> Samples:
    return Samples(np.empty(0), np.empty(0, info.dtype), np.empty(0, np.int64))


def natural(text: str) -> list[Any]:
    """Sorts `node2` before `node10`."""
    return [(len(part), part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", text))]


def _in_order(found: Iterable[SeriesInfo]) -> list[SeriesInfo]:
    """By host, then name as the trace first has it, then place."""
    infos = [info for info in found if not info.role]
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(info.name for info in infos))}
    return sorted(
        infos,
        key=lambda s: (
            natural(s.host),
            ranks[s.name],
            s.package is None,
            s.package,
            natural(s.box),
            natural(s.location),
        ),
    )
