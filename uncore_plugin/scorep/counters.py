"""Synchronous mode: perf counters that are opened once for a node, and passed to each of its ranks.

Ranks that opened their own would soon outnumber a box's four counters, and have to take turns.
"""

from __future__ import annotations

import resource
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.plan.model import Lane, Plan
from uncore_plugin.record.counters import perf
from uncore_plugin.scorep.wire import Frame, FrameKind
from uncore_plugin.trace.format.header import lanes_of

MEANING = "Counts the whole package, whichever thread reads it: do not add it up over threads or ranks."

_MOST_METRICS = 255


def check_size(metrics: int) -> None:
    if metrics > _MOST_METRICS:
        raise UsageError(
            f"the selection gives {metrics} metrics, and Score-P reads at most {_MOST_METRICS} synchronously. "
            "Choose fewer, or use the asynchronous mode."
        )


class SharedCounters:
    def __init__(self) -> None:
        self._rank_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._lanes: tuple[Lane, ...] = ()
        self._frames: list[Frame] = []
        self._descriptors = ExitStack()

    def frames(self, plan: Plan, keys: Sequence[str]) -> list[Frame]:
        """The same counters as last time, if the plan is the same."""
        if any(lane.zones for lane in plan.lanes):
            raise UsageError("energy comes from powercap here, which only the asynchronous mode reads.")
        if plan.lanes != self._lanes:
            self._lanes = ()
            self._descriptors.close()
            count = sum(len(group.counters) for lane in plan.lanes for group in lane.groups)
            if count > self._rank_limit // 2:
                raise UncoreError(
                    f"the counters would take {count} of the {self._rank_limit} files that the application may open.\n"
                    f"Add to the job script: ulimit -n {self._rank_limit + 2 * count}"
                )
            perf.make_room(count)
            with ExitStack() as descriptors:
                self._frames = list(_open(plan, keys, descriptors))
                self._lanes, self._descriptors = plan.lanes, descriptors.pop_all()
        return self._frames


def _open(plan: Plan, keys: Sequence[str], descriptors: ExitStack) -> Iterator[Frame]:
    numbers = {key: number for number, key in enumerate(keys)}
    for lane, layout in zip(plan.lanes, lanes_of(plan), strict=True):
        for group in lane.groups:
            for part in perf.open_members(group, descriptors, plan.machine.root):
                perf.set_counting([part[0][1]], True)
                for position, (counter, descriptor) in enumerate(part):
                    names = (layout.members[series].otf2_name for series in counter.series)
                    metrics = array("I", (numbers[name] for name in names if name in numbers))
                    yield Frame(FrameKind.COUNTER, position, metrics.tobytes(), descriptor)
