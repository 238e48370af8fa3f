"""Data objects in a recording: what the program allocates, what it has loaded, and the samples that fall on them."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from uncore_plugin._installed import OBJECTS_LIBRARY
from uncore_plugin._native.object_events import ObjectEvents
from uncore_plugin._native.object_tracker import ObjectTracker, ProcessChange
from uncore_plugin._words import counted, listing
from uncore_plugin.symbols.modules import Module
from uncore_plugin.symbols.variables import Variable

MOST_ALLOCATIONS = 4_000_000
"""Each takes 48 bytes of memory until the trace is written."""
HOLD_BACK_NS = 300_000_000
"""An allocation is told of when its call returns, but holds from when that began. So samples wait for so long."""
_NOTABLE = 0.05
"""Of the samples."""


class Objects:
    """`Tasks` tells it of processes and modules. The sampler's lock guards it, but for the labels and the tracker."""

    def __init__(self, least_bytes: int) -> None:
        self.least_bytes = least_bytes
        self.tracker = ObjectTracker(least_bytes, MOST_ALLOCATIONS)
        self.events = ObjectEvents(self.tracker)
        self.collect: Callable[[], list[bytes]] = list
        """Gives the events that the markers' rings have had so far."""
        self._labels: dict[str, int] = {}
        self._told_labels = 0
        self._label_lock = threading.Lock()
        self._variables: dict[Module, list[Variable]] = {}
        self._loaded: dict[int, set[tuple[Module, int]]] = {}
        self._forks: dict[int, tuple[int, int]] = {}
        self._programs: dict[int, str] = {}

    def label(self, text: str) -> int:
        with self._label_lock:
            return self._labels.setdefault(text, len(self._labels))

    def take_labels(self) -> list[str]:
        with self._label_lock:
            new = list(self._labels)[self._told_labels :] if len(self._labels) > self._told_labels else []
            self._told_labels += len(new)
        return new

    def forked(self, moment: int, pid: int, parent: int) -> None:
        """The child gets a copy of its parent's objects, unless it executes another program at once."""
        self._forks[pid] = moment, parent
        self._programs[pid] = self._programs.get(parent, "")
        self._loaded[pid] = set(self._loaded.get(parent, ()))

    def executed(self, moment: int, pid: int, program: str) -> None:
        self._forks.pop(pid, None)
        self._loaded.pop(pid, None)
        self._programs[pid] = program
        self.tracker.add_change(ProcessChange.EXECUTED, moment, pid)

    def exited(self, moment: int, pid: int) -> None:
        self._loaded.pop(pid, None)
        self.tracker.add_change(ProcessChange.EXITED, moment, pid)

    def loaded(self, moment: int, pid: int, thread: int, module: Module, bias: int) -> None:
        """`bias` is added to the linker's addresses."""
        if (module, bias) in self._loaded.setdefault(pid, set()) or module.path.endswith(OBJECTS_LIBRARY):
            return
        self._loaded[pid].add((module, bias))
        if module not in self._variables:
            self._variables[module] = module.variables(self.least_bytes)
        for address, size, name in self._variables[module]:
            start = (address + bias) % 2**64
            self.tracker.add_change(ProcessChange.LOADED_STATIC, moment, pid, start, size, self.label(name), thread)

    def settle_forks(self, until: int) -> None:
        """Must come before the tracker advances to that time."""
        for pid, (moment, parent) in list(self._forks.items()):
            if moment <= until:
                self.tracker.add_change(ProcessChange.FORKED, moment, pid, parent)
                del self._forks[pid]

    def take_pages(self) -> list[tuple[Any, ...]]:
        pages, self.tracker.pages = self.tracker.pages, {}
        return [(*key, *tally) for key, tally in pages.items()]

    def warnings(self) -> Iterator[str]:
        tracker, unwatched = self.tracker, Counter[str]()
        for pid, samples in list(tracker.unwatched.items()):
            unwatched[self._programs.get(pid) or "the command"] += samples
        if programs := [name for name, samples in unwatched.most_common() if samples > _NOTABLE * tracker.resolved]:
            yield (
                f"The allocations of {listing(programs, 4)} could not be intercepted, so only its static variables "
                "are objects. That is so if a program is linked statically, has a sanitizer or a malloc of its own, "
                "or does not get LD_PRELOAD."
            )
        if tracker.surplus:
            yield (
                f"{counted(tracker.surplus, 'allocation')} came after the limit of {MOST_ALLOCATIONS:,}. Their samples "
                "count for the earlier ones of their site, but sizes and numbers of allocations leave them out. "
                "Raise --objects-from."
            )
        if tracker.small_names:
            yield (
                f"{counted(tracker.small_names, 'name')} of memory smaller than {self.least_bytes:,} bytes had no "
                "effect. Lower --objects-from."
            )
