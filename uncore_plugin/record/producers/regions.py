"""A session's threads: their region logs, their counters, and the chunks that carry both."""

from __future__ import annotations

import json
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._native.marker_rings import SURPLUS, UNNAMED
from uncore_plugin._native.regions import Recorder, Region, is_own_thread, marker_of
from uncore_plugin._native.thread_log import LogSupply, ThreadLog
from uncore_plugin.machine.machine import Machine
from uncore_plugin.plan.model import Lane
from uncore_plugin.record.counters.tasks import TaskCounters
from uncore_plugin.record.producers.markers.definitions import MOST_REGIONS, MOST_THREADS, Definitions
from uncore_plugin.record.producers.markers.troubles import warnings_about
from uncore_plugin.record.producers.producer import Producer
from uncore_plugin.record.producers.stacks import SampleProducer
from uncore_plugin.record.stopwatch import Stopwatch
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind
from uncore_plugin.trace.format.members import Member

LONGEST_NAME = 4096
MOST_WAITING_BYTES = 64 * 2**20


@dataclass
class _Thread:
    number: int
    id: int
    name: str
    log: ThreadLog
    registered: bool = False
    counters: TaskCounters | None = None
    """The latest, which keep the totals once they are closed."""
    watch: Stopwatch = field(default_factory=Stopwatch)


class ThreadTotals(NamedTuple):
    name: str
    totals: Sequence[int | None]
    """By member."""
    nanoseconds: int


