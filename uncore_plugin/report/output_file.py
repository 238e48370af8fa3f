"""The file, pipe or device that `stat` writes to while it counts."""

from __future__ import annotations

import errno
import os
import select
import stat
from contextlib import suppress
from pathlib import Path

from uncore_plugin._errors import UncoreError

_STDOUT = 1


class OutputFile:
    """No path is standard output. A file that exists is emptied only when there is something to write."""

    def __init__(self, path: Path | None, force: bool, header: bytes = b"") -> None:
        """`header` goes before the first write, and again whenever the file has been emptied."""
        self.name = str(path or "standard output")
        self.can_recover = False
        self._header = header
        self._path = path
        self._force = force
        self._descriptor = None if path else _STDOUT
        self._created = False
        self._length = 0

    def open(self) -> None:
        if not (path := self._path):
            return
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            self._created = self.can_recover = True
            return
        except FileExistsError:
            if path.is_file() and not self._force:
                raise UncoreError(f"{path} exists. Choose another name, or overwrite it with --force.") from None
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            self.can_recover = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        except OSError as error:
            if error.errno != errno.ENXIO or not path.is_fifo():  # a named pipe may get its reader later
                raise

    def write(self, data: bytes) -> None:
        if self._descriptor is None:
            self._descriptor = os.open(self.name, os.O_WRONLY)
        if not self.can_recover:
            self._send(self._descriptor, data if self._length else self._header + data)
            self._length += len(data)
            return
        if not self._length:
            os.ftruncate(self._descriptor, 0)
        start = os.lseek(self._descriptor, 0, os.SEEK_END)  # it may have been emptied, as logrotate does
        try:
            self._send(self._descriptor, data if start else self._header + data)
        except OSError:
            os.ftruncate(self._descriptor, start)  # a full disk must not leave half a line
            raise
        self._length += len(data)

    def _send(self, descriptor: int, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(descriptor, data) :]
            except BlockingIOError:
                waiting = select.poll()
                waiting.register(descriptor, select.POLLOUT)
                waiting.poll()

    def close(self) -> None:
        with suppress(OSError):
            if self._path and self._descriptor is not None:
                os.close(self._descriptor)
            if self._path and self._created and not self._length:
                self._path.unlink()
