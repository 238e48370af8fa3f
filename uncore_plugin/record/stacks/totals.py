"""The followed tasks' totals of the sampled counts, and for how much of their time each event was sampled."""

from __future__ import annotations

from collections.abc import Iterator

from uncore_plugin.record.stacks.following import Reading
from uncore_plugin.record.stacks.generators import CountGenerators, Generators

_WHOLE = 0.99
"""An event that ran for this share of the CPU time has not taken turns. It lacks only moments of switching."""
_NEARLY_WHOLE, _START_AND_END_NS = 0.95, 20_000_000
"""Nor has one with this share that lacks only so much: a task's core events begin after its clock, and end before."""


def _share(running_ns: int, cpu_ns: int) -> float:
    is_whole = running_ns >= min(_WHOLE * cpu_ns, max(_NEARLY_WHOLE * cpu_ns, cpu_ns - _START_AND_END_NS))
    return 1.0 if is_whole else running_ns / cpu_ns


class Totals:
    """A core event that had a counter for a part of the time is scaled up for the rest, as perf does."""

    def __init__(self, generators: Generators) -> None:
        self.generators, self.counts = generators, generators.counts
        self._scaled = [0] * len(self.counts)
        self.counted = [0] * len(self.counts)
        """By count, without pauses."""
        self.shares = [1.0] * len(generators.all)
        """By generator, the share of the CPU time in which its event was sampled with any of its periods."""

    def add(self, reading: Reading, *, was_paused: bool) -> None:
        self.shares = [_share(count.running_ns, reading.cpu_ns) for count in reading.counts]
        software = iter(reading.software)
        for index, each in enumerate(self.counts):
            total = max(sum(self._parts(each, reading, software)), self._scaled[index])
            self.counted[index] += 0 if was_paused else total - self._scaled[index]
            self._scaled[index] = total

    def _parts(self, count: CountGenerators, reading: Reading, software: Iterator[int]) -> Iterator[int]:
        """What each of the count's events adds to it. This also sets their `shares`."""
        is_software = count.periods.is_software
        for index, (event, *numbers) in enumerate(zip(count.sampled.series.events, *count.numbers, strict=True)):
            # One of a software event's stand-ins is always on.
            covering = {count.stand_ins(0)[index], numbers[-1]} if is_software else numbers
            own = [reading.counts[number] for number in covering]
            share = _share(sum(each.running_ns for each in own), reading.cpu_ns)
            for number in numbers:
                self.shares[number] = share
            events = next(software) if is_software else sum(each.events for each in own)
            yield event.weight * (events if is_software or share in (0, 1) else round(events / share))

    def scaled(self, count: CountGenerators) -> int:
        """Its latest total, with pauses."""
        return self._scaled[self.counts.index(count)]

    def scaled_from(self, count: CountGenerators, number: int) -> float:
        """The share of the time from which a generator's samples are scaled up. A software event's total is exact."""
        return 1.0 if count.periods.is_software else self.shares[number] or 1.0

    def is_dead(self, count: CountGenerators) -> bool:
        """Every program reads some memory. If the threads' events say that it did not, they do not work."""
        memory = (self.scaled(each) for each in self.counts if each.sampled.is_thread_memory)
        return count.sampled.is_thread_memory and not any(memory)

    def coverage(self, count: CountGenerators) -> float:
        """The share of the time in which its worst event had a counter."""
        if count.periods.is_software:
            return 1.0
        return 0.0 if self.is_dead(count) else min(self.shares[number] for number in count.numbers[0])
