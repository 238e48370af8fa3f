"""Takes intervals to a file or a pipe, in a thread of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Protocol

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._words import counted
from uncore_plugin.analysis.live.intervals import Interval
from uncore_plugin.report.handover import Handover

if TYPE_CHECKING:
    from uncore_plugin.record.caller import Caller

_PATIENCE_S = 5
"""How long the end of a recording waits for a reader."""


class Destination(Protocol):
    name: str
    backlog_bytes: int
    """How much may wait to be written. With none, only the latest interval matters."""
    can_recover: bool
    """Whether a write may succeed after one has failed."""

    def encode(self, interval: Interval) -> bytes: ...

    def open(self) -> None:
        """Finds out whether it can be written, without waiting for a reader."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class Feed:
    def __init__(self, destination: Destination, owner: Caller | None, tell: Callable[[str], None]) -> None:
        """Returns when the destination is open. Its files are opened as `owner`."""
        self._destination = destination
        self._tell = tell
        self._queue = Handover[bytes](destination.backlog_bytes)
        self._opened = threading.Event()
        self._failure: BaseException | None = None
        self._due = self._written = 0
        self.error: OSError | None = None
        """That of the latest write that failed."""
        self.is_broken = False
        self._thread = threading.Thread(target=self._run, args=(owner,), name="uncore-feed", daemon=True)
        self._thread.start()
        self._opened.wait()
        if isinstance(self._failure, OSError):
            raise UncoreError(f"{self._cannot_write(self._failure)}.") from self._failure
        if self._failure:
            raise self._failure

    def _cannot_write(self, error: OSError) -> str:
        return f"cannot write to {self._destination.name}: {reason(error)}"

    def _run(self, owner: Caller | None) -> None:
        try:
            if owner:
                owner.write_files()
            self._destination.open()
        except BaseException as error:  # raised again in the thread that waits for this one
            self._failure = error
            return
        finally:
            self._opened.set()
        with closing(self._destination):
            for data in self._queue:
                self._write(data)
                if self.is_broken:
                    break

    def _write(self, data: bytes) -> None:
        try:
            self._destination.write(data)
            self._written += 1
        except OSError as error:
            if self._destination.can_recover and not self.error:
                self._tell(f"{self._cannot_write(error)}. Counting goes on, and each interval tries again.")
            self.error = error
            self.is_broken = not self._destination.can_recover

    def put(self, interval: Interval) -> None:
        self._due += 1
        if not self.is_broken:
            data = self._destination.encode(interval)
            dropped = self._queue.put(data, len(data))
            self._due -= 0 if self._destination.backlog_bytes else dropped

    def close(self) -> None:
        self._queue.close()
        self._thread.join(_PATIENCE_S)

    def loss(self) -> str:
        """Once it is closed or broken: what was not written, and why. Empty if everything was."""
        if self._due == self._written:
            return ""
        cause = self._cannot_write(self.error) if self.error else f"{self._destination.name} was too slow"
        return f"{cause}. Left out: {self._due - self._written:,} of {counted(self._due, 'interval')}."
