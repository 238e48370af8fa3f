"""Each data object's size, who touched it first, where its pages are, and how much of it is read from afar."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Flags, Indices, numbered, sums_by
from uncore_plugin.analysis.evidence.objects import Objects
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.records import ObjectRow
from uncore_plugin.trace.format.objects import STATIC, Access

_FEWEST_PAGES, _FEWEST_LOADS = 8, 10
"""Fewer samples give no share."""


class Leaders(NamedTuple):
    """By object: the value that has the most weight or -1, its share, and how many values there are."""

    value: Indices
    share: Floats
    values: NDArray[np.int64]


def _leaders(owner: Indices, value: NDArray[Any], weight: Floats, size: int) -> Leaders:
    width = int(value.max(initial=0)) + 1
    pairs, pair = numbered(np.where((owner < 0) | (value < 0), -1, owner.astype(np.int64) * width + value))
    sums, (owners, values) = sums_by(pair, weight, len(pairs)), np.divmod(pairs, width)
    found, most, order = np.full(size, -1, np.int32), np.zeros(size), np.argsort(sums, kind="stable")
    found[owners[order]], most[owners[order]] = values[order], sums[order]
    whole = sums_by(owners, sums, size)
    return Leaders(found, most / np.where(whole > 0, whole, 1), np.bincount(owners, minlength=size))


class ObjectFacts:
    """Of the processes that have one of the `threads`. The arrays go by object, which is a place in `names`."""

    def __init__(self, rows: Rows, own: tuple[str, ...], threads: Flags) -> None:
        assert rows.objects
        self.rows, self.own = rows, own
        self.objects: Objects = rows.objects
        objects, self.names = self.objects, self.objects.labels(own).names
        is_chosen = np.isin(np.arange(len(threads)), objects.process_of_thread[threads])
        self.accesses = objects.accesses[is_chosen[objects.process_of_thread[objects.accesses["thread"]]]]
        self.allocations, self._pages = (
            each[is_chosen[each["process"]]] for each in (objects.allocations, objects.pages)
        )
        self.accessed, self.allocated = (objects.label_of(each, own) for each in (self.accesses, self.allocations))
        self.kinds = dict(zip(objects.labels(own).codes.tolist(), (each.kind for each in objects.defined), strict=True))

    def that_are(self, kinds: Access) -> Flags:
        chosen: Flags = self.accesses["access"] & int(kinds) != 0
        return chosen

    def total(self, chosen: Flags, weighed: bool = False) -> Floats:
        """The chosen accesses of each object: their number, or the events that they stand for."""
        return sums_by(self.accessed, chosen * self.accesses["weight"] if weighed else chosen, len(self.names))

    @cached_property
    def size(self) -> Floats:
        """Each allocation adds its bytes and each release takes them away, so the sum is 0 again after each process."""
        found = self.allocations
        owner = np.tile(self.allocated.astype(np.int64) * len(self.rows.threads) + found["process"], 2)
        order = np.lexsort((np.append(np.maximum(found["released"], found["time"] + 1e-10), found["time"]), owner))
        live = np.cumsum(np.append(-found["bytes"], found["bytes"])[order])
        firsts = np.flatnonzero(np.diff(owner[order], prepend=-1))
        peaks = np.maximum.reduceat(live, firsts) if len(firsts) else live
        return sums_by(owner[order][firsts] // len(self.rows.threads), peaks, len(self.names))

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """Of allocations."""
        return np.bincount(self.allocated, minlength=len(self.names))

    def first_touch_by(self, values: NDArray[Any]) -> Leaders:
        """`values` go by access."""
        chosen = self.that_are(Access.FIRST_TOUCH)
        return _leaders(self.accessed[chosen], values[chosen], self.accesses["weight"][chosen], len(self.names))

    @cached_property
    def touching_thread(self) -> Leaders:
        return self.first_touch_by(self.accesses["thread"])

    @cached_property
    def _touching_line(self) -> Leaders:
        return self.first_touch_by(self.rows.of_frames(self.rows.frames.own(self.own).line.codes)[self.accesses["row"]])

    def touching_line(self, number: int) -> str | None:
        line = self._touching_line.value[number]
        return self.rows.frames.own(self.own).line.names[line] if line >= 0 else None

    @cached_property
    def pages(self) -> dict[int, tuple[dict[int, float], float]]:
        """The share on each NUMA node and in huge pages, for the objects of which enough pages were seen."""
        found, label = {}, self.objects.label_of(self._pages, self.own)
        order = np.argsort(label, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(label[order])) + 1):
            own = self._pages[places]
            if own["pages"].sum() >= _FEWEST_PAGES and (whole := own["bytes"].sum()):
                nodes = {
                    node: round(float(own["bytes"][own["node"] == node].sum() / whole), 4)
                    for node in np.unique(own["node"]).tolist()
                }
                found[int(label[places[0]])] = nodes, round(float(own["huge"].sum() / whole), 4)
        return found

    def table(self) -> Iterator[ObjectRow]:
        """Of the many static variables of libraries, only those that were sampled or have pages in memory."""
        threads, lines, host = self.touching_thread, self._touching_line, self.rows.threads[0].locations[0].host
        from_memory = self.that_are(Access.FROM_MEMORY)
        loads, whole, remote = (
            self.total(from_memory),
            self.total(from_memory, True),
            self.total(self.that_are(Access.REMOTE), True),
        )
        sampled = self.total(~self.that_are(Access.POINTER))
        for number in np.flatnonzero(self.counts + sampled).tolist():
            if self.kinds[number] == STATIC and not sampled[number] and number not in self.pages:
                continue
            is_touched, (nodes, huge) = threads.value[number] >= 0, self.pages.get(number, (None, None))
            yield ObjectRow(
                object=self.names[number],
                host=host,
                kind=self.kinds[number],
                size_bytes=int(self.size[number]) or None,
                allocations=int(self.counts[number]),
                first_touch_line=self.touching_line(number),
                first_touch_line_share=float(lines.share[number]) if is_touched else None,
                first_touch_thread=self.rows.threads[threads.value[number]].label if is_touched else None,
                first_touch_thread_share=float(threads.share[number]) if is_touched else None,
                first_touch_threads=int(threads.values[number]),
                pages_by_node=nodes,
                huge_page_share=huge,
                remote_share=float(remote[number] / whole[number]) if loads[number] >= _FEWEST_LOADS else None,
                loads_from_memory=int(loads[number]),
            )
