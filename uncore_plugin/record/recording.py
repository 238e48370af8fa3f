"""A recording's life. All three fronts use this one class."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from weakref import WeakSet

from uncore_plugin._native.sampler import Sampler
from uncore_plugin.plan.model import Plan
from uncore_plugin.record.caller import Caller
from uncore_plugin.record.counters.wiring import Hardware
from uncore_plugin.record.pump import ChunkSource, Pump
from uncore_plugin.record.storage import Storage
from uncore_plugin.trace.format.header import header_of
from uncore_plugin.trace.format.chunks import Sink, Status

_recordings: WeakSet[Recording] = WeakSet()


class Recording:
    """Its methods may be called from any thread. In a forked child they do nothing."""

    def __init__(
        self,
        plan: Plan,
        output: Path | None = None,
        *,
        force: bool = False,
        sinks: Sequence[Sink] = (),
        sources: Sequence[ChunkSource] = (),
        command: int = 0,
        owner: Caller | None = None,
    ) -> None:
        """`command` is the process that the plan's lane without a package follows, from its next exec on."""
        self.plan, self.header = plan, header_of(plan)
        self._output = output.absolute() if output is not None else None
        self._force, self._sinks, self._sources, self._command, self._owner = force, sinks, sources, command, owner
        self._lock = threading.RLock()
        self._sampler: Sampler | None = None
        self._pump: Pump | None = None
        self._cleanup = ExitStack()
        self._running = self._paused = False
        _recordings.add(self)

    def start(self, paused: bool = False) -> None:
        """Returns after the first sample. If it fails, the machine and the output folder are as they were."""
        assert self._sampler is None, "a recording starts once"
        with self._lock, ExitStack() as cleanup:
            self._hardware = Hardware(self.plan, cleanup, self._command)
            lanes, self.header = self._hardware.lanes, header_of(self.plan)
            storage = partial(Storage, self._output, self.header, self._force) if self._output else None
            self._pump = Pump(self.header, lanes, self.plan.notes, storage, self._sinks, self._sources, self._owner)
            try:
                self._sampler = Sampler([lane.native for lane in lanes])
                cleanup.callback(self._sampler.stop)
                self._hardware.pin_threads()
                self._hardware.set_counting(not paused)
                self._sampler.start(paused)
            except BaseException:
                self._pump.finish(keep_output=False)
                raise
            self._cleanup, self._running, self._paused = cleanup.pop_all(), True, paused

    def pause(self) -> None:
        with self._lock:
            if self._sampler and self._running and not self._paused:
                self._paused = True
                self._sampler.pause()
                self._hardware.set_counting(False)

    def resume(self) -> None:
        with self._lock:
            if self._sampler and self._running and self._paused:
                self._hardware.set_counting(True)
                self._sampler.resume()
                self._paused = False

    def read_into(self, buffer: object) -> None:
        """Fills a buffer of 64-bit words with each member's raw total as of now, or ABSENT."""
        assert self._sampler is not None, "the recording has not started"
        self._lock.acquire()  # `with` would allocate
        try:
            self._sampler.read_into(buffer)
        finally:
            self._lock.release()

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

    def _leave_to_parent(self) -> None:
        self._lock, self._running = threading.RLock(), False
        if self._sampler:
            self._sampler.disown()


def _after_fork() -> None:
    for recording in _recordings:
        recording._leave_to_parent()


os.register_at_fork(after_in_child=_after_fork)
