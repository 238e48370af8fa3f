"""Lets a kernel's worker threads count for it.

Kokkos announces a kernel on the thread that launches it. That thread stands for the workers that have no markers.
Those that have some are given the kernel too, or their own regions would take its counts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import CONTINUED, ENTER, Events

_Places = NDArray[np.intp]


def with_workers(threads: Mapping[Location, Events], kernels: Collection[int]) -> Mapping[Location, Events]:
    """`kernels` are regions. If several threads of a process launch them, nobody knows who works for whom."""
    processes: dict[int, list[Location]] = defaultdict(list)
    for thread in threads if kernels else ():
        processes[thread.process].append(thread)
    found = dict(threads)
    for members in (members for members in processes.values() if members[1:]):
        launching = [thread for thread in members if np.isin(threads[thread]["region"], list(kernels)).any()]
        if len(launching) == 1:
            launcher = _Launcher(threads[launching[0]], kernels)
            others = (thread for thread in members if thread != launching[0])
            found |= {thread: launcher.lend(threads[thread]) for thread in others if launcher.leads(threads[thread])}
    return found


class _Launcher:
    def __init__(self, events: Events, kernels: Collection[int]) -> None:
        self._events = events
        self._regions = np.unique(events["region"])
        is_kernel = np.isin(events["region"], list(kernels))
        self._kernel_times = events["time"][is_kernel]
        self._open_kernels = np.append(0, np.cumsum(_steps(events)[is_kernel]))
        exits = np.flatnonzero(_steps(events) < 0)
        entries, so_far = _innermost(events)[exits], np.append(0, np.cumsum(is_kernel))
        holds_kernel = so_far[exits] > so_far[entries]
        self._entries, self._exits = entries[holds_kernel], exits[holds_kernel]
        """Of the kernels and the calls around them."""

    def leads(self, events: Events) -> bool:
        """Whether each of a thread's outermost calls is inside a kernel, or in a region that the launcher has too."""
        outer = events[events["parent"] < 0]
        in_kernel = self._open_kernels[np.searchsorted(self._kernel_times, outer["time"])] > 0
        return bool((in_kernel | np.isin(outer["region"], self._regions)).all())

    def lend(self, events: Events) -> Events:
        """A worker's events, with the launcher's calls that nest with them. Those count as no further calls."""
        time, innermost = self._events["time"], _innermost(events)
        first, last = (np.searchsorted(events["time"], time[places]) for places in (self._entries, self._exits))
        lent = (innermost[first] == innermost[last]) & (last > 0) & (first < len(events))
        lent &= ~np.isin(self._events["region"][self._entries], events["region"])
        added = self._events[np.sort(np.append(self._entries[lent], self._exits[lent]))]
        added["flags"] |= CONTINUED
        merged: Events = np.insert(events, np.searchsorted(events["time"], added["time"]), added)
        _set_nesting(merged)
        return merged


def _steps(events: Events) -> _Places:
    return np.where(events["flags"] & ENTER, 1, -1)


def _innermost(events: Events) -> _Places:
    """Before each event, and after the last, where the innermost open call was entered. -1 is outside."""
    steps, size = _steps(events), len(events) + 1
    depth, entries = np.append(0, np.cumsum(steps)), np.flatnonzero(steps > 0)
    keys = np.sort(depth[entries + 1] * size + entries)
    latest = keys[np.searchsorted(keys, depth * size + np.arange(size)) - 1] % size
    return np.where(depth > 0, latest, -1)


def _set_nesting(events: Events) -> None:
    steps, innermost = _steps(events), _innermost(events)
    around = np.where(steps > 0, innermost[:-1], innermost[1:])
    events["parent"] = np.where(around < 0, -1, events["region"][around])
