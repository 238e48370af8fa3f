"""The thread that empties the sampler's rings. It does all file work, so a slow disk holds up nothing else."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from uncore_plugin._native.system import use_files_as
from uncore_plugin.record.caller import Caller
from uncore_plugin.record.counters.wiring import WiredLane
from uncore_plugin.record.counters.status import status_of
from uncore_plugin.record.storage import Storage
from uncore_plugin.trace.format.chunks import Chunk, Header, ChunkKind, Sink, Status

ChunkSource = Callable[[], Iterable[Chunk]]


class Pump:
    def __init__(
        self,
        header: Header,
        lanes: Sequence[WiredLane],
        notes: Sequence[str],
        open_storage: Callable[[], Storage] | None,
        sinks: Sequence[Sink],
        sources: Sequence[ChunkSource],
        owner: Caller | None,
    ) -> None:
        """Returns when the output is ready."""
        self._header, self._lanes, self._notes = header, lanes, notes
        self._sinks, self._sources = list(sinks), sources
        self._storage: Storage | None = None
        self._period = min([0.1 if sinks or sources else 0.4, *(lane.ring_ns / 4e9 for lane in lanes)])
        self._ready, self._ending = threading.Event(), threading.Event()
        self._keep_output = True
        self._failure: BaseException | None = None
        self.status = Status()
        self._thread = threading.Thread(target=self._run, args=(open_storage, owner), name="uncore-pump", daemon=True)
        self._thread.start()
        self._ready.wait()
        if self._failure:
            raise self._failure

    def _run(self, open_storage: Callable[[], Storage] | None, owner: Caller | None) -> None:
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            with suppress(OSError):  # a launcher's binding to one core is meant for the application
                os.sched_setaffinity(0, range(os.cpu_count() or 1))
            if owner:
                use_files_as(owner.user, owner.group, owner.groups)
            if open_storage:
                self._storage = open_storage()
                self._sinks.insert(0, self._storage)
            self._ready.set()
            self._pump()
        except BaseException as error:  # raised again in the thread that waits for this one
            self._failure = error
            self._ready.set()

    def _pump(self) -> None:
        status_due = 0.0
        while not self._ending.wait(self._period):
            self._move_chunks()
            if time.monotonic() >= status_due:
                self._update_status()
                status_due = time.monotonic() + 0.7
        if self._storage and not self._keep_output:
            return self._storage.discard()
        self._move_chunks()
        if self._storage:
            self._storage.make_room_for_the_end()
        self._update_status()
        return self._storage.close() if self._storage else None

    def _emit(self, chunk: Chunk) -> None:
        for sink in self._sinks:
            sink.write(chunk)

    def _move_chunks(self) -> None:
        for index, lane in enumerate(self._lanes):
            if rows := lane.native.drain():
                self._emit(Chunk(ChunkKind.ROWS, index, rows))
        for source in self._sources:
            for chunk in source():
                self._emit(chunk)

    def current_status(self) -> Status:
        warnings, dropped = (self._storage.warnings, self._storage.dropped_samples) if self._storage else ([], 0)
        return status_of(self._header, self._lanes, [*self._notes, *warnings], dropped)

    def _update_status(self) -> None:
        before, self.status = self.status, self.current_status()
        if self.status != before or self._ending.is_set():
            self._emit(self.status.to_chunk())

    def finish(self, keep_output: bool = True) -> None:
        self._keep_output = keep_output
        self._ending.set()
        self._thread.join()
        if self._failure:
            raise self._failure
