"""The rows of the sampled series. They are read only now and then, and the samples give their course between."""

from __future__ import annotations

import os
from array import array
from collections.abc import Sequence
from contextlib import ExitStack

from uncore_plugin._native.sampled_rows import SampledRows
from uncore_plugin.machine.topology import Package
from uncore_plugin.plan.model import PerfCounter, PerfGroup, Plan, SampledCount
from uncore_plugin.record.counters import perf
from uncore_plugin.record.stacks.events import perf_type_of
from uncore_plugin.record.stacks.totals import Totals
from uncore_plugin.trace.format.chunks import ABSENT, ROW_AFTER_PAUSE


class SampledLane:
    """The command's series, or a package's, which has counters of its own on each CPU."""

    def __init__(self, plan: Plan, package: Package | None, counts: Sequence[SampledCount], totals: Totals) -> None:
        self._machine, self._package, self._totals = plan.machine, package, totals
        self.counts = [each for each in totals.counts if each.sampled in counts]
        cpus = None if package is None else plan.machine.topology.cpus(package)
        self.rows = SampledRows(len(counts), plan.request.interval_ns, cpus)
        for column, each in enumerate(self.counts):
            for number in each.all_numbers:
                self.rows.set_weight(number, column, totals.generators.weight(number))
        self._leaders: list[int] = []
        self._raw = self._values = [0] * len(counts)
        self._waiting = array("Q")
        self._has_begun = False

    def open(self, cleanup: ExitStack) -> None:
        if self._package is None:
            return
        machine = self._machine
        events = [event for each in self.counts for event in each.sampled.series.events]
        counters = tuple(PerfCounter(event, perf_type_of(event, machine), ()) for event in events)
        cpus = machine.topology.cpus(self._package)
        perf.make_room(len(cpus) * len(events))
        for cpu in cpus:
            self._leaders += (
                own for _, own in perf.open_group(PerfGroup("software", cpu, counters), cleanup, machine.root)
            )
        perf.set_counting(self._leaders, True)

    def read(self) -> list[int] | None:
        """A package's totals. The command's are those of `Totals`."""
        if self._package is None:
            return None
        size = sum(len(each.sampled.series.events) for each in self.counts)
        by_cpu = [memoryview(os.read(leader, 8 * (3 + size))).cast("Q")[3:] for leader in self._leaders]
        sums = map(sum, zip(*by_cpu, strict=True))
        return [sum(event.weight * next(sums) for event in each.sampled.series.events) for each in self.counts]

    def add(self, raw: list[int] | None, time: int, *, was_paused: bool, is_partial: bool) -> None:
        """`raw` is what `read` gave, and the samples up to `time` are in. `is_partial` gives the command's a gap."""
        raw = raw or [self._totals.scaled(each) for each in self.counts]
        before, size = self._values, len(raw)
        if not was_paused:
            self._values = [so_far + new - old for so_far, old, new in zip(before, self._raw, raw, strict=True)]
        rows = array("Q") if was_paused else self.rows.between(time, before, self._values)
        gaps = [2**64 - 1 if is_partial and self._package is None else 0] * -(-size // 64)
        rows.extend([time, ROW_AFTER_PAUSE * (was_paused and self._has_begun), *self._values, *gaps])
        for column, each in enumerate(self.counts):
            if self._has_begun and self._totals.is_dead(each):  # an event that does not work must not give zeros
                step = 2 + size + len(gaps)
                rows[2 + column :: step] = array("Q", [ABSENT] * (len(rows) // step))
        self._waiting += rows
        self._raw, self._has_begun = raw, True
        self.rows.begin(time)

    def coverage(self, is_blind: bool) -> tuple[float, ...]:
        """If the recording `is_blind`, nothing could be counted in the command."""
        return tuple(0.0 if is_blind and self._package is None else self._totals.coverage(each) for each in self.counts)

    def take_rows(self) -> bytes:
        rows, self._waiting = self._waiting, array("Q")
        return rows.tobytes()
