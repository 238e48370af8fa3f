"""The producer of call-stack samples."""

from __future__ import annotations

import errno
import json
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.stack_samples import StackReader
from uncore_plugin.machine.machine import Machine
from uncore_plugin.record.producers.producer import Producer
from uncore_plugin.record.stacks.places import PlaceTable
from uncore_plugin.record.stacks.rings import Rings
from uncore_plugin.record.stacks.settings import StackSettings
from uncore_plugin.record.stacks.tasks import Tasks
from uncore_plugin.record.target import Target
from uncore_plugin.symbols.unwinding import LINK_REGISTER, Unwinder
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Status

MOST_NODES = 2_000_000
_LONGEST_WAIT_S = 0.1
_JIT_WAIT_S = 0.01
"""Where generated code replaces other code, the samples of one such wait cannot be told apart."""
_SETTLING_NS = 1_000_000
"""A record is in its ring a moment after the time that it carries."""


def _json_chunk(kind: ChunkKind, content: object) -> Chunk:
    return Chunk(kind, 0, json.dumps(content, separators=(",", ":")).encode())


class StackProducer(Producer):
    """A thread of its own empties the rings, which may hold less time than a slow disk takes from the pump."""

    def __init__(self, machine: Machine, settings: StackSettings, target: Target) -> None:
        """Checks the settings, and keeps nothing open."""
        if settings.stack_bytes:
            Unwinder()
        elif LINK_REGISTER:
            with suppress(UncoreError):  # only a function's unwind table says whether that register holds its caller
                Unwinder()
                settings = settings._replace(link_register=LINK_REGISTER)
        self._rings = Rings(machine, settings)
        self._settings = settings
        self._target = target
        self._places = PlaceTable()
        self._tasks = Tasks(self._places, unwinds=settings.registers != 0)
        self._reader = StackReader(self._tasks, settings.sample_type, settings.registers, MOST_NODES)
        self._lock = threading.Lock()
        self._switches: deque[tuple[int, bool]] = deque()
        self._ending = threading.Event()
        self._longest_wait_s = _LONGEST_WAIT_S
        self._has_ended = self._is_over = False
        self._failure: Exception | None = None
        self._left_out: list[str] = []
        self._unsaid: dict[str, Any] = {
            "settings": {
                "event": self._rings.event.name,
                "period_ns": 10**9 // self._rings.hertz,
                "stack_bytes": settings.stack_bytes,
            }
        }

    def open(self, cleanup: ExitStack) -> None:
        self._reader.paused = True
        cleanup.callback(self._rings.close)
        if self._target.command:
            self._follow_command(self._target.command, self._target.rank)
        for pid, threads in self._target.running.items():
            for thread in threads:
                self._follow_running(thread)
            self._tasks.adopt(pid, threads)
        reading = threading.Thread(target=self._keep_reading, name="uncore-stacks", daemon=True)
        reading.start()
        cleanup.callback(self._stop, reading)

    def _follow_command(self, pid: int, rank: str) -> None:
        self._rings.follow(pid, from_exec=True)
        self._tasks.expect(pid, rank)

    def _follow_running(self, thread: int) -> None:
        try:
            self._rings.follow(thread, from_exec=False)
        except UncoreError as error:
            if getattr(error.__cause__, "errno", None) != errno.ESRCH:  # it has ended since it was listed
                raise

    def add_rank(self, pid: int, rank: str) -> None:
        try:
            with self._lock:
                self._follow_command(pid, rank)
        except UncoreError as error:
            self._left_out.append(f"The call stacks of rank {rank} are left out: {error}")

    def start(self, paused: bool) -> None:
        if not paused:
            self.resume()

    def pause(self) -> None:
        """Samples are thrown away from now on. The events stay on, as they also tell of new mappings."""
        self._switches.append((time.monotonic_ns(), True))

    def resume(self) -> None:
        self._switches.append((time.monotonic_ns(), False))

    def _keep_reading(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        with suppress(OSError):  # a launcher's binding to one core is meant for the application
            os.sched_setaffinity(0, range(os.cpu_count() or 1))
        try:
            while not self._ending.wait(min(self._longest_wait_s, self._rings.capacity_s / 4)):
                self._read(time.monotonic_ns() - _SETTLING_NS)
            self._read(time.monotonic_ns())
        except Exception as error:  # raised again by `drain`
            self._failure = error

    def _read(self, until: int) -> None:
        with self._lock:
            self._longest_wait_s = _JIT_WAIT_S if self._tasks.poll_generated_code() else _LONGEST_WAIT_S
            while self._switches and self._switches[0][0] <= until:
                moment, paused = self._switches.popleft()
                self._reader.read(self._rings.rings, moment)
                self._reader.paused = paused
            self._reader.read(self._rings.rings, until)

    def _stop(self, reading: threading.Thread) -> None:
        self._rings.stop()
        self._ending.set()
        reading.join()
        self._has_ended = self._is_over = True

    def drain(self) -> Iterator[Chunk]:
        """Definitions go ahead of the samples that use them."""
        is_last, self._has_ended = self._has_ended, False
        with self._lock:
            threads, samples = self._tasks.take_news()
            news = {**self._unsaid, **self._places.take_news(), "nodes": self._reader.nodes, "threads": threads}
            branches = [(*key, *tally) for key, tally in self._reader.branches.items()]
            self._unsaid, self._reader.nodes = {}, []
            self._reader.branches.clear()
        if any(news.values()):
            yield _json_chunk(ChunkKind.STACK_DEFINITIONS, {key: value for key, value in news.items() if value})
        yield from (Chunk(ChunkKind.STACK_SAMPLES, thread, records) for thread, records in samples)
        if branches or (is_last and self._settings.branches):
            yield _json_chunk(ChunkKind.BRANCHES, branches)
        if self._failure:
            raise self._failure
        if is_last:
            yield _json_chunk(ChunkKind.STACK_DEFINITIONS, self._places.names())
            self._places.close()

    @property
    def mapped_files(self) -> list[str]:
        return list(self._places.paths)

    @property
    def drain_period_s(self) -> float:
        return 0.4

    def amend(self, status: Status) -> Status:
        return replace(status, warnings=(*status.warnings, *self._left_out, *self._warnings()))

    def _warnings(self) -> Iterator[str]:
        is_explained = self._target.witness and (self._target.witness.saw_nothing or self._target.witness.unseen_s)
        if self._is_over and not (self._reader.samples or self._rings.lost or is_explained):
            yield "No call stack was sampled: the program ran too briefly, or only waited."
        if lost := self._rings.lost:
            yield (
                f"{lost:,} of {lost + self._reader.samples:,} call-stack samples were lost to a full buffer, so some "
                "time counts for no function. Lower the rate with -F, or raise `ulimit -l`."
            )
        if self._rings.was_throttled:
            yield "The kernel throttled call-stack sampling, so samples are missing. Lower the rate with -F."
        if shortened := self._reader.shortened:
            yield f"{shortened:,} samples have no callers: the limit of {MOST_NODES:,} different stacks was reached."
        if self._rings.event.exclude_kernel:
            yield (
                "Time in the kernel was not sampled, so it counts for no function. "
                "That needs kernel.perf_event_paranoid=1 or less."
            )
