"""The rows of a host's profile: each combination of thread, marked call and sampled stack that occurred."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Indices, add_by, looked_up, smallest_type, sums_by
from uncore_plugin.analysis.evidence.call_tree import call_tree
from uncore_plugin.analysis.evidence.events import OwnEvents, Portions
from uncore_plugin.analysis.evidence.frames import FrameTree, frame_tree
from uncore_plugin.analysis.evidence.objects import Objects, objects_of
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.evidence.threads import Thread, threads_of
from uncore_plugin.analysis.series.call_stacks import CallStacks
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.summary.records import WALL
from uncore_plugin.trace.read.contexts import Sampling

_GAP_PERIODS = 1.5
"""If two samples are further apart than so many periods, the thread was off the CPU between them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """The rows are the nodes of a tree, with parents before their children.

    First come the marked rows, one for each call path of each thread. Then come the sampled rows, one for each frame
    of each stack that a thread had in a call. A stack's outermost frame is a child of that call's row.
    """

    threads: Sequence[Thread]
    region_names: Sequence[str]
    frames: FrameTree
    thread: Indices
    parent: Indices
    region_of_call: Indices
    calls: Indices
    """Both go by marked row."""
    call_of_sampled: Indices
    frame_of_sampled: Indices
    """Both go by sampled row. The call is a marked row, or -1 outside regions."""
    marked: Mapping[int, Segments]
    sampled: Mapping[int, Segments]
    """Both go by thread. Samples by count are not among them."""
    events: Sequence[OwnEvents]
    """What was sampled by count."""
    period_s: float
    """The CPU time that one sample stands for. 0 without samples."""
    sampling: Mapping[int, Sampling]
    """By sampled thread."""
    objects: Objects | None = None

    def __len__(self) -> int:
        return len(self.parent)

    @property
    def first_sampled(self) -> int:
        return len(self.region_of_call)

    def importance(self) -> Floats:
        """Each row's share of the time, plus its share of each event that was sampled."""
        parts = [self.seconds(), *(each.by_row(np.ones(len(self.threads))) for each in self.events)]
        for part in parts:
            part /= part.sum() or 1
        return sum(parts[1:], parts[0])

    def seconds(self, threads: Iterable[Segments] | None = None) -> Floats:
        """Each row's own time in some segments, or in all: wall time in a marked row, and CPU time in a sampled one."""
        seconds = np.zeros(len(self))
        for segments in (*self.marked.values(), *self.sampled.values()) if threads is None else threads:
            add_by(segments.row, segments.seconds, seconds)
        return seconds

    def of_calls(self, values: Indices) -> Indices:
        """Give each row the value of its marked call, or -1."""
        return np.append(values, looked_up(values, self.call_of_sampled)) if self.sampled else values

    def of_frames(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give each row the value of its frame, or -1."""
        return np.append(np.full(self.first_sampled, -1, values.dtype), values[self.frame_of_sampled])

    def segments_on(self, clock: str) -> Mapping[int, Segments]:
        """By thread: the marked calls for wall time, and the samples for CPU time."""
        return self.marked if clock == WALL else self.sampled

    def hand_to_stacks(self, amounts: Floats, claims: Floats) -> None:
        """Move, in place, each marked row's amount to the stacks that were sampled in it, in proportion to `claims`."""
        first, call = self.first_sampled, self.call_of_sampled
        in_call = sums_by(call, claims[first:], first)
        per_claim = np.divide(amounts[:first], in_call, out=np.zeros(first), where=in_call > 0)
        amounts[first:] += claims[first:] * looked_up(per_claim, call, 0)
        amounts[:first][in_call > 0] = 0


def rows_of(data: TraceData) -> Rows:
    """`data` is one host's."""
    tree, stacks = call_tree(data), data.stacks or CallStacks()
    frames, threads = frame_tree(stacks), threads_of(data.threads, stacks.threads, ours=bool(data.properties))
    numbers = {each.marked: number for number, each in enumerate(threads) if each.marked}
    marked = {number: tree.segments[location] for location, number in numbers.items()}
    sizes = [(numbers[location], len(nodes)) for location, nodes in tree.nodes.items()]
    stack_rows, sampled, count = [np.empty((3, 0), np.int32)], {}, len(tree.parent)
    counted: dict[str, dict[int, Portions]] = defaultdict(dict)
    rows_of_samples: dict[int, Indices] = {}
    for number, thread in enumerate(threads):
        if thread.sampled:
            samples = stacks.threads[thread.sampled]
            calls = marked.get(number if thread.leader is None else thread.leader)
            call = calls.row_at(samples["time"]) if calls else np.full(len(samples), -1, np.int32)
            row, table = _stack_rows(call, frames.frames_of(samples["context"]), frames, count)
            if stacks.objects:
                rows_of_samples[number] = row
            by_time = stacks.by_time(samples)
            sampled[number] = _segments_of_samples(samples["time"][by_time], row[by_time], stacks.period_s)
            for name in stacks.events:
                chosen, periods = stacks.of_event(name, samples)
                if len(periods):
                    counted[name][number] = Portions(samples["time"][chosen], row[chosen], periods)
            stack_rows.append(table)
            sizes.append((number, table.shape[1]))
            count += table.shape[1]
    parent, call_of_sampled, frame_of_sampled = np.concatenate(stack_rows, axis=1)
    about = next((stacks.sampling[each] for each in stacks.threads if each in stacks.sampling), None)
    lost, guessed = (about.lost, about.guessed) if about else ({}, {})
    return Rows(
        threads=threads,
        region_names=data.region_names,
        frames=frames,
        thread=np.repeat(
            np.array([number for number, _ in sizes], smallest_type(len(threads))), [size for _, size in sizes]
        ),
        parent=np.append(tree.parent, parent) if sampled else tree.parent,
        region_of_call=tree.region,
        calls=tree.calls,
        call_of_sampled=call_of_sampled,
        frame_of_sampled=frame_of_sampled,
        marked=marked,
        sampled=sampled,
        events=[
            OwnEvents(
                name=name,
                threads=own,
                is_sampled=True,
                rows=count,
                lost=lost.get(name, 0.0),
                guessed=guessed.get(name, 0.0),
            )
            for name, own in counted.items()
        ],
        period_s=stacks.period_s,
        sampling={
            number: stacks.sampling.get(each.sampled, Sampling()) for number, each in enumerate(threads) if each.sampled
        },
        objects=objects_of(stacks, frames, threads, rows_of_samples),
    )


def _stack_rows(call: Indices, frame: Indices, frames: FrameTree, first: int) -> tuple[Indices, Indices]:
    """Make one thread's rows, numbered from `first`, for its samples' calls and frames and all their callers.

    Return each sample's row, and the rows' parents, calls and frames.
    """
    size = len(frames)
    keys = (call.astype(np.int64) + 1) * size + frame  # in this order, a caller comes before its callees
    found = new = np.unique(keys)
    while len(new):
        caller = frames.parent[new % size]
        new = np.unique((new - new % size + caller)[caller >= 0])
        new = new[found.take(np.searchsorted(found, new), mode="clip") != new]
        found = np.insert(found, np.searchsorted(found, new), new)
    calls, own = found // size - 1, found % size
    caller = frames.parent[own]
    parent = np.where(caller < 0, calls, first + np.searchsorted(found, found - own + caller))
    return (first + np.searchsorted(found, keys)).astype(np.int32), np.array([parent, calls, own], np.int32)


def _segments_of_samples(time: Floats, row: Indices, period_s: float) -> Segments:
    """A sample stands for the period around it. Between two that follow each other, the boundary is in the middle."""
    if not len(time):
        return Segments(np.zeros(1), np.full(1, -1, np.int32))
    is_last = np.append(np.diff(time) >= _GAP_PERIODS * period_s, True)
    starts = np.where(np.roll(is_last, 1), time - period_s / 2, (time + np.roll(time, 1)) / 2)
    after = np.flatnonzero(is_last) + 1
    times, rows = np.insert(starts, after, time[is_last] + period_s / 2), np.insert(row, after, -1)
    changes = np.append(True, rows[1:] != rows[:-1])
    return Segments(times[changes], rows[changes])
