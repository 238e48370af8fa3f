"""What was read from a trace, as one immutable value. All analysis is functions of it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.series.call_stacks import CallStacks
from uncore_plugin.analysis.series.metrics import addable
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.series.series_data import SeriesData
from uncore_plugin.trace.format.addresses import AddressProfile
from uncore_plugin.trace.format.run import Run
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import Events, Samples
from uncore_plugin.trace.read.series_info import SeriesInfo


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
    run: Run | None = None

    @property
    def infos(self) -> list[SeriesInfo]:
        return [each.info for each in self.series]

    @property
    def times(self) -> list[NDArray[np.float64]]:
        sampled = self.stacks.threads.values() if self.stacks else ()
        return [each.time for each in self.series] + [each["time"] for each in (*self.threads.values(), *sampled)]

    @cached_property
    def addable(self) -> frozenset[int]:
        """The series that can be added up without counting anything twice."""
        infos, by_name = self.infos, defaultdict(list)
        for index, info in enumerate(infos):
            by_name[info.host, info.name].append(index)
        spans = [float(each.time[-1] - each.time[0]) if each.counted else 0.0 for each in self.series]
        return frozenset(index for indices in by_name.values() for index in addable(infos, indices, spans))


def span_of(times: Iterable[NDArray[np.float64]]) -> tuple[float, float] | None:
    spans = [(float(time[0]), float(time[-1])) for time in times if len(time)]
    return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None


def by_host(data: TraceData) -> list[TraceData]:
    """Each host's part, in the order of their names. What is about the whole trace is in none."""
    series, threads, sampled, work = (defaultdict[str, list[Any]](list) for _ in range(4))
    for each in data.series:
        series[each.info.host].append(each)
    for found, pairs in (
        (threads, data.threads),
        (sampled, data.stacks.threads if data.stacks else {}),
        (work, data.work),
    ):
        for key, value in pairs.items():
            found[key.host].append((key, value))
    hosts = sorted({*series, *threads, *sampled, *work}, key=natural)
    if len(hosts) < 2:
        return [data]
    return [
        replace(
            data,
            series=tuple(series[host]),
            threads=dict(threads[host]),
            stacks=data.stacks.of(dict(sampled[host])) if data.stacks and sampled[host] else None,
            work=dict(work[host]),
            hosts=(host,),
        )
        for host in hosts
    ]


def natural(text: str) -> list[Any]:
    """Sorts `node2` before `node10`."""
    return [(len(part), part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", text))]
