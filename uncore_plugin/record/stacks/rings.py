"""The sampling events of the followed tasks. All that are on one CPU write to one ring."""

from __future__ import annotations

import errno
import fcntl
from contextlib import ExitStack

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._native.sample_buffer import SampleBuffer
from uncore_plugin.events.model import Event
from uncore_plugin.machine.machine import Machine
from uncore_plugin.record.counters import perf, sampling
from uncore_plugin.record.counters.tasks import as_permitted
from uncore_plugin.record.stacks.settings import StackSettings

_SET_OUTPUT = 0x2405
_WANTED_SECONDS = 0.5
_USUAL_RING, _LARGEST_RING, _ALL_RINGS = 2**19, 2**24, 2**29


class Rings:
    def __init__(self, machine: Machine, settings: StackSettings) -> None:
        """Chooses the event, and keeps nothing open."""
        self._machine = machine
        self._settings = settings
        limit = sampling.highest_rate(machine)
        self.hertz = settings.hertz or min(sampling.HERTZ, limit)
        if self.hertz > limit:
            raise UsageError(
                f"cannot take {self.hertz} samples a second: kernel.perf_event_max_sample_rate is {limit}. "
                "Give -F a lower rate."
            )
        self.rings: list[SampleBuffer] = []
        self._events: list[SampleBuffer] = []
        if settings.branches:
            self._choose_for_branches()
        else:
            sampling.choose_clock(self._choose)

    def _choose(self, event: Event) -> None:
        self.event = as_permitted(event, self._machine)
        self._open(0, -1, from_exec=False).close()

    def _choose_for_branches(self) -> None:
        try:
            self._choose(sampling.CYCLES)
        except UncoreError as error:
            if getattr(error.__cause__, "errno", None) not in sampling.NO_SUCH_COUNTER:
                raise
            raise UncoreError(
                "cannot sample branches: this CPU has no branch stack, or a hypervisor hides it.\n"
                "-b needs Intel's LBR, AMD's LbrExtV2 (Zen 4 on) or Arm's BRBE. -g works without."
            ) from error

    def _open(self, task: int, cpu: int, from_exec: bool) -> SampleBuffer:
        event = self.event
        assert event.perf_type is not None
        try:
            return SampleBuffer(
                event,
                event.perf_type,
                task,
                cpu,
                self.hertz,
                per_second=True,
                inherit=True,
                from_exec=from_exec,
                stacks=self._settings,
            )
        except OSError as error:
            where = f"for the call stacks of process {task}" if task else "for call stacks"
            raise perf.open_failure(error, event, where, False, self._machine.root, task) from error

    def follow(self, task: int, *, from_exec: bool) -> None:
        """Samples the task and all that it starts. The kernel maps such an event only if it is for one CPU."""
        cpus = self._machine.topology.places
        perf.make_room(len(cpus))
        with ExitStack() as cleanup:
            events = []
            for cpu in cpus:
                events.append(self._open(task, cpu, from_exec))
                cleanup.callback(events[-1].close)
            if self.rings:
                for event, ring in zip(events, self.rings, strict=True):
                    fcntl.ioctl(event.descriptor, _SET_OUTPUT, ring.descriptor)
            else:
                self._map(events)
                self.rings = events
            cleanup.pop_all()
        self._events += events
        if not from_exec:
            perf.set_counting([event.descriptor for event in events], True)

    def _map(self, events: list[SampleBuffer]) -> None:
        """All get one size, as large as the limit on locked memory allows."""
        size, wanted = _USUAL_RING, _WANTED_SECONDS * self.hertz * self._settings.sample_bytes
        while size < min(wanted, _LARGEST_RING) and 2 * size * len(events) <= _ALL_RINGS:
            size *= 2
        while True:
            try:
                for event in events:
                    event.map(size)
                return
            except OSError as error:
                size //= 2
                if size < sampling.SMALLEST_RING or error.errno not in (errno.EPERM, errno.ENOMEM):
                    raise sampling.no_ring(error, "call stacks") from error
                for event in events:
                    event.unmap()

    @property
    def capacity_s(self) -> float:
        """For how long a busy CPU's samples fit."""
        return self.rings[0].size / (self.hertz * self._settings.sample_bytes) if self.rings else _WANTED_SECONDS

    @property
    def lost(self) -> int:
        return max(sum(ring.announced_lost for ring in self.rings), sum(each.counted_lost for each in self._events))

    @property
    def was_throttled(self) -> bool:
        return any(ring.throttles for ring in self.rings)

    def stop(self) -> None:
        perf.set_counting([event.descriptor for event in self._events], False)

    def close(self) -> None:
        for event in self._events:
            event.close()
