"""Notices work in threads that a session does not count, such as an OpenMP library's. It produces only a warning."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from uncore_plugin._words import listing
from uncore_plugin.record.producers.producer import Producer
from uncore_plugin.record.threads import Threads
from uncore_plugin.trace.format.chunks import Chunk, Status

_LEAST_NS, _LEAST_SHARE = 10_000_000, 0.02
"""Less CPU time than either, the share being of the counted threads', is a timer or an idle pool."""


def _cpu_time(thread: int) -> int:
    return time.clock_gettime_ns(~thread << 3 | 6)  # Linux's number for the thread's CPU clock


class UnregisteredThreads(Producer):
    def __init__(self, registered: set[int], missing: Sequence[str]) -> None:
        """`registered` grows as threads are registered. `missing` names what lacks their work."""
        self._registered = registered
        self._warning = (
            "Threads that were not registered, such as those of an OpenMP or BLAS library, ran during the session. "
            f"Their work is left out of {listing(missing)}. Call register_thread with each id in /proc/self/task, "
            "or count on all CPUs with system_wide=True."
        )
        self._lock = threading.RLock()
        self._threads = Threads()
        self._times: dict[int, int] = {}
        self._ours: set[int] = set()
        self._ended: set[int] = set()
        self._process_ns = self._counted_ns = self._left_out_ns = 0
        self._watching = False

    def open(self, cleanup: ExitStack) -> None:
        cleanup.callback(self.pause)

    def start(self, paused: bool) -> None:
        if not paused:
            self.resume()

    def pause(self) -> None:
        with self._lock:
            if self._watching:
                self._look()
            self._watching = False

    def resume(self) -> None:
        with self._lock:
            self._look()
            self._watching = True

    def drain(self) -> list[Chunk]:
        return []

    def amend(self, status: Status) -> Status:
        with self._lock:
            if self._watching:
                self._look()
            if self._left_out_ns < max(_LEAST_NS, _LEAST_SHARE * self._counted_ns):
                return status
        return replace(status, warnings=(*status.warnings, self._warning))

    def leave_to_parent(self) -> None:
        self._lock = threading.RLock()
        self._watching = False

    def _look(self) -> None:
        threads, times = self._threads.now(), {}
        process_before = time.process_time_ns()
        for thread in threads:
            with suppress(OSError):
                times[thread] = _cpu_time(thread)
        process_after, registered = time.process_time_ns(), self._registered.copy()
        if self._watching:
            gains = {thread: max(now - self._times.get(thread, 0), 0) for thread, now in times.items()}
            counted = sum(gain for thread, gain in gains.items() if thread in registered)
            ours = sum(gain for thread, gain in gains.items() if threads[thread] and thread not in registered)
            # The process's clock also has the threads that ended, which is of use if none of those was counted.
            known = (registered - self._ended) | self._ours
            everything = process_before - self._process_ns if known <= times.keys() else 0
            self._counted_ns += counted
            self._left_out_ns += max(everything, sum(gains.values())) - counted - ours
        self._ended = registered - times.keys()
        self._times, self._process_ns = times, process_after
        self._ours = {thread for thread in times if threads[thread]}
