"""The thread that drains the producers. It does all file work, so a slow disk holds up nothing else."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from uncore_plugin.record.producers.producer import Producer
from uncore_plugin.record.storage import Output, Storage
from uncore_plugin.trace.format.chunks import Chunk, Header, Sink, Status

_SINK_PERIOD_S = 0.1


class Pump:
    def __init__(
        self,
        producers: Sequence[Producer],
        header: Header,
        *,
        known: Callable[[], Status],
        output: Output | None,
        sinks: Sequence[Sink],
    ) -> None:
        """Returns when the output is ready. `known` gives what is known before the producers are asked."""
        self._producers = producers
        self._drained = list(producers)
        self._known = known
        self._sinks = list(sinks)
        self._storage: Storage | None = None
        self._period = min([producer.drain_period_s for producer in producers] + [_SINK_PERIOD_S for _ in sinks])
        self._ready = threading.Event()
        self._ending = threading.Event()
        self._keep_output = True
        self._failure: BaseException | None = None
        self._losses: list[str] = []
        self.status = Status()
        self._thread = threading.Thread(target=self._run, args=(output, header), name="uncore-pump", daemon=True)
        self._thread.start()
        self._ready.wait()
        if self._failure:
            raise self._failure

    def _run(self, output: Output | None, header: Header) -> None:
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            with suppress(OSError):  # a launcher's binding to one core is meant for the application
                os.sched_setaffinity(0, range(os.cpu_count() or 1))
            if output:
                if output.owner:
                    output.owner.write_files()
                self._storage = Storage(output, header)
                self._sinks.insert(0, self._storage)
            self._ready.set()
            self._pump()
        except BaseException as error:  # raised again in the thread that waits for this one
            self._failure = error
            self._ready.set()

    @property
    def folder(self) -> Path | None:
        return self._storage.folder if self._storage else None

    @property
    def is_in_vain(self) -> bool:
        """Whether it has failed, and nothing takes the chunks any longer."""
        return self._failure is not None and not (self._sinks and self._thread.is_alive())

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
        if self._storage:
            told = len(self._storage.warnings)
            self._storage.close()
            self.status = replace(self.status, warnings=(*self.status.warnings, *self._storage.warnings[told:]))
        return None

    def _emit(self, chunk: Chunk) -> None:
        for sink in list(self._sinks):
            try:
                sink.write(chunk)
            except Exception as error:
                self._sinks.remove(sink)
                self._go_on_without(sink, error)

    def _move_chunks(self) -> None:
        for producer in list(self._drained):
            try:
                for chunk in producer.drain():
                    self._emit(chunk)
            except Exception as error:
                self._drained.remove(producer)
                self._go_on_without(producer, error)

    def _go_on_without(self, part: Sink | Producer, error: Exception) -> None:
        """The status tells of it at once, and `finish` raises it."""
        self._failure = self._failure or error
        self._losses.append(f"The recording went on without its {type(part).__name__}, which failed: {error!r}")

    def current_status(self) -> Status:
        status = self._known()
        status = replace(status, warnings=(*status.warnings, *self._losses))
        if storage := self._storage:
            status = replace(
                status, dropped_samples=storage.dropped_samples, warnings=(*status.warnings, *storage.warnings)
            )
        for producer in self._producers:
            status = producer.amend(status)
        return status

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
