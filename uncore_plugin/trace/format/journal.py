"""The journal: a recording's chunks in an append-only file, readable whenever it is cut off.

docs/trace-format.md specifies it.
"""

from __future__ import annotations

import errno
import fcntl
import json
import os
import re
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
JOURNAL_VERSION = 1

_NAME = re.compile(r"journal(?:\.replacement-([1-9][0-9]{0,8}))?")
_RESERVE = ".reserve"
_MAGIC = b"uncore-trace journal\n"
_VERSION = struct.Struct("<I")
_FRAME = struct.Struct("<IIII")  # kind, stream, length, CRC-32 of those and the payload
_HEADER_KIND = 0


class EmptyJournal(UncoreError):
    """Its recording ended before the first sample."""


def journals(folder: Path) -> dict[int, Path]:
    """By number, the oldest first. `journal` is 0. `journal.replacement-N` is to replace all that came before it."""
    found: dict[int, Path] = {}
    with suppress(OSError):
        for path in folder.glob(f"{JOURNAL}*"):
            if (match := _NAME.fullmatch(path.name)) and path.is_file():
                found[int(match[1] or 0)] = path
    return dict(sorted(found.items()))


def release_reserve(journal: Path) -> None:
    journal.with_name(journal.name + _RESERVE).unlink(missing_ok=True)


def remove_journal(journal: Path) -> None:
    release_reserve(journal)
    journal.unlink(missing_ok=True)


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
    def __init__(self, folder: Path, header: Header, replacing: bool) -> None:
        name = f"{JOURNAL}.replacement-{max(journals(folder), default=0) + 1}" if replacing else JOURNAL
        self._path, self._size = folder / name, 0
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            try_lock(self._descriptor)
            self._append(_MAGIC + _VERSION.pack(JOURNAL_VERSION) + _framed(_header_chunk(header)))
            # Room for the last samples, which hold the totals, should the disk fill up.
            reserve = os.urandom(65536 + sum(32 * lane.row_words for lane in header.lanes))
            (folder / (name + _RESERVE)).write_bytes(reserve)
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

    def find(self) -> Path | None:
        """Where it is now: its folder may have been renamed. None if it was removed."""
        places = [self._path]
        with suppress(OSError):
            places.append(Path(os.readlink(f"/proc/self/fd/{self._descriptor}")))
        for path in places:
            with suppress(OSError):
                if path.name == self._path.name and os.path.samestat(path.stat(), os.fstat(self._descriptor)):
                    return path
        return None

    def reader(self) -> BinaryIO:
        """It works without the file's name, and closing it keeps the lock."""
        return open(self._descriptor, "rb", closefd=False)

    def release_reserve(self) -> None:
        if path := self.find():
            release_reserve(path)

    def close(self) -> None:
        os.close(self._descriptor)

    def remove(self) -> None:
        try:
            if path := self.find():
                remove_journal(path)
        finally:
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
        raise EmptyJournal(f"{file.name} has no whole header: the recording ended before its first sample.")
    return _parse_header(first.payload), chunks
