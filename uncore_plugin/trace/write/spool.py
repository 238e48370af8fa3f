"""Where threads' records wait until their location is written."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import IO

from uncore_plugin.trace.otf2.archive import Archive

_LINK = struct.Struct("=qQ")  # where the thread's previous piece is, and this one's length


class Spool:
    """Threads' records in a nameless file."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._file: IO[bytes] | None = None
        self._last: dict[int, int] = {}

    def add(self, thread: int, records: bytes) -> None:
        import tempfile

        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._archive.folder)  # noqa: SIM115
            place = self._file.tell()
            self._file.writelines((_LINK.pack(self._last.get(thread, -1), len(records)), records))
            self._file.flush()
        except OSError as error:
            raise self._archive.failure(error) from error
        self._last[thread] = place

    def read(self, thread: int) -> Iterator[bytes]:
        pieces, place = [], self._last.get(thread, -1)
        while self._file and place >= 0:
            self._file.seek(place)
            previous, length = _LINK.unpack(self._file.read(_LINK.size))
            pieces.append((place + _LINK.size, length))
            place = previous
        while self._file and pieces:
            place, length = pieces.pop()
            self._file.seek(place)
            yield self._file.read(length)

    def close(self) -> None:
        if self._file:
            self._file.close()
