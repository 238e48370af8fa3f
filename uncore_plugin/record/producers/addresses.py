"""Address sampling, for threads of this process or for a command."""

from __future__ import annotations

import json
import os
import threading
import time
from collections import Counter, deque
from contextlib import ExitStack, suppress

from uncore_plugin._errors import UsageError
from uncore_plugin._native.sample_buffer import SampleBuffer
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.events.select import select
from uncore_plugin.plan.model import Plan
from uncore_plugin.record.counters import perf
from uncore_plugin.record.counters.sampling import HERTZ, SMALLEST_RING, choose_clock, highest_rate, no_ring
from uncore_plugin.record.counters.tasks import as_permitted, is_clock
from uncore_plugin.record.producers.mappings import Mappings
from uncore_plugin.record.producers.producer import Producer
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind

AUTO = "auto"
_LARGE_RING, _ALL_RINGS = 2**23, 2**27
_PAUSE, _RESUME = -1, -2


class AddressProducer(Producer):
    """Samples one event, in a command and its children from its next exec, or in the threads that are added."""

    def __init__(self, plan: Plan, event: str = AUTO, period: int | None = None, *, command: int = 0) -> None:
        """Checks the event, and keeps nothing open."""
        if period is not None and not (isinstance(period, int) and 0 < period < 2**63):
            raise UsageError(f"the sample period {period!r} is not a positive whole number of events.")
        self._machine = plan.machine
        self._period = period
        self._command = command
        if event.strip().lower() == AUTO:
            choose_clock(self._choose)
        else:
            self._choose(_named_event(plan, event))
        self._lock = threading.RLock()
        self._buffers: dict[tuple[int, int], SampleBuffer] = {}
        self._mappings = Mappings()
        self._instructions: Counter[tuple[str, int, int]] = Counter()
        self._pages: dict[tuple[int, int], int] = {}
        self._lost = self._throttles = 0
        self._switches: deque[tuple[int, int, int, bytes]] = deque()
        self._paused = False
        self._told: dict[str, object] = {}

    def open(self, cleanup: ExitStack) -> None:
        cleanup.callback(self._close_all)
        if self._command:
            cpus = self._machine.topology.places
            perf.make_room(len(cpus))
            for cpu in cpus:
                self._open(self._command, cpu, len(cpus))

    def start(self, paused: bool) -> None:
        if paused:
            self.pause()

    def add_thread(self, thread: int) -> None:
        perf.set_counting([self._open(thread, -1, 4 * len(self._buffers) + 1).descriptor], True)

    def remove_thread(self, thread: int) -> None:
        with self._lock:
            self._read_rings()
            self._close((thread, -1))

    def pause(self) -> None:
        """Samples are thrown away from now on. The event stays on, as it also tells of new mappings."""
        self._switches.append((time.monotonic_ns(), _PAUSE, 0, b""))

    def resume(self) -> None:
        self._switches.append((time.monotonic_ns(), _RESUME, 0, b""))

    def _close_all(self) -> None:
        """End the sampling. The next `drain` gives the rest."""
        with self._lock:
            self._read_rings()
            for key in list(self._buffers):
                self._close(key)

    def drain(self) -> list[Chunk]:
        with self._lock:
            self._read_rings()
            state: dict[str, object] = {
                "event": self._event.name,
                "lost": self._all_lost(),
                "warnings": self.warnings(),
            }
            if not self._instructions and state == self._told:
                return []
            instructions, self._instructions = self._instructions, Counter()
            pages, self._pages, self._told = self._pages, {}, state
        batch = {
            **state,
            "instructions": [(*place, count) for place, count in instructions.items()],
            "pages": [(*page, count) for page, count in pages.items()],
        }
        return [Chunk(ChunkKind.ADDRESSES, 0, json.dumps(batch, separators=(",", ":")).encode())]

    def warnings(self) -> list[str]:
        warnings = list(self._notes)
        if lost := self._all_lost():
            warnings.append(f"{lost:,} address samples were lost to a full buffer. Use a longer sample period.")
        if self._throttles or any(buffer.throttles for buffer in self._buffers.values()):
            warnings.append("The kernel throttled address sampling, so samples are missing. Use a longer period.")
        return warnings

    def _all_lost(self) -> int:
        return self._lost + sum(buffer.lost for buffer in self._buffers.values())

    def _choose(self, event: Event) -> None:
        self._event = as_permitted(event, self._machine)
        note = "Addresses were sampled in user mode only, as kernel mode needs privilege."
        self._notes = [note] if self._event != event else []
        if event.scope is Scope.CPU and not is_clock(event):
            self._period = self._period or 1
        self._buffer(0, -1).close()

    def _buffer(self, task: int, cpu: int) -> SampleBuffer:
        """The kernel maps an inherited event only for one CPU, so a `cpu` means a command."""
        event = self._event
        perf_type = self._machine.family(event.pmu)[0].type if event.perf_type is None else event.perf_type
        period = self._period or min(HERTZ, highest_rate(self._machine))
        try:
            return SampleBuffer(
                event, perf_type, task, cpu, period, per_second=not self._period, inherit=cpu >= 0, from_exec=cpu >= 0
            )
        except OSError as error:
            raise perf.open_failure(error, event, "for address samples", False, self._machine.root) from error

    def _open(self, task: int, cpu: int, rings: int) -> SampleBuffer:
        buffer = self._buffer(task, cpu)
        size = 4 * SMALLEST_RING
        while self._period and size < _LARGE_RING and 2 * size * rings <= _ALL_RINGS:
            size *= 2
        while True:
            try:
                buffer.map(size)
                break
            except OSError as error:
                size //= 2
                if size < SMALLEST_RING:
                    buffer.close()
                    raise no_ring(error, "address samples") from error
        with self._lock:
            self._buffers[task, cpu] = buffer
        return buffer

    def _close(self, key: tuple[int, int]) -> None:
        if buffer := self._buffers.pop(key, None):
            buffer.close()
            self._lost += buffer.lost
            self._throttles += buffer.throttles

    def _read_rings(self) -> None:
        """A mapping made on one CPU explains a sample on another, so all buffers are read in the order of time."""
        now = time.monotonic_ns()
        changes = [change for buffer in self._buffers.values() for change in buffer.changes(now)]
        while self._switches and self._switches[0][0] <= now:
            changes.append(self._switches.popleft())
        for moment, kind, misc, body in sorted(changes):
            self._consume(moment)
            if kind in (_PAUSE, _RESUME):
                self._paused = kind == _PAUSE
            else:
                self._mappings.apply(kind, misc, body)
        self._consume(now)

    def _consume(self, until: int) -> None:
        hits: dict[tuple[int, int, bool], int] = {}
        for buffer in self._buffers.values():
            buffer.consume(until, {} if self._paused else hits, {} if self._paused else self._pages)
        own = os.getpid()
        if any(
            pid == own and not (in_kernel or self._mappings.locate(pid, address)) for pid, address, in_kernel in hits
        ):
            with suppress(OSError):  # they are then [unknown]
                self._mappings.load_own()
        for (pid, address, in_kernel), count in hits.items():
            place = ("[kernel]", address) if in_kernel else self._mappings.locate(pid, address)
            module, offset = place or ("[unknown]", address)
            self._instructions[module, offset, address] += count


def _named_event(plan: Plan, name: str) -> Event:
    selection = select(plan.machine, (name,), (), event_dir=plan.request.event_dir)
    events = [event for series in selection.series for event in series.events]
    if len(events) != 1 or events[0].scope is Scope.PACKAGE:
        raise UsageError(
            f"cannot sample addresses on {name!r}. It takes one core or software event, such as cycles or page-faults."
        )
    return events[0]
