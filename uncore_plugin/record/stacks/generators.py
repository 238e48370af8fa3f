"""All the events that a recording samples on, from its settings and its plan."""

from __future__ import annotations

import errno
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._native.sample_worker import Data, Use
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.events.select import select
from uncore_plugin.events.spellings.core import HARDWARE, SOFTWARE
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.plan.model import AccessEvent, Plan, SampledCount
from uncore_plugin.record.counters import perf
from uncore_plugin.record.counters.tasks import as_permitted, is_clock, is_every_fault, is_fault
from uncore_plugin.record.stacks.events import Generator, open_event, perf_type_of
from uncore_plugin.record.stacks.periods import Periods
from uncore_plugin.record.stacks.settings import ANY_EVENT, SamplerSettings
from uncore_plugin.symbols import unwinding

HERTZ = 997  # a prime, so that samples do not keep step with a timer
MOST_SAMPLES_A_SECOND = 600_000
"""Of a whole node, by default. One thread numbers, sorts and stores them all, and they fill 10 MB of the journal."""
_CPU_CLOCK = Event("cpu-clock", Scope.CPU, "software", perf_type=SOFTWARE)
_CYCLES = Event("cycles", Scope.CORE, "cpu", perf_type=HARDWARE)
_NO_SUCH_COUNTER = (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP, errno.EINVAL)


class CountGenerators(NamedTuple):
    sampled: SampledCount
    periods: Periods
    numbers: list[list[int]]
    """The generators, by step of `periods` and by event."""
    spares: list[int]
    """By event. They repeat a software event's shortest period without the copy of the stack, which makes a flood
    of them fit a small ring. Their samples stand in for those that were lost."""

    @property
    def all_numbers(self) -> list[int]:
        return [number for step in (*self.numbers, self.spares) for number in step]

    def stand_ins(self, step: int) -> list[int]:
        """The generators whose samples replace those of a step that were lost."""
        return (step == 0 and self.spares) or (self.numbers[-1] if self.periods.is_software else [])

    @property
    def enabled(self) -> list[int]:
        return [*self.numbers[self.periods.current], *self.stand_ins(self.periods.current)]


