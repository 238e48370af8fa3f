"""The producer of a plan's counter samples."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from uncore_plugin._native.sampler import Sampler
from uncore_plugin.plan.model import Plan
from uncore_plugin.record.counters.status import status_of
from uncore_plugin.record.counters.wiring import Wiring
from uncore_plugin.record.producers.producer import Producer
from uncore_plugin.record.stopwatch import Stopwatch
from uncore_plugin.record.target import Target
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Status
from uncore_plugin.trace.format.header import lanes_of

_LONGEST_WAIT_S = 0.4


class CounterProducer(Producer):
    def __init__(self, plan: Plan, target: Target | None = None) -> None:
        """`target` is what the plan's lane without a package follows."""
        self._plan = plan
        self._target = target or Target()
        self._lock = threading.RLock()
        self._sampler: Sampler | None = None
        self.layouts = lanes_of(plan)[: len(plan.lanes)]
        self.members = [member for layout in self.layouts for member in layout.members]
        self.stopwatch = Stopwatch()

    def open(self, cleanup: ExitStack) -> None:
        self._wiring = Wiring(self._plan, cleanup, self._target)
        self._sampler = Sampler([lane.native for lane in self._wiring.lanes])
        cleanup.callback(self._stop)
        self._wiring.pin_threads()

    def start(self, paused: bool) -> None:
        """Returns after the first sample."""
        with self._lock:
            self._wiring.set_counting(not paused)
            self._opened.start(paused)
            if not paused:
                self.stopwatch.run()

    def pause(self) -> None:
        with self._lock:
            self.stopwatch.hold()
            self._opened.pause()
            self._wiring.set_counting(False)

    def resume(self) -> None:
        with self._lock:
            self._wiring.set_counting(True)
            self._opened.resume()
            self.stopwatch.run()

    def read_into(self, buffer: object) -> None:
        """Fills a buffer of 64-bit words with each member's raw total as of now, or ABSENT. For any thread."""
        self._lock.acquire()  # `with` would allocate
        try:
            self._opened.read_into(buffer)
        finally:
            self._lock.release()

    def drain(self) -> Iterator[Chunk]:
        for index, lane in enumerate(self._wiring.lanes):
            if rows := lane.native.drain():
                yield Chunk(ChunkKind.ROWS, index, rows)

    @property
    def drain_period_s(self) -> float:
        return min([_LONGEST_WAIT_S, *(lane.ring_ns / 4e9 for lane in self._wiring.lanes)])

    def amend(self, status: Status) -> Status:
        status = status_of(self.layouts, self._wiring.lanes, status)
        if self._target.witness and self._target.witness.saw_nothing:
            lanes = zip(self.layouts, status.coverage, strict=True)
            coverage = tuple((0.0,) * len(shares) if lane.package is None else shares for lane, shares in lanes)
            return replace(status, coverage=coverage)
        return status

    def leave_to_parent(self) -> None:
        self._lock = threading.RLock()
        if self._sampler:
            self._sampler.disown()

    @property
    def _opened(self) -> Sampler:
        assert self._sampler is not None, "the recording has not started"
        return self._sampler

    def _stop(self) -> None:
        with self._lock:
            self.stopwatch.hold()
            if (witness := self._target.witness) and witness.unseen_s and not witness.saw_nothing:
                self._wiring.mark_command_incomplete()
            self._opened.stop()
