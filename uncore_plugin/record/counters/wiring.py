"""Opens a plan's counters, by whichever back ends it needs, and wires them to sampler lanes."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native import sampler
from uncore_plugin._native.sources import FileSource, PerfSource, Source
from uncore_plugin.machine.powercap import EnergyZone
from uncore_plugin.machine.vendors import vendor_of_pmu
from uncore_plugin.plan.model import Lane, PerfGroup, Plan
from uncore_plugin.record.counters import perf
from uncore_plugin.record.target import Target

if TYPE_CHECKING:
    from uncore_plugin.record.direct.counters import DirectCounters

FASTEST_RATE = 2**40
"""Counts a second that no counter reaches: 256 a cycle at 4 GHz. It decides how often to look for wraps."""

RING_SECONDS = 4
_RING_BYTES = 16 * 2**20
_FEWEST_ROWS = 1024
_NEVER_NS = 2**62
PERF_POLL_NS = 10**9
"""Linux sees a wrap only when a counter is read, and does not poll them all. 36 bits of PCIe traffic last seconds."""


class Term(NamedTuple):
    """One of the counters that a series adds up."""

    source: int
    tally: int
    where: str


class WiredLane(NamedTuple):
    planned: Lane
    native: sampler.SamplerThread
    sources: Sequence[Source]
    terms: Sequence[Sequence[Term]]
    """By member."""
    ring_ns: int


class Wiring:
    def __init__(self, plan: Plan, cleanup: ExitStack, target: Target) -> None:
        """Nothing counts until `set_counting`. `cleanup` closes and restores."""
        self._plan = plan
        self._target = target
        self._leaders: list[int] = []
        perf.make_room(sum(_descriptors(plan, lane) for lane in plan.lanes))
        self._direct: DirectCounters | None = None
        if any(lane.boxes for lane in plan.lanes):
            from uncore_plugin.record.direct import counters as direct

            self._direct = direct.DirectCounters(plan, cleanup)
        self.lanes = [self._wire(lane, cleanup) for lane in plan.lanes]

    def _wire(self, lane: Lane, cleanup: ExitStack) -> WiredLane:
        request = self._plan.request
        sources: list[Source] = []
        terms: list[list[Term]] = [[] for _ in lane.series]
        poll_ns = _NEVER_NS
        if self._direct and lane.boxes:
            counters = [(planned.box.name, counter) for planned in lane.boxes for counter in planned.counters]
            for tally, (name, direct_counter) in enumerate(counters):
                for series in direct_counter.series:
                    terms[series].append(Term(0, tally, name))
            terms += [[Term(0, len(counters), "")]] if request.freeze else []
            sources.append(self._direct.source(lane))
            poll_ns = min(2 ** (counter.registers.bits - 1) for _, counter in counters) * 10**9 // FASTEST_RATE
        if lane.zones or any(group.cpu is not None for group in lane.groups):
            poll_ns = min(poll_ns, PERF_POLL_NS)
        for energy in lane.zones:
            for series in energy.series:
                terms[series].append(Term(len(sources), 0, str(energy.zone.counter)))
            sources.append(_energy_source(energy.zone, cleanup))
        for planned in lane.groups:
            for group, leader in self._open(planned, cleanup):
                where = "the command" if group.cpu is None else f"{group.pmu} on CPU {group.cpu}"
                for tally, counter in enumerate(group.counters):
                    for series in counter.series:
                        terms[series].append(Term(len(sources), tally, where))
                can_tear = vendor_of_pmu(group.pmu).reads_can_tear
                sources.append(
                    PerfSource(leader, len(group.counters), follows_task=group.cpu is None, can_tear=can_tear)
                )
                self._leaders += [] if group.cpu is None else [leader]
        rows = min(max(RING_SECONDS * 10**9 // request.interval_ns, _FEWEST_ROWS), _RING_BYTES // (8 * len(terms) + 24))
        indexes = [[(term.source, term.tally) for term in parts] for parts in terms]
        native = sampler.SamplerThread(
            sources, indexes, interval_ns=request.interval_ns, poll_ns=poll_ns, rows=rows, spin=request.spin
        )
        return WiredLane(lane, native, sources, terms, rows * request.interval_ns)

    def _open(self, group: PerfGroup, cleanup: ExitStack) -> list[tuple[PerfGroup, int]]:
        root, running = self._plan.machine.root, self._target.running
        if group.cpu is not None:
            return perf.open_group(group, cleanup, root)
        if not running:
            commands = [self._target.command, *self._target.other_ranks]
            perf.make_room(len(commands) * len(group.counters))
            return [part for command in commands for part in perf.open_group(group, cleanup, root, command)]
        threads = [thread for threads in running.values() for thread in threads]
        perf.make_room(len(threads) * len(group.counters))
        parts = []
        for thread in threads:
            try:
                parts += perf.open_group(group, cleanup, root, thread=thread, inherit=True)
            except UncoreError as error:
                has_ended = getattr(error.__cause__, "errno", None) == errno.ESRCH
                if not has_ended or (thread == threads[-1] and not parts):
                    raise
        perf.set_counting([leader for _, leader in parts], True)
        return parts

    def set_counting(self, counting: bool) -> None:
        """Counters that follow the command run on, and the sampler leaves out what they gain in a pause."""
        perf.set_counting(self._leaders, counting)
        if self._direct:
            self._direct.set_counting(counting)

    def mark_command_incomplete(self) -> None:
        """The series that follow the command get a gap at their next reading."""
        for lane in self.lanes:
            for source in lane.sources if lane.planned.package is None else ():
                if isinstance(source, PerfSource):
                    source.is_partial = True

    def pin_threads(self) -> None:
        """Each to a CPU of its package. Where a cpuset allows none, the kernel fetches the counts from there."""
        everywhere = list(self._plan.machine.topology.places)
        for lane in self.lanes:
            for cpus in [*([cpu] for cpu in lane.planned.cpus), everywhere]:
                try:
                    os.sched_setaffinity(lane.native.thread_id, cpus)
                    break
                except OSError:
                    continue


def _energy_source(zone: EnergyZone, cleanup: ExitStack) -> FileSource:
    try:
        descriptor = os.open(zone.counter, os.O_RDONLY)
    except OSError as error:
        raise UncoreError(f"cannot read the energy in {zone.counter}: {reason(error)}.") from error
    cleanup.callback(os.close, descriptor)
    return FileSource(descriptor, zone.highest)


def _descriptors(plan: Plan, lane: Lane) -> int:
    boxes = sum(box.package == lane.package for box in plan.machine.boxes) if lane.boxes else 0
    return (
        sum(len(group.counters) for group in lane.groups) + len(lane.zones) + (0 if plan.machine.simulated else boxes)
    )
