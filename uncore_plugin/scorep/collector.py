"""Asynchronous mode: the node's recording, from the library's RECORD to its RELEASE.

The recording writes a trace of its own. Its journal holds the samples until the host asks for them, and the trace is
removed only once the host has all that it says.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.plan.model import Plan
from uncore_plugin.record.launchers import batch_job_id
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording
from uncore_plugin.record.storage import Output
from uncore_plugin.scorep.clocks import MARKS, Drift, HostClock
from uncore_plugin.scorep.handover import hand_over
from uncore_plugin.scorep.host_metrics import HostMetrics
from uncore_plugin.scorep.settings import Settings, with_variables
from uncore_plugin.scorep.wire import Frame, FrameKind, Gone, answer, keys_in, message, receive
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Header, Status
from uncore_plugin.trace.format.draft import remove_archive
from uncore_plugin.trace.format.folder import claim_folder, expand_name, expand_output
from uncore_plugin.trace.format.journal import JOURNAL, parse_journal
from uncore_plugin.trace.format.run import Run

_SCRATCH = "uncore-trace-{HOSTNAME}-{DATE}-"
_GRACE_S = 2.0
"""After a signal to end: how long to watch whether the application got it too."""


def record(settings: Settings, chosen: HostMetrics, request: Frame, channel: socket.socket) -> None:
    signals = _watch_signals()
    problems: list[str] = []
    try:
        if chosen.plan is None:
            answer(channel, [message(FrameKind.FAILURE, failure) for failure in chosen.failures])
            return
        if not set(keys_in(request.payload)) <= {member.otf2_name for member in chosen.members}:
            raise UncoreError("the machine or a metric file changed while the application was starting.")
        collector = _Collector(settings, chosen.plan, chosen.partial, problems)
    except UncoreError as error:
        answer(channel, [message(FrameKind.FAILURE, f"{with_variables(error)}\nNothing is recorded.")])
        return
    try:
        answer(channel, [*(message(FrameKind.FAILURE, problem) for problem in problems), collector.journal_frame()])
        collector.serve(channel, signals)
    except Gone:
        collector.stop("unfinished")
        with contextlib.suppress(OSError):
            text = f"the application ended without its samples. They are a trace of their own: {collector.folder}"
            print("\n".join([f"uncore-trace: {text}", *collector.failures]), file=sys.stderr, flush=True)
    finally:
        collector.stop()


def salvage(settings: Settings, request: Frame, channel: socket.socket) -> None:
    """Hands over what a helper that is gone had written."""
    if request.kind == FrameKind.COLLECT and request.descriptor is not None:
        with contextlib.suppress(UncoreError, OSError):  # the library reports an answer that breaks off
            _, chunks = _read(request.descriptor)
            status = Status()
            for chunk in (chunk for chunk in chunks if chunk.kind == ChunkKind.STATUS):
                status = Status.from_chunk(chunk)
            answer(channel, _samples(settings, request, request.descriptor, status, []))


class _Collector:
    def __init__(self, settings: Settings, plan: Plan, partial: bool, problems: list[str]) -> None:
        self._settings = settings
        self.folder, self._asked_for = _choose_folder(settings, problems)
        self._host_has_all = not partial
        self._drift = Drift()
        self._status: Status | None = None
        self.failures: list[str] = []
        try:
            self._recording = Recording(plan, [CounterProducer(plan)], Output(self.folder))
            self._recording.run = Run(counted="node", job=batch_job_id(os.environ))
            self._recording.start()
        except UncoreError:
            if not self._asked_for:
                with contextlib.suppress(OSError):
                    self.folder.rmdir()
            raise
        # Open, it outlives its name, which goes when the recording ends.
        self._journal = os.open(self.folder / JOURNAL, os.O_RDONLY)

    def journal_frame(self) -> Frame:
        return Frame(FrameKind.JOURNAL, payload=os.fsencode(self.folder), descriptor=self._journal)

    def stop(self, ending: str = "stopped") -> Status:
        if self._status is None:
            self._recording.run = self._recording.run and replace(self._recording.run, ending=ending)
            try:
                self._status = self._recording.stop()
            except UncoreError as error:
                self._status = self._recording.status()
                self.failures.append(str(error))
            self.folder = self._recording.folder or self.folder
        return self._status

    def serve(self, channel: socket.socket, signals: socket.socket) -> None:
        while True:
            ready = select.select([channel, signals], [], [], self._drift.period_s)[0]
            if channel in ready:
                request = receive(channel)
                if request.kind != FrameKind.COLLECT:
                    answer(channel, self._release(taken=bool(request.number)))
                    return
                answer(channel, self._collect(request))
            elif ready:
                self.stop("interrupted")
                if not select.select([channel], [], [], _GRACE_S)[0]:
                    return  # the application runs on, and its library fetches the journal and says so
                self.failures.append("the helper was ended by a signal. The series end where it stopped.")
            else:
                self._drift.observe()

    def _collect(self, request: Frame) -> Iterator[Frame]:
        status = self.stop()
        status = replace(
            status, warnings=tuple(text for text in status.warnings if text not in self._recording.plan.notes)
        )
        for frame in _samples(self._settings, request, self._journal, status, self._drift.points):
            self._host_has_all &= frame.kind != FrameKind.NOTE  # only our own trace can mark gaps and coverage
            yield frame

    def _release(self, taken: bool) -> Iterator[Frame]:
        self.stop()
        os.close(self._journal)
        yield from (message(FrameKind.FAILURE, failure) for failure in self.failures)
        if not taken:
            yield message(
                FrameKind.NOTE, f"the host did not ask for the samples. They are a trace of their own: {self.folder}"
            )
        elif self.failures or not self._host_has_all:
            yield message(
                FrameKind.NOTE, f"the whole recording, with its warnings, is a trace of its own: {self.folder}"
            )
        elif not self._asked_for:
            with contextlib.suppress(OSError, UncoreError):
                remove_archive(self.folder)
                self.folder.rmdir()


def _read(journal: int) -> tuple[Header, Iterator[Chunk]]:
    os.lseek(journal, 0, os.SEEK_SET)
    return parse_journal(open(journal, "rb", closefd=False))


def _samples(
    settings: Settings, request: Frame, journal: int, status: Status, drift: Sequence[tuple[int, int]]
) -> Iterator[Frame]:
    follows_ntp = (
        settings.words["host"] == "scorep" and settings.words.get("SCOREP_TIMER", "").lower() == "gettimeofday"
    )
    clock = HostClock(request.payload[: MARKS.size], drift, follows_ntp=follows_ntp)
    return hand_over(*_read(journal), status, keys_in(request.payload[MARKS.size :]), clock)


def _choose_folder(settings: Settings, problems: list[str]) -> tuple[Path, bool]:
    """The folder for the recording, and whether it is the one that the user asked for."""
    if template := settings.text("UNCORE_OUTPUT"):
        try:
            folder = expand_output(template).absolute()
            claim_folder(folder, force=False)
        except UncoreError as error:
            problems.append(f"cannot use UNCORE_OUTPUT: {str(error).partition(' Choose ')[0]} Going on without it.")
        else:
            return folder, True
    prefix = expand_name(_SCRATCH)
    try:
        return Path(tempfile.mkdtemp(prefix=prefix, dir=Path.cwd())), False
    except OSError:
        try:
            return Path(tempfile.mkdtemp(prefix=prefix)), False
        except OSError as error:
            raise UncoreError(
                f"cannot make a folder for the samples, here or in TMPDIR: {reason(error)}. Set UNCORE_OUTPUT to one."
            ) from error


def _watch_signals() -> socket.socket:
    """Becomes readable at a signal to end."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return reader
