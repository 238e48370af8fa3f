"""What was read from a trace, as one immutable value. All analysis is functions of it."""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.otf2_read import ReadError
from uncore_plugin.analysis.marks import MarkIndex
from uncore_plugin.analysis.metrics import addable
from uncore_plugin.analysis.selection import Part
from uncore_plugin.analysis.series import SeriesData
from uncore_plugin.trace.format.addresses import AddressProfile, load_profile
from uncore_plugin.trace.format.members import Role
from uncore_plugin.trace.read.contexts import Context, read_contexts, read_periods
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.notes import about_archive
from uncore_plugin.trace.read.reader import Events, Progress, Samples, TraceReader, no_progress
from uncore_plugin.trace.read.series_info import SeriesInfo


@dataclass(frozen=True, eq=False)
class CallStacks:
    threads: Mapping[Location, NDArray[np.void]]
    """Each thread's `STACK_SAMPLE`s."""
    contexts: Mapping[int, Context]
    period_s: float


@dataclass(frozen=True, eq=False, kw_only=True)
class TraceData:
    path: Path
    part: Part
    """What was asked for."""
    simulated: bool
    series: tuple[SeriesData, ...]
    threads: Mapping[Location, Events]
    """Those that entered a region."""
    links: Mapping[Location, NDArray[np.void]]
    """The records that tie threads to those that forked or created them."""
    packages_of_threads: Mapping[int, Mapping[int, float]]
    """By location, the share of its time on each package, where the recording noted that."""
    region_names: tuple[str, ...]
    kernels: frozenset[int]
    """The regions that one thread enters and others work for."""
    work: Mapping[SeriesInfo, Samples]
    """The amounts of work that threads have reported, and their models."""
    stacks: CallStacks | None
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

    @cached_property
    def addable(self) -> frozenset[int]:
        """The series that can be added up without counting anything twice."""
        infos, by_name = self.infos, defaultdict(list)
        for index, info in enumerate(infos):
            by_name[info.host, info.name].append(index)
        spans = [float(each.time[-1] - each.time[0]) if each.counted else 0.0 for each in self.series]
        return frozenset(index for indices in by_name.values() for index in addable(infos, indices, spans))


def load(path: str | os.PathLike[str], part: Part, progress: Progress = no_progress) -> TraceData:
    threads: dict[Location, Events] = {}
    links, sampled = {}, {}
    with TraceReader(path) as archive:
        part.check(archive)
        found = {info: _nothing(info) for info in archive.announced if part.wants(info)}
        for batch in archive.batches(part.wants, start=part.start, end=part.end, whole=True, progress=progress):
            found.update(batch.samples)
            if len(batch.events):
                threads[batch.location] = batch.events
            if len(batch.links):
                links[batch.location] = batch.links
            if len(batch.stack_samples):
                sampled[batch.location] = batch.stack_samples
        with archive.blaming(archive.anchor.with_suffix(".def")):
            packages_of_threads = archive.definitions.packages_of_threads()
            stacks = _call_stacks(archive, sampled) if sampled else None
    marks = MarkIndex(found, found)
    series = tuple(SeriesData(info, found[info], marks.of(info), part.mode_of(info)) for info in _in_order(found))
    addresses = load_profile(archive.anchor.parent)
    times = [each.time for each in series] + [events["time"] for events in (*threads.values(), *sampled.values())]
    first = min((float(time[0]) for time in times if len(time)), default=0.0)
    last = max((float(time[-1]) for time in times if len(time)), default=first)
    notes = [*about_archive(archive), *(addresses.warnings if addresses else ())]
    windowed = math.isfinite(part.start) or math.isfinite(part.end)
    if addresses and windowed:
        notes.append("The address profile has no times, so it covers the whole recording and not only the window.")
    work = {info: samples for info, samples in found.items() if info.role is Role.WORK}
    if work and windowed:
        notes.append("The window cuts calls but not their work, so counts per unit are right only if it holds many.")
    if windowed and not any(map(len, times)):
        length = archive.definitions.length / archive.definitions.resolution
        notes.append(f"Nothing lies in the time window. The trace lasts {length:.6g} s.")
    return TraceData(
        path=archive.anchor,
        part=part,
        simulated=archive.simulated,
        series=series,
        threads=MappingProxyType(threads),
        links=MappingProxyType(links),
        packages_of_threads=MappingProxyType(packages_of_threads),
        region_names=archive.region_names,
        kernels=archive.kernels,
        work=MappingProxyType(work),
        stacks=stacks,
        addresses=addresses,
        span=(first, last),
        hosts=tuple(dict.fromkeys(location.host for location in archive.definitions.locations.values())),
        date_ns=archive.definitions.realtime_ns,
        properties=MappingProxyType(archive.own_properties()),
        notes=tuple(notes),
    )


def _call_stacks(archive: TraceReader, threads: Mapping[Location, NDArray[np.void]]) -> CallStacks:
    contexts = read_contexts(archive.definitions, ours=archive.own_property("FORMAT_VERSION") is not None)
    if any(not contexts.keys() >= set(np.unique(samples["context"]).tolist()) for samples in threads.values()):
        raise ReadError("a sample names a calling context that is not defined")
    longest = max(threads.values(), key=len)
    period = read_periods(archive.definitions).get(int(longest["generator"][0]))
    if period is None:
        gaps = np.concatenate([np.diff(samples["time"]) for samples in threads.values()])
        period = float(np.median(gaps[gaps > 0])) if gaps.any() else 1 / archive.definitions.resolution
    return CallStacks(MappingProxyType(threads), MappingProxyType(contexts), period)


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
