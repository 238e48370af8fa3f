"""The producer of markers. A thread of its own empties the rings, so that a slow disk does not fill them."""

from __future__ import annotations

import fcntl
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.marker_clock import CycleClock
from uncore_plugin._native.marker_rings import MOST_SHARED_BYTES, MessageKind, ProcessRings
from uncore_plugin.record.counters.perf import make_room
from uncore_plugin.record.producers.markers.definitions import Definitions
from uncore_plugin.record.producers.markers.listener import Listener, Message
from uncore_plugin.record.producers.markers.troubles import NO_MARKERS, warnings_about
from uncore_plugin.record.producers.producer import Producer
from uncore_plugin.record.target import birth_of
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Status

if TYPE_CHECKING:
    from uncore_plugin.record.stacks.objects import Objects

MOST_WAITING_BYTES = 256 * 2**20
_PERIOD_S, _IDLE_PERIOD_S = 0.02, 0.25


def _exists(pid: int) -> bool:
    try:
        os.kill(pid or os.getpid(), 0)  # signal 0 sends nothing
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


class _Process:
    """Its rings ask it for the numbers of what they name."""

    def __init__(self, pid: int, memory: int, definitions: Definitions, label: Callable[[str], int]) -> None:
        """`memory` is the descriptor that it has sent, which the caller closes. Raises OSError."""
        self.pid = pid
        self.name = ""
        self.region, self.measure, self.label = definitions.region, definitions.measure, label
        self._definitions = definitions
        self._number: int | None = None
        with suppress(UncoreError):  # then opening fails, and says why
            make_room(1)
        fcntl.flock(memory, fcntl.LOCK_SH | fcntl.LOCK_NB)
        self.memory = os.open(f"/proc/self/fd/{memory}", os.O_RDWR)
        """The same file, opened anew, so that it does not share the lock."""

    def has_ended(self) -> bool:
        """The lock lasts as long as the process has the file mapped. That ends with its exit or its exec, whether or
        not its parent has waited for it, and also where its process id cannot be seen from here."""
        try:
            fcntl.flock(self.memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return not _exists(self.pid)  # a child from a raw clone may hold the mapping
        return True

    def thread(self, thread_id: int) -> int:
        if not self._definitions.has_room_for_thread():
            return -1
        if self._number is None:
            self._number = self._definitions.add_process(self.name)
        return self._definitions.add_thread(self._number, f"thread {thread_id}")


class MarkerProducer(Producer):
    def __init__(self, address: str, users: Collection[int], *, asked: bool) -> None:
        """Takes the markers of the processes of `users`.

        If they were `asked` for, it is an error if they cannot be taken, and their absence gets a warning.
        """
        self.set_paused: Callable[[bool], None] = lambda paused: None
        """What a program's pause and resume do."""
        self.label: Callable[[str], int] = lambda text: 0
        """Numbers the names of data objects."""
        self._object_events: list[bytes] | None = None
        """None unless somebody takes them."""
        self._object_bytes = 0
        self._requests: list[Message] = []
        self._address = address
        self._users = users
        self._asked = asked
        self._obstacle: str | None = None
        self._lock = threading.Lock()
        self._definitions = Definitions()
        self._rings: dict[_Process, ProcessRings] = {}
        self._waiting: list[Chunk] = []
        self._waiting_bytes = 0
        self._troubles = Counter[str]()
        self._examples: dict[str, str] = {}
        self._resumed: set[int] = set()
        self._is_running = self._closed = False
        self._failure: Exception | None = None

    def open(self, cleanup: ExitStack) -> None:
        self._clock = CycleClock()
        self._earliest = self._clock.note()
        try:
            self._listener = cleanup.enter_context(closing(Listener(self._address, self._users)))
        except UncoreError as error:
            if self._asked:
                raise
            self._obstacle = f"Marked regions are left out: {error}"
        else:
            cleanup.callback(self._close)

    def start(self, paused: bool) -> None:
        if self._obstacle:
            return
        self._earliest = self._clock.note()
        self._is_running = True
        # Nobody joins it: to pause the recording it takes the lock that is held while the recording stops.
        threading.Thread(target=self._run, name="uncore-markers", daemon=True).start()

    def pause(self) -> None:
        """Regions go on, as a session's do."""

    def resume(self) -> None:
        pass

    def drain(self) -> list[Chunk]:
        with self._lock:
            chunks, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if self._failure and not chunks:
            raise self._failure
        return chunks

    def hand_objects_to(self, objects: Objects) -> None:
        self.label, self._object_events, objects.collect = objects.label, [], self._take_object_events

    def _take_object_events(self) -> list[bytes]:
        """All up to now."""
        with self._lock:
            earlier, self._object_events, self._object_bytes = self._object_events or [], [], 0
            if self._is_running and not self._closed:
                self._take_messages()
                self._collect()
            events, self._object_events, self._object_bytes = earlier + self._object_events, [], 0
        return events

    def amend(self, status: Status) -> Status:
        if self._obstacle:
            return replace(status, warnings=(*status.warnings, self._obstacle))
        with self._lock:
            counts = self._troubles + self._definitions.left_out + self._listener.refused
            examples = dict(self._examples)
            for rings in self._rings.values():
                counts += rings.troubles()
                examples = rings.examples | examples
            warnings = list(warnings_about(counts, examples))
            if self._asked and self._closed and not self._definitions.threads and not warnings:
                warnings.append(NO_MARKERS)
        return replace(status, warnings=(*status.warnings, *warnings))

    def _run(self) -> None:
        with suppress(OSError):  # a launcher's binding to one core is meant for the application
            os.sched_setaffinity(0, range(os.cpu_count() or 1))
        try:
            self._serve()
        except Exception as error:  # the pump reports it
            self._failure = error

    def _serve(self) -> None:
        due = 0.0
        while True:
            with self._lock:
                if self._closed:
                    return
                self._take_messages()
                requests, self._requests = self._requests, []
                if time.monotonic() >= due:
                    self._collect()
                    due = time.monotonic() + _PERIOD_S
                arrivals = self._listener.arrivals()
                seconds = max(0.0, due - time.monotonic()) if self._rings else _IDLE_PERIOD_S
            for request in requests:
                with closing(request):
                    self._obey(request)
            arrivals.poll(1000 * seconds)

    def _take_messages(self) -> None:
        """Those that ask to pause or resume are kept for the markers' thread."""
        for message in self._listener.messages():
            if message.kind in (MessageKind.PAUSE, MessageKind.RESUME):
                self._requests.append(message)
            else:
                with closing(message):
                    self._add_process(message)

    def _add_process(self, message: Message) -> None:
        try:
            if message.kind == MessageKind.FAILURE:
                raise OSError(message.error, "unknown cause")
            process = _Process(message.pid, message.memory, self._definitions, self.label)
            with ExitStack() as on_failure:
                on_failure.callback(os.close, process.memory)
                rings = self._rings[process] = ProcessRings(process.memory, self._clock, self._earliest, process)
                on_failure.pop_all()
        except OSError as error:
            self._troubles["no_memory"] += 1
            self._examples.setdefault("no_memory", reason(error))
        else:
            process.name = f"rank {rings.rank}" if rings.rank else f"{rings.program} {message.pid}"

    def _obey(self, request: Message) -> None:
        """The node counts as long as any process that has resumed has not paused again."""
        if request.kind == MessageKind.RESUME:
            self._resumed.add(request.pid)
        else:
            self._resumed = {pid for pid in self._resumed - {request.pid} if not pid or birth_of(pid)}
        self.set_paused(not self._resumed)

    @property
    def _spare_bytes(self) -> int:
        return MOST_WAITING_BYTES - self._waiting_bytes - self._object_bytes

    def _collect(self) -> None:
        self._clock.note()
        for process, rings in list(self._rings.items()):
            has_ended = process.has_ended()  # first, so that all its markers are there to be read
            # At the end nothing comes later, and each process's rings give back the memory that their records take.
            self._add(rings.drain(2 * MOST_SHARED_BYTES if self._closed else self._spare_bytes))
            pieces, rings.object_pieces = rings.object_pieces, []
            if self._object_events is not None:
                self._object_events += pieces
                self._object_bytes += sum(map(len, pieces))
            if self._closed or (has_ended and self._spare_bytes > 0):
                self._add(rings.finish(has_ended))
                self._troubles += rings.troubles()
                self._examples = rings.examples | self._examples
                del self._rings[process]
                os.close(process.memory)

    def _add(self, pieces: Iterable[tuple[int, bytes]]) -> None:
        self._waiting += self._definitions.take_news()
        for thread, records in pieces:
            self._waiting.append(Chunk(ChunkKind.MARKER_EVENTS, thread, records))
            self._waiting_bytes += len(records)

    def _close(self) -> None:
        with self._lock:
            self._closed = True
            self._take_messages()
            for request in self._requests:
                request.close()
            self._collect()
