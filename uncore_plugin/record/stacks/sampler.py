"""Takes the samples of all followed tasks out of the kernel's rings, batch by batch, on a thread of its own."""

from __future__ import annotations

import math
import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from uncore_plugin._native.sample_tables import SampleTables
from uncore_plugin._native.sample_worker import SampleWorker
from uncore_plugin._native.stack_samples import SampleReader
from uncore_plugin.plan.model import Plan
from uncore_plugin.record.stacks.following import Equipment
from uncore_plugin.record.stacks.generators import CountGenerators, Generators
from uncore_plugin.record.stacks.objects import Objects
from uncore_plugin.record.stacks.pages import Pages
from uncore_plugin.record.stacks.places import PlaceTable
from uncore_plugin.record.stacks.rings import Rings, Site
from uncore_plugin.record.stacks.sampled_series import SampledLane
from uncore_plugin.record.stacks.subjects import Subjects
from uncore_plugin.record.stacks.tasks import Tasks
from uncore_plugin.record.stacks.totals import Totals
from uncore_plugin.symbols.unwinding import stack_walker

MOST_NODES = 2_000_000
_NEVER = 2**64 - 1
_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.005, 0.1
_JIT_WAIT_S = 0.01
"""Where generated code replaces other code, the samples of one such wait cannot be told apart."""
_BETWEEN_READINGS_NS, _REST_AFTER_READING = 400_000_000, 50
"""Reading the counts interrupts each thread. It waits for so long, and for so many times as long as it took."""
_SAMPLES_A_WORKER = 100_000
"""In a second. With `dwarf`, they take less than a quarter of its time."""


