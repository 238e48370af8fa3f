"""A host's threads. Our recorder gives a thread one location for its markers and another for its samples."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from uncore_plugin.trace.format.samples import SESSION_PROCESS, SESSION_SUFFIX
from uncore_plugin.trace.read.definitions import Location

_THREAD_ID = re.compile(r": .* (\d+)$")
"""The end of our labels, such as `rank 0: thread 4711` for markers and `rank 0: lmp 4711` for samples."""


@dataclass(frozen=True, kw_only=True)
class Thread:
    label: str
    process: str
    marked: Location | None = None
    sampled: Location | None = None
    leader: int | None = None
    """For a sampled thread without markers: the thread of its process whose marked regions it works for."""

    @property
    def locations(self) -> list[Location]:
        return [each for each in (self.marked, self.sampled) if each]

    @property
    def package(self) -> int | None:
        return self.locations[0].package


def _thread_id(location: Location) -> str | None:
    """A session's threads go by their names, which differ from each other."""
    if location.process_name == SESSION_PROCESS:
        return location.label.removesuffix(SESSION_SUFFIX)
    found = _THREAD_ID.search(location.label)
    return found[1] if found else None


def threads_of(marked: Iterable[Location], sampled: Iterable[Location], ours: bool) -> list[Thread]:
    """Join the locations of one thread. In other tools' traces, markers and samples share a location.

    A sampled thread without markers, such as an OpenMP worker, works for the marked thread of its process, if the
    process has just one. Of several, nobody knows which.
    """
    threads = [Thread(label=each.label, process=each.process_name or each.label, marked=each) for each in marked]
    numbers: dict[object, int] = {each.marked: number for number, each in enumerate(threads)}
    if ours:
        numbers |= {key: number for number, each in enumerate(threads) if (key := _thread_id(each.locations[0]))}
    others = []
    for location in sampled:
        number = numbers.get(location, numbers.get(_thread_id(location)))
        if number is None or threads[number].sampled:
            others.append(location)
        else:
            threads[number] = replace(threads[number], sampled=location)
    members: dict[int, set[int]] = {}
    for number, thread in enumerate(threads):
        for location in thread.locations:
            members.setdefault(location.process, set()).add(number)
    for location in others:
        marking = sorted(members.get(location.process, ()))
        process = threads[marking[0]].process if marking else location.process_name or location.label
        leader = marking[0] if len(marking) == 1 else None
        threads.append(Thread(label=location.label, process=process, sampled=location, leader=leader))
    return threads