class Generators:
    """They are numbered from 0. Those of stacks come first: the one by time, then those by count."""

    def __init__(self, plan: Plan, settings: SamplerSettings, copies: int, busy_cpus: int) -> None:
        """Tries each event, and keeps nothing open. A task's events are opened `copies` times, for so many CPUs."""
        self._machine = plan.machine
        self._streams = 1 + len(plan.sampled)
        self._limit = int(read_optional(plan.machine.root / "proc/sys/kernel/perf_event_max_sample_rate") or HERTZ)
        self.most_frames = int(read_optional(plan.machine.root / "proc/sys/kernel/perf_event_max_stack") or 127)
        self.hertz = self._rate(settings.hertz, busy_cpus)
        self._touches = next(
            (each.series.events[0] for each in plan.sampled if is_every_fault(each.series.events[0])), None
        )
        self.all: list[Generator] = []
        self.counts: list[CountGenerators] = []
        self.registers = _registers(settings) if settings.stacks else 0
        self.branches: int | None = None
        self.addresses: int | None = None
        self.narrows_addresses = False
        """Whether addresses are sampled in user mode only, for want of privilege."""
        if settings.stacks:
            clock = self._generator(_CPU_CLOCK, 10**9 // self.hertz, Use.STACKS)
            clock = clock._replace(registers=self.registers, stack_bytes=settings.stack_bytes)
            clock = clock._replace(data=Data.POINTERS if settings.objects_from else Data.NO_DATA)
            self._add(clock, "for call stacks")
            self.counts = [
                self._by_count(count, Periods(count, settings.period, copies), clock) for count in plan.sampled
            ]
        if settings.branches:
            self.branches = self._add_branches()
        if settings.addresses is not None:
            self.addresses = self._add_addresses(plan, settings.addresses, settings.address_period)

    def _rate(self, asked: int | None, busy_cpus: int) -> int:
        if asked and asked > self._limit:
            raise UsageError(
                f"cannot take {asked} samples a second: kernel.perf_event_max_sample_rate is {self._limit}. "
                "Give -F a lower rate."
            )
        return asked or min(HERTZ, self._limit, MOST_SAMPLES_A_SECOND // (busy_cpus * self._streams) | 1)

    def samples_a_second(self, busy_cpus: int) -> int:
        return self.hertz * self._streams * busy_cpus

    def _generator(self, event: Event, period: int, use: Use) -> Generator:
        return Generator(as_permitted(event, self._machine), perf_type_of(event, self._machine), period, use=use)

    def _add(self, generator: Generator, purpose: str) -> int:
        try_out(generator, self._machine, purpose)
        self.all.append(generator)
        return len(self.all) - 1

    def _by_count(self, count: SampledCount, periods: Periods, clock: Generator) -> CountGenerators:
        """An event that counts several times in its series gets a shorter period, so that all samples weigh alike."""
        numbers: list[list[int]] = []
        for period in periods.periods:
            numbers.append(list(range(len(self.all), len(self.all) + len(count.series.events))))
            for event in count.series.events:
                generator = clock._replace(
                    event=event,
                    perf_type=perf_type_of(event, self._machine),
                    period=period if periods.is_fixed else period // event.weight | 1,
                    in_second_ring=periods.is_fixed or period != periods.periods[-1],
                    most_a_second=periods.most_a_second // period * (periods.is_fixed and not periods.is_software),
                )
                generator = generator._replace(repeats_id=periods.is_software and generator.in_second_ring)
                self.all.append(self._with_data(generator, count) if clock.data else generator)
        spares = [
            self.all[number]._replace(stack_bytes=0, in_second_ring=False, without_callers=True, repeats_id=False)
            for number in (numbers[0] if periods.is_software and clock.stack_bytes else ())
        ]
        self.all += spares
        return CountGenerators(count, periods, numbers, list(range(len(self.all) - len(spares), len(self.all))))

    def _with_data(self, generator: Generator, count: SampledCount) -> Generator:
        """For a recording of objects. Only one count tells of first touches, or they would be seen twice."""
        if count.access:
            return for_accesses(generator, count.access)
        if generator.event is self._touches:
            return generator._replace(data=Data.TOUCHES, has_page_size=self._has_page_sizes)
        return generator._replace(data=Data.FAULTS if is_fault(generator.event) else Data.NO_DATA)

    @cached_property
    def _has_page_sizes(self) -> bool:
        """From Linux 5.11 on."""
        with suppress(UncoreError):
            try_out(self.all[0]._replace(has_page_size=True), self._machine, "")
            return True
        return False

    def _add_branches(self) -> int:
        try:
            return self._add(
                self._generator(_CYCLES, self.hertz, Use.BRANCHES)._replace(per_second=True), "for branches"
            )
        except UncoreError as error:
            if getattr(error.__cause__, "errno", None) not in _NO_SUCH_COUNTER:
                raise
            raise UncoreError(
                "cannot sample branches: this CPU has no branch stack, or a hypervisor hides it.\n"
                "-b needs Intel's LBR, AMD's LbrExtV2 (Zen 4 on) or Arm's BRBE. -g works without."
            ) from error

    def _add_addresses(self, plan: Plan, name: str, period: int | None) -> int:
        event = _CPU_CLOCK if name.strip().lower() == ANY_EVENT else _named_event(plan, name)
        period = period or (1 if event.scope is Scope.CPU and not is_clock(event) else None)
        generator = self._generator(event, period or min(HERTZ, self._limit), Use.ADDRESSES)
        self.narrows_addresses = generator.event != event
        return self._add(generator._replace(per_second=not period, in_second_ring=bool(period)), "for address samples")

    def is_on(self, number: int) -> bool:
        """Whether the generator's events are enabled now."""
        return all(number in each.enabled for each in self.counts if number in each.all_numbers)

    def weight(self, number: int) -> int:
        """The counts of its series that one of the generator's samples stands for."""
        return self.all[number].period * self.all[number].event.weight


def for_accesses(generator: Generator, access: AccessEvent) -> Generator:
    period = max(generator.period - generator.period % access.grain, access.grain)
    return generator._replace(period=period, data=Data.ACCESSES, precise=access.precise, leader=access.leader)


def try_out(generator: Generator, machine: Machine, purpose: str) -> None:
    """Raises UncoreError if the event does not open."""
    try:
        open_event(generator, 0, -1).close()
    except OSError as error:
        raise perf.open_failure(error, generator.event, purpose, False, machine.root) from error


def _registers(settings: SamplerSettings) -> int:
    """Beside frame pointers, the link register is sampled: a function's unwind table says if that holds its caller."""
    if settings.stack_bytes:
        unwinding.stack_walker()
        return unwinding.REGISTER_MASK
    if unwinding.LINK_REGISTER:
        with suppress(UncoreError):
            unwinding.stack_walker()
            return 1 << unwinding.LINK_REGISTER
    return 0


def _named_event(plan: Plan, name: str) -> Event:
    selection = select(plan.machine, (name,), (), event_dir=plan.request.event_dir)
    events = [event for series in selection.series for event in series.events]
    if len(events) != 1 or events[0].scope is Scope.PACKAGE:
        raise UsageError(
            f"cannot sample addresses on {name!r}. It takes one core or software event, such as cycles or page-faults."
        )
    return events[0]