class Sampler:
    """`lock` is held for a batch, and by whoever looks at its results. Samples of a pause are thrown away: the events
    stay on, as they also tell of new mappings."""

    def __init__(
        self, plan: Plan, generators: Generators, busy_cpus: int, *, follows_children: bool, objects: Objects | None
    ) -> None:
        self.generators = generators
        self.places = PlaceTable()
        self.objects, self.pages = objects, Pages(objects.tracker, objects.least_bytes) if objects else None
        unwinds = bool(generators.registers or objects)
        self.tasks = Tasks(self.places, unwinds=unwinds, follows_children=follows_children, objects=objects)
        self.tables = SampleTables(self.tasks, MOST_NODES)
        self.totals = Totals(generators)
        self.lanes = [SampledLane(plan, *lane, self.totals) for lane in plan.sampled_lanes.items()]
        self.kept = [0] * len(generators.all)
        """By generator, its samples so far."""
        self.guessed = [0] * len(generators.all)
        """Those of them that may have the wrong callers."""
        self.lock = threading.RLock()
        self.failure: Exception | None = None
        self._plan = plan
        lacks_callers = any(each.without_callers for each in generators.all)
        workers = [
            SampleWorker(stack_walker() if unwinds else None, generators.registers.bit_count(), lacks_callers)
            for _ in range(math.ceil(generators.samples_a_second(busy_cpus) / _SAMPLES_A_WORKER))
        ]
        self.reader = SampleReader(
            self.tasks, self.tables, workers, [lane.rows for lane in self.lanes], objects.events if objects else None
        )
        for generator in generators.all:
            self.reader.add_generator(generator.use, generator.contents, generator.without_callers, generator.data)
        for each in generators.counts:
            stand_ins = {*each.stand_ins(0), *each.stand_ins(1)}
            for number in (n for step in (*each.numbers[each.periods.current + 1 :], each.spares) for n in step):
                self.reader.keep(number, _NEVER, _NEVER if number in stand_ins else 0)
            for number in stand_ins:
                self.reader.stand_in(number, 0)
        self._paused, self._is_ending = True, False
        self._switches: list[int] = []
        """When sampling began, was paused, went on, and so forth."""
        self._longest_wait_s = _JIT_WAIT_S if objects else _LONGEST_WAIT_S
        self._origin = self._next_reading = 0
        self.until = 0
        """The time up to which the rings have been read."""

    def open(self, cleanup: ExitStack) -> None:
        """Nothing is followed yet."""
        self.rings = Rings(self.generators.all, self.generators.hertz, cleanup)
        equipment = Equipment(self._plan.machine, self.generators, self.rings, self.reader.add_event)
        self.subjects = Subjects(equipment, self.tasks)
        self.reading = equipment.nothing
        """The latest."""
        cleanup.callback(self.subjects.close)
        for lane in self.lanes:
            lane.open(cleanup)
        if self.pages:
            looking = self._start_thread(self.pages.keep_looking)
            cleanup.callback(looking.join)
            cleanup.callback(self.pages.stop)
        relieving = self._start_thread(self.rings.keep_relieving)
        cleanup.callback(relieving.join)
        cleanup.callback(self.rings.stop_relieving)
        reading = self._start_thread(self._keep_reading)
        cleanup.callback(reading.join)
        cleanup.callback(self._end_reading)

    def _start_thread(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            with suppress(OSError):  # a launcher's binding to one core is meant for the application
                os.sched_setaffinity(0, range(os.cpu_count() or 1))
            try:
                work()
            except Exception as error:  # raised again by the producer
                self.failure = error

        thread = threading.Thread(target=run, name="uncore-stacks", daemon=True)
        thread.start()
        return thread

    def _end_reading(self) -> None:
        self._is_ending = True
        os.eventfd_write(self.rings.bell, 1)

    def _keep_reading(self) -> None:
        bell = select.poll()
        bell.register(self.rings.bell, select.POLLIN)
        while not self._is_ending:
            wait_s = max(min(self._longest_wait_s, self.rings.capacity_s / 6), _SHORTEST_WAIT_S)
            if not self._paused:
                wait_s = min(wait_s, max(self._next_reading - time.monotonic_ns(), 0) / 1e9)
            if bell.poll(1000 * wait_s):
                os.eventfd_read(self.rings.bell)
            with self.lock:
                if self._is_ending:
                    break
                if not self._paused and time.monotonic_ns() >= self._next_reading:
                    self._take_reading()
                else:
                    self._take_batch(time.monotonic_ns())

    def set_paused(self, paused: bool) -> None:
        with self.lock:
            if paused != self._paused:
                self._take_reading()
                self._paused = paused
                self._switches.append(time.monotonic_ns())

    def sampled_ns(self, since: int, until: int) -> int:
        """How much of that time was in no pause."""
        spans = zip(self._switches[::2], [*self._switches[1::2], _NEVER], strict=False)
        return sum(max(0, min(end, until) - max(start, since)) for start, end in spans)

    def remove_thread(self, thread: int) -> None:
        with self.lock:
            if Site(thread=thread) in self.rings.pairs:
                self.subjects.stop(thread)
                self._take_batch(time.monotonic_ns())
                self.subjects.remove_thread(thread)

    def finish(self, is_partial: bool) -> None:
        """Take the last samples. If `is_partial`, a part of the command could not be followed."""
        with self.lock:
            self._is_ending = True
            self.subjects.stop()
            if self.failure is None:
                self._take_reading(is_partial)

    def _take_reading(self, is_partial: bool = False) -> None:
        began = time.monotonic_ns()
        self.reading, of_lanes = self.subjects.read(), [lane.read() for lane in self.lanes]
        now, interval = time.monotonic_ns(), self._plan.request.interval_ns
        self._take_batch(now)
        self.totals.add(self.reading, was_paused=self._paused)
        for lane, raw in zip(self.lanes, of_lanes, strict=True):
            lane.add(raw, now, was_paused=self._paused, is_partial=is_partial)
        self._origin = self._origin or now
        earliest = now + max(_BETWEEN_READINGS_NS, _REST_AFTER_READING * (now - began))
        self._next_reading = earliest + (self._origin - earliest) % interval if self.lanes else earliest

    def _take_batch(self, until: int) -> None:
        pairs = list(self.rings.pairs.values())
        if since := min(filter(None, [first.take_overflow() for first, _ in pairs]), default=0):
            self.tasks.doubt(since)
        self._longest_wait_s = _JIT_WAIT_S if self.tasks.begin_batch(until) else _LONGEST_WAIT_S
        if self.objects:
            self.objects.events.add(self.objects.collect())
        tallies, self.until = self.reader.read(pairs, until, self._paused), until
        if self.pages and not self._paused:
            self.pages.offer(self.tasks.running)
        if self.pages:  # a short program's pages must be seen too
            age_s = (until - self._origin) / 1e9 if self._origin else 0
            self._longest_wait_s = min(self._longest_wait_s, max(_JIT_WAIT_S, age_s / 4))
        if not self._paused:
            for number, (kept, _, guessed) in enumerate(tallies):
                self.kept[number] += kept
                self.guessed[number] += guessed
        if self._is_ending:
            return
        self.subjects.widen()
        has_overflowed = sum(second.take_overflow() for _, second in pairs if second) > 0
        for each in self.generators.counts:
            # A rank that was about to execute its program at a switch, or a thread being made, has missed it.
            self.subjects.switch([number for number in each.all_numbers if tallies[number][1]])
            before, samples = each.periods.current, sum(self._amount(each, n, tallies[n][0]) for n in each.all_numbers)
            if each.periods.update(round(samples), tallies[0][0], has_overflowed=has_overflowed):
                self._switch(each, before)

    def _amount(self, count: CountGenerators, number: int, samples: int) -> float:
        """How many samples of the period in use so many of a generator's stand for, if that has stood in."""
        periods = count.periods
        stood_in = periods.is_software and number in count.numbers[-1]
        return samples * periods.periods[-1] / periods.periods[periods.current] if stood_in else samples

    def _switch(self, count: CountGenerators, before: int) -> None:
        """If the new period has been on as a stand-in, the change is exact. Otherwise it takes a moment."""
        old, new = count.numbers[before], count.numbers[count.periods.current]
        if before == 0 and count.spares:
            self.subjects.switch(count.spares, count.stand_ins(1))
            for spare in count.spares:
                self.reader.keep(spare, None, time.monotonic_ns())
        is_on, began = new == count.stand_ins(1), time.monotonic_ns()
        self.subjects.switch(old, () if is_on else new)
        for number, successor in zip(old, new, strict=True):
            self.reader.keep(number, None, began if is_on else time.monotonic_ns())
            self.reader.keep(successor, began if is_on else 0, _NEVER)
