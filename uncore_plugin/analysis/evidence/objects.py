"""A host's data objects with their names, and the samples that have an address with their rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Flags, Indices, looked_up
from uncore_plugin.analysis.evidence.frames import FrameTree
from uncore_plugin.analysis.evidence.labels import LINE_SEPARATOR, Labels, labels_of
from uncore_plugin.analysis.evidence.own_frames import OwnFrames
from uncore_plugin.analysis.evidence.threads import Thread
from uncore_plugin.analysis.series.call_stacks import CallStacks
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.symbols.runtimes import pattern
from uncore_plugin.trace.format.objects import UNLABELLED, Access
from uncore_plugin.trace.read.contexts import DataObject, ObjectSettings

ACCESS = np.dtype(
    [
        ("time", "f8"),
        ("weight", "f8"),
        ("row", "i4"),
        ("thread", "i4"),
        ("object", "i4"),
        ("access", "u2"),
        ("node", "i2"),
        ("event", "i4"),
    ]
)
"""The weight is the sample's period. The object is a place in `defined` or -1, and the event one in `events`."""
RECORD = np.dtype(
    [
        ("time", "f8"),
        ("released", "f8"),
        ("bytes", "f8"),
        ("huge", "f8"),
        ("pages", "i8"),
        ("object", "i4"),
        ("node", "i4"),
        ("process", "i4"),
    ]
)
"""As the reader's OBJECT_RECORD."""
_HAS_LINE = re.compile(r".+:\d+")


@dataclass(frozen=True, eq=False, kw_only=True)
class Objects:
    settings: ObjectSettings
    defined: Sequence[DataObject]
    frames: FrameTree
    accesses: NDArray[np.void]
    """In the order of thread and time."""
    events: Sequence[str]
    allocations: NDArray[np.void]
    pages: NDArray[np.void]
    process_of_thread: Indices
    """Processes are numbered from 0."""
    user_times: Mapping[int, Floats]
    """By thread, when it was sampled by time outside the kernel."""
    _labels: dict[tuple[str, ...], Labels] = field(default_factory=dict)

    def labels(self, own: tuple[str, ...]) -> Labels:
        """By place in `defined`. All of one name are one object, such as the arrays that one line has allocated."""
        if own not in self._labels:
            self._labels[own] = labels_of([self._name(each, self.frames.own(own)) for each in self.defined])
        return self._labels[own]

    def label_of(self, found: NDArray[np.void], own: tuple[str, ...]) -> Indices:
        """For accesses or records."""
        return looked_up(self.labels(own).codes, found["object"])

    def that_are(self, kinds: Access) -> Flags:
        """Which accesses have any of these bits."""
        chosen: Flags = self.accesses["access"] & int(kinds) != 0
        return chosen

    def _site(self, data: DataObject, sites: Labels) -> int:
        """The frame that allocated it, above any wrapper of malloc."""
        frame = int(self.frames.frames_of(np.array([data.site], np.uint32))[0])
        while _is_wrapper(sites, frame) and (caller := self.frames.parent[frame]) >= 0 and sites.codes[caller] >= 0:
            frame = caller
        return frame

    def _name(self, data: DataObject, own: OwnFrames) -> str:
        if data.site is None or data.name != UNLABELLED.get(data.kind):
            return data.name
        frame, sites = self._site(data, own.call_site), own.call_site
        line: str = own.line.names[own.line.codes[frame]]
        place = line.rpartition(LINE_SEPARATOR)[2]
        is_own_line = sites.codes[frame] >= 0 and line == sites.names[sites.codes[frame]] and _HAS_LINE.fullmatch(place)
        return place if is_own_line else line

    def own_lines(self, place: int, own: tuple[str, ...]) -> list[str]:
        """Those on the stack that allocated one of `defined`, the innermost first."""
        sites, data, lines = self.frames.own(own).call_site, self.defined[place], dict[str, None]()
        frame = -1 if data.site is None else self._site(data, sites)
        while frame >= 0 and sites.codes[frame] >= 0:
            lines[sites.names[sites.codes[frame]]], frame = None, self.frames.parent[frame]
        return list(lines)


def _is_wrapper(sites: Labels, frame: int) -> bool:
    function = sites.names[sites.codes[frame]].partition(LINE_SEPARATOR)[0] if sites.codes[frame] >= 0 else ""
    return pattern("allocation", "wrappers").fullmatch(function) is not None


def objects_of(
    stacks: CallStacks, frames: FrameTree, threads: Sequence[Thread], rows: Mapping[int, Indices]
) -> Objects | None:
    """`rows` has the row of each sample, by thread."""
    settings = next((stacks.sampling[each].objects for each in stacks.threads if each in stacks.sampling), None)
    if not stacks.objects or not settings:
        return None
    contexts = np.array(sorted(stacks.objects.contexts), np.uint32)

    def places(numbers: NDArray[np.uint32]) -> Indices:
        found = np.searchsorted(contexts, numbers)
        return np.where(found < len(contexts), found, -1).astype(np.int32)

    generators = sorted(stacks.generators)
    events = labels_of([stacks.generators[each].name for each in generators])
    periods = np.array([stacks.generators[each].period for each in generators])
    processes = labels_of(
        [str(each.locations[0].process if each.sampled is None else each.sampled.process) for each in threads]
    )
    accesses, records, user_times = [np.empty(0, ACCESS)], [np.empty(0, RECORD)], {}
    for number, location in ((number, each.sampled) for number, each in enumerate(threads) if each.sampled):
        samples, data = stacks.threads[location], stacks.objects.samples.get(location)
        is_user = np.zeros(len(samples), bool)
        is_user[stacks.by_time(samples)] = True
        if data is not None:
            in_kernel = data["access"] & int(Access.IN_KERNEL) != 0
            is_user[data["sample"][in_kernel]], data = False, data[~in_kernel]
            own, index = np.empty(len(data), ACCESS), data["sample"]
            generator = np.searchsorted(generators, samples["generator"][index]).clip(max=len(generators) - 1)
            own["time"], own["weight"], own["event"] = (
                samples["time"][index],
                periods[generator],
                events.codes[generator],
            )
            own["row"], own["thread"], own["object"] = rows[number][index], number, places(data["object"])
            own["access"], own["node"] = data["access"], data["node"]
            accesses.append(own)
        user_times[number] = samples["time"][is_user]
    for location, found in stacks.objects.records.items():
        if str(location.process) in processes.names:
            own = np.empty(len(found), RECORD)
            for name in ("time", "released", "bytes", "huge", "pages", "node"):
                own[name] = found[name]
            own["object"], own["process"] = places(found["object"]), processes.names.index(str(location.process))
            records.append(own)
    joined = np.concatenate(records)
    return Objects(
        settings=settings,
        defined=[stacks.objects.contexts[each] for each in contexts.tolist()],
        frames=frames,
        accesses=np.concatenate(accesses),
        events=events.names,
        allocations=joined[joined["pages"] == 0],
        pages=joined[joined["pages"] > 0],
        process_of_thread=processes.codes,
        user_times=user_times,
    )
