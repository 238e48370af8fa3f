"""A recording's life. All three fronts use this one class."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakSet

from uncore_plugin.plan.model import Plan
from uncore_plugin.record.producers.producer import Producer
from uncore_plugin.record.pump import Pump
from uncore_plugin.record.storage import Output
from uncore_plugin.trace.format.chunks import Sink, Status
from uncore_plugin.trace.format.header import header_of
from uncore_plugin.trace.format.run import Run

_recordings: WeakSet[Recording] = WeakSet()


class Recording:
    """Its methods may be called from any thread. In a forked child they do nothing."""

    def __init__(
        self, plan: Plan, producers: Sequence[Producer], output: Output | None = None, *, sinks: Sequence[Sink] = ()
    ) -> None:
        self.plan = plan
        self.run: Run | None = None
        """What is being recorded. Its owner sets it before `start`, and again with the ending before `stop`."""
        self._producers = producers
        self._output = output
        self._sinks = sinks
        self._checks: list[Callable[[], Iterable[str]]] = []
        self._lock = threading.RLock()
        self._pump: Pump | None = None
        self._cleanup = ExitStack()
        self._running = False
        self._paused = False
        _recordings.add(self)

    def warn_of(self, check: Callable[[], Iterable[str]]) -> None:
        """Every status has the warnings that `check` gives at that moment. Any thread may call it."""
        self._checks.append(check)

    def _known(self) -> Status:
        warnings = (*self.plan.notes, *(warning for check in self._checks for warning in check()))
        return Status(warnings=warnings, run=self.run)

    @property
    def folder(self) -> Path | None:
        """Where the trace is, which after `stop` need not be where it was asked for."""
        return self._pump.folder if self._pump else None

    @property
    def is_in_vain(self) -> bool:
        """Whether nothing more can come of it. `stop` raises the cause."""
        return self._pump is not None and self._pump.is_in_vain

    def start(self, paused: bool = False) -> None:
        """Returns after the first sample. If it fails, the machine and the output folder are as they were."""
        assert self._pump is None, "a recording starts once"
        with self._lock, ExitStack() as cleanup:
            for producer in self._producers:
                producer.open(cleanup)
            properties = self._output.properties if self._output else {}
            header = header_of(self.plan, {**properties, **(self.run.properties if self.run else {})})
            self._pump = Pump(self._producers, header, known=self._known, output=self._output, sinks=self._sinks)
            try:
                for producer in self._producers:
                    producer.start(paused)
            except BaseException:
                self._pump.finish(keep_output=False)
                raise
            self._cleanup = cleanup.pop_all()
            self._running = True
            self._paused = paused

    @property
    def paused(self) -> bool:
        return self._paused

    def pause(self) -> None:
        with self._lock:
            if self._running and not self._paused:
                self._paused = True
                for producer in reversed(self._producers):
                    producer.pause()

    def resume(self) -> None:
        with self._lock:
            if self._running and self._paused:
                for producer in self._producers:
                    producer.resume()
                self._paused = False

    def add_rank(self, pid: int, rank: str) -> None:
        with self._lock:
            for producer in self._producers if self._running else ():
                producer.add_rank(pid, rank)

    def status(self) -> Status:
        return self._pump.current_status() if self._pump else Status()

    def stop(self) -> Status:
        """Takes the last sample, restores the registers and closes the trace. A second call changes nothing."""
        with self._lock:
            if self._pump and self._running:
                self._running = False
                try:
                    self._cleanup.close()
                finally:
                    self._pump.finish()
            return self._pump.status if self._pump else Status()

    def leave_to_parent(self) -> None:
        self._lock = threading.RLock()
        self._running = False
        for producer in self._producers:
            producer.leave_to_parent()


def _after_fork() -> None:
    for recording in _recordings:
        recording.leave_to_parent()


os.register_at_fork(after_in_child=_after_fork)