class RegionProducer(Producer):
    def __init__(
        self,
        machine: Machine,
        *,
        lane: Lane | None,
        members: Sequence[Member],
        samples: SampleProducer | None,
        decorate: Callable[[Region, Any], Any],
    ) -> None:
        """Each registered thread gets the counters of `lane`, whose series are `members`, and `samples`."""
        self._machine = machine
        self._lane = lane
        self._samples = samples
        supply = LogSupply(MOST_WAITING_BYTES, machine.topology.package_of)
        self.recorder = Recorder(supply, self._check_name, self._attach, decorate)
        self._definitions = Definitions()
        self._lock = threading.RLock()
        self._all: list[_Thread] = []
        self._alive: dict[int, _Thread] = {}
        self.ever_registered: set[int] = set()
        self._ended: list[_Thread] = []
        """Those whose last records are still to be taken."""
        self._names: Counter[str] = Counter()
        self._paused = self._too_many = False
        self._told_threads = 0
        self._unsaid: dict[str, Any] = {"members": [member.as_json() for member in members]}

    def open(self, cleanup: ExitStack) -> None:
        cleanup.callback(self._close)

    def start(self, paused: bool) -> None:
        self._paused = paused
        try:
            self.recorder.start()
        except OverflowError:
            raise UsageError("too many sessions are running in this process. Close some.") from None
        self.register(threading.get_native_id(), threading.current_thread().name)

    def register(self, thread_id: int, name: str) -> None:
        with self._lock:
            self._end_exited()
            thread = self._find(thread_id, name)
            if thread is None:
                raise UsageError(f"cannot register {name}: a session takes {MOST_THREADS:,} threads at most.")
            if thread.registered:
                return
            if self._samples:
                self._samples.add_thread(thread_id, thread.name)
            try:
                self._open_counters(thread)
            except UncoreError:
                if self._samples:
                    self._samples.remove_thread(thread_id)
                raise
            thread.registered = True
            self.ever_registered.add(thread_id)

    def unregister(self, thread_id: int) -> None:
        with self._lock:
            if thread := self._alive.get(thread_id):
                self._release(thread)

    def pause(self) -> None:
        with self._lock:
            self._paused = True
            for thread in self._alive.values():
                self._hold(thread)

    def resume(self) -> None:
        with self._lock:
            self._paused = False
            for thread in self._alive.values():
                thread.log.store_pause(thread.watch.held_at)
                self._run(thread)

    def _close(self) -> None:
        with self._lock:
            self.recorder.stop()
            self._adopt()
            for thread in list(self._alive.values()):
                self._end(thread)
            self._unsaid.update(warnings=self.warnings(), coverage=self._coverage())

    def leave_to_parent(self) -> None:
        """The recorder stops by itself in a child. Another thread may have held the lock at the fork."""
        self._lock = threading.RLock()

    def totals(self) -> list[ThreadTotals]:
        with self._lock:
            return [
                ThreadTotals(thread.name, thread.log.values_of(thread.counters.native), thread.watch.read())
                for thread in self._all
                if thread.counters
            ]

    def warnings(self) -> list[str]:
        recorder, supply = self.recorder, self.recorder.supply
        troubles = Counter(bad_handles=recorder.bad_handles, bad_work=recorder.bad_work)
        found = list(warnings_about(troubles + self._definitions.left_out, {}))
        if recorder.without_log:
            found.append(f"{recorder.without_log:,} markers were lost, as too many new threads called them at once.")
        if supply.dropped:
            found.append(f"{supply.dropped:,} region visits were dropped, as the disk could not keep up with them.")
        if supply.split:
            found.append(
                f"{supply.split:,} region visits were cut in two, as regions did not end in the reverse order of "
                "their entries, so their calls and inclusive figures are not exact. Around `yield` or `await`, use the "
                "region as a decorator."
            )
        if self._too_many:
            found.append(f"Only the regions of the first {MOST_THREADS:,} threads were recorded.")
        missed = [thread.name for thread in self._all if thread.log.uncounted and not thread.counters]
        if missed and self._lane:
            others = f" and {len(missed) - 1:,} more" if missed[1:] else ""
            found.append(
                f"The thread {missed[0]}{others} entered regions but had no counters. "
                "Call register_thread in each thread that is to be counted."
            )
        if failures := sum(thread.counters.native.failures for thread in self._all if thread.counters):
            found.append(f"{failures:,} reads of threads' counters failed, so regions lack exact counts.")
        return found

    def drain(self) -> list[Chunk]:
        """Definitions go ahead of the records that use them."""
        with self._lock:
            self._end_exited()
            known = (*self._ended, *self._alive.values())
            logs = {thread.number: records for thread in known if (records := thread.log.take(self._number_of))}
            entries = [(thread.number, thread.log.entries_by_package()) for thread in known if thread.number in logs]
            threads, regions = self._all[self._told_threads :], self._definitions.take_news()
            self._told_threads += len(threads)
            news, self._unsaid, self._ended = self._unsaid, {}, []
        if threads:
            news.update(threads=[thread.name for thread in threads])
        if entries:
            news.update(entries=entries)
        definitions = [Chunk(ChunkKind.THREAD_DEFINITIONS, 0, json.dumps(news).encode())] if news else []
        return (
            definitions
            + regions
            + [Chunk(ChunkKind.THREAD_EVENTS, number, records) for number, records in logs.items()]
        )

    def _check_name(self, name: object) -> tuple[str, int]:
        if not isinstance(name, str) or not name or "\0" in name:
            raise UsageError(f"a region's name is a string that is not empty and has no NUL, and {name!r:.60} is not.")
        if len(name) > LONGEST_NAME:
            raise UsageError(f"a region's name has {len(name):,} characters. The limit is {LONGEST_NAME:,}.")
        with self._lock:
            if not self._definitions.has_room_for_region(text := str.__str__(name), "plain"):
                raise UsageError(f"a session takes {MOST_REGIONS:,} different region names at most. Use fewer names.")
            return text, self._definitions.region(text, "plain")

    def _number_of(self, key: int) -> int:
        """Of a marker's region, or of its work in one unit."""
        name, kind, unit = marker_of(key)
        if name is None or (kind == "work" and unit is None):
            self._definitions.left_out["surplus_names"] = 1
        name = SURPLUS if name is None else name or UNNAMED
        if kind != "work":
            return self._definitions.region(name, kind)
        if (number := self._definitions.measure(name, SURPLUS if unit is None else unit or "units")) < 0:
            self._definitions.left_out["surplus_work"] += 1
        return number

    def _adopt(self) -> None:
        """Take up the threads that have only called markers so far."""
        for log in self.recorder.adopt():
            if log.thread not in self._alive:
                names = (known.name for known in threading.enumerate() if known.native_id == log.thread)
                if not self._find(log.thread, next(names, f"thread {log.thread}")):
                    self.recorder.forget(log)

    def _attach(self) -> ThreadLog | None:
        thread = self._alive.get(threading.get_native_id())
        if thread is None:
            with self._lock:
                if self.recorder.active:
                    thread = self._find(threading.get_native_id(), threading.current_thread().name)
        return thread.log if thread else None

    def _find(self, thread_id: int, name: str) -> _Thread | None:
        if thread_id not in self._alive:
            if len(self._all) >= MOST_THREADS:
                self._too_many = True
                return None
            unique = name = name[:LONGEST_NAME]
            while self._names[unique]:
                self._names[name] += 1
                unique = f"{name} #{self._names[name]}"
            self._names[unique] = 1
            self._alive[thread_id] = _Thread(len(self._all), thread_id, unique, self.recorder.log_of(thread_id))
            self._all.append(self._alive[thread_id])
        return self._alive[thread_id]

    def _open_counters(self, thread: _Thread) -> None:
        if self._lane:
            thread.counters = TaskCounters(self._machine, self._lane, thread.id, thread.counters)
            thread.log.counters = thread.counters.native
            thread.log.store_counts()
            thread.watch.hold()
            if not self._paused:
                self._run(thread)

    def _run(self, thread: _Thread) -> None:
        if thread.counters and thread.log.counters:
            thread.watch.run()
            thread.counters.set_counting(True)

    def _hold(self, thread: _Thread) -> None:
        if thread.counters and thread.log.counters:
            thread.counters.set_counting(False)
            thread.log.store_counts()
            thread.watch.hold()

    def _release(self, thread: _Thread) -> None:
        if self._paused:
            thread.log.store_pause(thread.watch.held_at)
        else:
            self._hold(thread)
        thread.log.counters = None
        thread.registered = False
        if thread.counters:
            thread.counters.close()
        if self._samples:
            self._samples.remove_thread(thread.id)

    def _end(self, thread: _Thread) -> None:
        thread.log.leave_all()
        self._release(thread)
        self.recorder.forget(thread.log)
        self._ended.append(self._alive.pop(thread.id))

    def _end_exited(self) -> None:
        """The kernel keeps an ended thread's counts for as long as its counters are open."""
        self._adopt()
        for thread in [thread for thread in self._alive.values() if not is_own_thread(thread.id)]:
            self._end(thread)

    def _coverage(self) -> list[float]:
        columns = zip(*(thread.counters.times() for thread in self._all if thread.counters), strict=True)
        sums = [(sum(enabled for enabled, _ in column), sum(running for _, running in column)) for column in columns]
        return [running / enabled if enabled else 1.0 for enabled, running in sums]
