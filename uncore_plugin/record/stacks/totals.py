"""The totals of the sampled counts, from readings that are far apart, and the rows of those that are a series."""

from __future__ import annotations

from array import array
from collections.abc import Iterator

from uncore_plugin._native.sampled_rows import SampledRows
from uncore_plugin.plan.model import Plan
from uncore_plugin.record.stacks.following import Reading
from uncore_plugin.record.stacks.generators import CountGenerators, Generators
from uncore_plugin.trace.format.chunks import ABSENT, ROW_AFTER_PAUSE

_WHOLE = 0.999
"""An event that ran for this share of the CPU time lacks only the moments in which its period was switched."""


def share_of(running_ns: int, cpu_ns: int) -> float:
    return 1.0 if running_ns >= _WHOLE * cpu_ns else running_ns / cpu_ns


class Totals:
    """A core event that had a counter for a part of the time is scaled up for the rest, as perf does."""

    def __init__(self, plan: Plan, generators: Generators) -> None:
        self._generators = generators
        self._counts = generators.counts
        self._columns = [index for index, each in enumerate(self._counts) if each.sampled.is_series]
        self.rows = SampledRows(len(self._columns), plan.request.interval_ns) if self._columns else None
        for column, index in enumerate(self._columns):
            assert self.rows
            for number in self._counts[index].all_numbers:
                self.rows.set_weight(number, column, generators.weight(number))
        self._latest = [0] * len(self._counts)
        self.counted = [0] * len(self._counts)
        """By count, without pauses."""
        self.shares = [1.0] * len(generators.all)
        """By generator, the share of the CPU time in which its event was sampled with any of its periods."""
        self.raw = [0] * len(self._counts)
        """By count: as read, and with pauses."""
        self._waiting = array("Q")
        self._has_begun = False

    def _scaled(self, reading: Reading) -> Iterator[int]:
        software = iter(reading.software)
        self.shares = [share_of(count.running_ns, reading.cpu_ns) for count in reading.counts]
        for index, each in enumerate(self._counts):
            total = self.raw[index] = 0
            for event, numbers in zip(each.sampled.series.events, zip(*each.numbers, strict=True), strict=True):
                # A software event's longest period is always on.
                counts = [reading.counts[number] for number in (numbers[-1:] if each.periods.is_software else numbers)]
                share = share_of(sum(count.running_ns for count in counts), reading.cpu_ns)
                for number in numbers:
                    self.shares[number] = share
                events = next(software) if each.periods.is_software else sum(count.events for count in counts)
                self.raw[index] += event.weight * events
                total += event.weight * (
                    events if each.periods.is_software or share in (0, 1) else round(events / share)
                )
            yield max(total, self._latest[index])

    def add(self, reading: Reading, time: int, *, was_paused: bool, is_partial: bool = False) -> None:
        """The samples up to `time` must have been read. If it `is_partial`, the series get a gap."""
        before, earlier, self._latest = self._values(), self._latest, list(self._scaled(reading))
        if not was_paused:
            self.counted = [so_far + b - a for so_far, a, b in zip(self.counted, earlier, self._latest, strict=True)]
        if not self.rows:
            return
        after, size = self._values(), len(self._columns)
        rows = array("Q") if was_paused else self.rows.between(time, before, after)
        gaps = [2**64 - 1 if is_partial else 0] * -(-size // 64)
        rows.extend([time, ROW_AFTER_PAUSE * (was_paused and self._has_begun), *after, *gaps])
        # An event that never counts must not give a row of zeros.
        for column, index in enumerate(self._columns):
            if self._has_begun and self.is_dead(self._counts[index]):
                step = 2 + size + len(gaps)
                rows[2 + column :: step] = array("Q", [ABSENT] * (len(rows) // step))
        self._waiting += rows
        self._has_begun = True
        self.rows.begin(time)

    def _values(self) -> list[int]:
        return [self.counted[index] for index in self._columns]

    def is_dead(self, count: CountGenerators) -> bool:
        """Every program reads some memory. If the threads' events say that it did not, they do not work."""
        own = (raw for each, raw in zip(self._counts, self.raw, strict=True) if each.sampled.is_thread_memory)
        return count.sampled.is_thread_memory and not any(own)

    def coverage(self, count: CountGenerators) -> float:
        """The share of the time in which its worst event had a counter."""
        if count.periods.is_software:
            return 1.0
        return 0.0 if self.is_dead(count) else min(self.shares[number] for number in count.numbers[0])

    def take_rows(self) -> bytes:
        rows, self._waiting = self._waiting, array("Q")
        return rows.tobytes()
