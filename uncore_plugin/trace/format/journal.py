"""The journal: a recording's chunks in an append-only file, readable whenever it is cut off.

docs/trace-format.md specifies it.
"""

from __future__ import annotations

import errno
import fcntl
import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from uncore_plugin._errors import UncoreError
from uncore_plugin.trace.format.chunks import Chunk, Header, LaneLayout
from uncore_plugin.trace.format.members import Member

JOURNAL = "journal"
RESERVE = "journal.reserve"
JOURNAL_VERSION = 1

_MAGIC = b"uncore-trace journal\n"
_VERSION = struct.Struct("<I")
_FRAME = struct.Struct("<IIII")  # kind, stream, length, CRC-32 of those and the payload
_HEADER_KIND = 0


def is_unfinished(folder: Path) -> bool:
    """Whether the folder holds a recording that is still running, or that never ended."""
    return (folder / JOURNAL).is_file()


def try_lock(descriptor: int) -> bool:
    """False if another process holds the file. A file system without locks counts as free."""
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EACCES, errno.EAGAIN)
    return True


def _checksum(chunk: Chunk) -> int:
    return zlib.crc32(chunk.payload, zlib.crc32(_FRAME.pack(chunk.kind, chunk.stream, len(chunk.payload), 0)))


def _framed(chunk: Chunk) -> bytes:
    return _FRAME.pack(chunk.kind, chunk.stream, len(chunk.payload), _checksum(chunk)) + chunk.payload


class Journal:
    def __init__(self, folder: Path, header: Header) -> None:
        self._path, self._size = folder / JOURNAL, 0
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            try_lock(self._descriptor)
            self._append(_MAGIC + _VERSION.pack(JOURNAL_VERSION) + _framed(_header_chunk(header)))
            # Room for the last samples, which hold the totals, should the disk fill up.
            (folder / RESERVE).write_bytes(os.urandom(65536 + sum(32 * lane.row_words for lane in header.lanes)))
        except OSError:
            self.remove()
            raise

    def _append(self, data: bytes) -> None:
        done = 0
        try:
            while done < len(data):
                done += os.pwrite(self._descriptor, data[done:], self._size + done)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
            raise
        self._size += done

    def write(self, chunk: Chunk) -> None:
        """Stores the whole chunk, or raises OSError and stores none of it."""
        self._append(_framed(chunk))

    def release_reserve(self) -> None:
        self._path.with_name(RESERVE).unlink(missing_ok=True)

    def close(self) -> None:
        os.close(self._descriptor)

    def remove(self) -> None:
        self.release_reserve()
        self._path.unlink(missing_ok=True)
        self.close()


def _header_chunk(header: Header) -> Chunk:
    lanes = [
        {"package": lane.package, "members": [member.as_json() for member in lane.members]} for lane in header.lanes
    ]
    return Chunk(_HEADER_KIND, 0, json.dumps(vars(header) | {"lanes": lanes}).encode())


def _parse_header(payload: bytes) -> Header:
    fields = json.loads(payload)
    lanes = tuple(
        LaneLayout(lane["package"], tuple(map(Member.from_json, lane["members"]))) for lane in fields["lanes"]
    )
    return Header(**fields | {"lanes": lanes})


def _chunks(file: BinaryIO) -> Iterator[Chunk]:
    size, start = os.fstat(file.fileno()).st_size, file.tell()
    while len(frame := file.read(_FRAME.size)) == _FRAME.size:
        kind, stream, length, checksum = _FRAME.unpack(frame)
        if length > size - file.tell():
            break
        chunk = Chunk(kind, stream, file.read(length))
        if _checksum(chunk) != checksum:
            break
        start = file.tell()
        yield chunk
    file.seek(start)


def parse_journal(file: BinaryIO) -> tuple[Header, Iterator[Chunk]]:
    """The chunks end before the first that is cut off or damaged; the file is then not at its end."""
    start = file.read(len(_MAGIC) + _VERSION.size)
    if not _MAGIC.startswith(start[: len(_MAGIC)]):
        raise UncoreError(f"{file.name} is not a journal of uncore-trace.")
    if len(start) > len(_MAGIC) and (version := int.from_bytes(start[len(_MAGIC) :], "little")) > JOURNAL_VERSION:
        raise UncoreError(
            f"{file.name} has format version {version}, and this release reads up to {JOURNAL_VERSION}. "
            "Upgrade uncore-trace."
        )
    chunks = _chunks(file)
    first = next(chunks, None)
    if first is None or first.kind != _HEADER_KIND:
        raise UncoreError(f"{file.name} has no whole header: the recording ended before its first sample.")
    return _parse_header(first.payload), chunks
