"""The open events of one followed task and all that it starts."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from functools import reduce
from typing import NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.events.spellings.core import SOFTWARE
from uncore_plugin.machine.machine import Machine
from uncore_plugin.plan.model import PerfCounter, PerfGroup
from uncore_plugin.record.counters import perf
from uncore_plugin.record.stacks.events import Count, OpenEvent, open_event, perf_type_of, read_count, send_to
from uncore_plugin.record.stacks.generators import Generators
from uncore_plugin.record.stacks.rings import Rings, Site

_TASK_CLOCK = Event("task-clock", Scope.CPU, "software", perf_type=SOFTWARE, config=1, exclude_kernel=True)


class Reading(NamedTuple):
    cpu_ns: int
    """The tasks' time on any CPU."""
    software: Sequence[int]
    """The totals of `Equipment.software`, on any CPU."""
    counts: Sequence[Count]
    """By generator."""

    def plus(self, other: Reading) -> Reading:
        return Reading(
            self.cpu_ns + other.cpu_ns,
            [a + b for a, b in zip(self.software, other.software, strict=True)],
            [a.plus(b) for a, b in zip(self.counts, other.counts, strict=True)],
        )


class Equipment:
    """What all followed tasks share. `announce` is told each event's id and generator, before it can write."""

    def __init__(
        self, machine: Machine, generators: Generators, rings: Rings, announce: Callable[[int, int], None]
    ) -> None:
        self.machine, self.generators, self.rings, self.announce = machine, generators, rings, announce
        self.software = [
            event for each in generators.counts if each.periods.is_software for event in each.sampled.series.events
        ]
        """They are also counted, as that takes no counter and is exact."""
        counters = (PerfCounter(event, perf_type_of(event, machine), ()) for event in (_TASK_CLOCK, *self.software))
        self.group = PerfGroup("software", None, tuple(counters))
        self.nothing = Reading(0, [0] * len(self.software), [Count()] * len(generators.all))

    def descriptors_for(self, tasks: int, sites: int) -> int:
        return tasks * (sites * sum(1 + bool(each.leader) for each in self.generators.all) + len(self.group.counters))


class Followed:
    """A command, a running process or a thread. The kernel maps an inherited event only if it is for one CPU."""

    def __init__(self, equipment: Equipment, root: int, *, inherit: bool) -> None:
        self.root = root
        self.sites: set[Site] = set()
        self._equipment, self._inherit = equipment, inherit
        self._events: list[list[OpenEvent]] = [[] for _ in equipment.generators.all]
        """By generator."""
        self._leaders: list[int] = []
        self._cleanup = ExitStack()

    def open(self, tasks: Iterable[int], sites: Collection[Site], *, from_exec: bool = False) -> None:
        """Sample the tasks at further sites. If that fails, all is as before. One that has ended is passed over."""
        opened: list[tuple[int, OpenEvent]] = []
        leaders = []
        with ExitStack() as undo:
            for task in tasks:
                try:
                    leaders += [] if self.sites else self._open_counters(task, from_exec, undo)
                    opened += self._open_events(task, sites, from_exec, undo)
                except UncoreError as error:
                    if from_exec or not self._inherit or getattr(error.__cause__, "errno", None) != errno.ESRCH:
                        raise
            self._cleanup.push(undo.pop_all())
        self.sites.update(sites)
        self._leaders += leaders
        for number, event in opened:
            self._events[number].append(event)
        if not from_exec:
            is_on = list(map(self._equipment.generators.is_on, range(len(self._events))))
            perf.set_counting([*(event.switch for number, event in opened if is_on[number]), *leaders], True)

    def _open_counters(self, task: int, from_exec: bool, undo: ExitStack) -> list[int]:
        group, root = self._equipment.group, self._equipment.machine.root
        command, thread = (task, 0) if from_exec else (0, task)
        return [leader for _, leader in perf.open_group(group, undo, root, command, thread, inherit=self._inherit)]

    def _open_events(
        self, task: int, sites: Collection[Site], from_exec: bool, undo: ExitStack
    ) -> list[tuple[int, OpenEvent]]:
        equipment, opened = self._equipment, []
        for number, generator in enumerate(map(equipment.rings.fit, equipment.generators.all)):
            starts = from_exec and equipment.generators.is_on(number)
            for site in sites:
                try:
                    event = open_event(
                        generator, task, site.cpu, inherit=self._inherit, from_exec=starts, tracks=number == 0
                    )
                    undo.callback(event.close)
                    equipment.announce(send_to(event.descriptor, equipment.rings.owner(site, generator)), number)
                except OSError as error:
                    where, root = f"for the samples of process {task}", equipment.machine.root
                    raise perf.open_failure(error, generator.event, where, False, root, task) from error
                opened.append((number, event))
        return opened

    def switch(self, off: Sequence[int], on: Sequence[int] = ()) -> None:
        """Disable some generators and enable as many others, or none. Each pair is switched at once, site by site."""
        for index, number in enumerate(off):
            for place, event in enumerate(self._events[number]):
                perf.set_counting([event.switch], False)
                perf.set_counting([self._events[on[index]][place].switch] if on else [], True)

    def read(self) -> Reading:
        """The CPU time is read first, so that an event which always ran has run at least that long."""
        reading = self._equipment.nothing
        for leader in self._leaders:
            _, cpu_ns, _, _, *software = memoryview(os.read(leader, 8 * (4 + len(reading.software)))).cast("Q")
            reading = reading.plus(Reading(cpu_ns, software, reading.counts))
        counts = ((read_count(event.descriptor) for event in own) for own in self._events)
        return reading._replace(counts=[reduce(Count.plus, own, Count()) for own in counts])

    def stop(self) -> None:
        perf.set_counting([*self._leaders, *(event.switch for own in self._events for event in own)], False)

    def close(self) -> None:
        self._cleanup.close()
