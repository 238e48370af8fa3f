"""An ELF file's headers and sections. It is read and never mapped, so one that shrinks cannot end this process."""

import io
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

X86_64, AARCH64 = 62, 183
SYMTAB, RELA, NOBITS, DYNSYM = 2, 4, 8, 11

_HEADER = struct.Struct("<16xHH12xQQ6xHHHHH")
_SEGMENT = struct.Struct("<IIQQ8xQ8xQ")
_SECTION = struct.Struct("<II8xQQQI12xQ")
_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_EXECUTABLE, _SHARED = 2, 3
_LOAD, _NOTE = 1, 4
_MAY_EXECUTE = 1
_BUILD_ID = 3


class BadElfError(Exception):
    """Its text ends the sentence "cannot read FILE: ..."."""


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    alignment: int


class Section(NamedTuple):
    name: bytes
    kind: int
    address: int
    offset: int
    size: int
    link: int
    entry_size: int


class ElfFile:
    """Takes over `file`. Everything here may raise BadElfError or OSError."""

    def __init__(self, file: io.FileIO) -> None:
        self.file = file
        try:
            self._status = os.fstat(file.fileno())
            self._read_headers()
        except BaseException:
            file.close()
            raise

    def _read_headers(self) -> None:
        if os.pread(self.file.fileno(), len(_MAGIC), 0) != _MAGIC:
            raise BadElfError("it is not a 64-bit little-endian ELF file")
        kind, machine, segments_at, sections_at, segment_size, segments, section_size, sections, names = _HEADER.unpack(
            self.read(0, _HEADER.size)
        )
        self.machine: int = machine
        if kind not in (_EXECUTABLE, _SHARED):
            raise BadElfError("it is neither a program nor a shared library")
        if machine != {"x86_64": X86_64, "aarch64": AARCH64}.get(os.uname().machine, machine):
            raise BadElfError("it is for another architecture")
        if segment_size != _SEGMENT.size or (sections and (section_size != _SECTION.size or names >= sections)):
            raise BadElfError("its header is damaged")
        self._segments = [
            Segment(*row) for row in _SEGMENT.iter_unpack(self.read(segments_at, segments * segment_size))
        ]
        self.code = [each for each in self._segments if each.kind == _LOAD and each.flags & _MAY_EXECUTE]
        rows = list(_SECTION.iter_unpack(self.read(sections_at, sections * section_size)))
        strings = self.contents(Section(b"", *rows[names][1:])) if rows else b""
        self.sections = [Section(string_at(strings, row[0]), *row[1:]) for row in rows]
        self.build_id = self._read_build_id()

    def _read_build_id(self) -> bytes:
        for segment in self._segments:
            if segment.kind != _NOTE or segment.offset + segment.size > self._status.st_size:
                continue
            notes, at, slack = self.read(segment.offset, segment.size), 0, 7 if segment.alignment == 8 else 3
            while at + 12 <= len(notes):
                name_size, size, kind = struct.unpack_from("<III", notes, at)
                start = (at + 12 + name_size + slack) & ~slack
                if kind == _BUILD_ID and notes[at + 12 : at + 12 + name_size] == b"GNU\0":
                    return notes[start : start + size]
                at = (start + size + slack) & ~slack
        return b""

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self._status.st_size or len(data := os.pread(self.file.fileno(), size, offset)) < size:
            raise BadElfError("it is truncated")
        return data

    def section(self, name: bytes) -> Section | None:
        return next((each for each in self.sections if each.name == name and each.kind != NOBITS), None)

    def contents(self, section: Section) -> bytes:
        return b"" if section.kind == NOBITS else self.read(section.offset, section.size)

    def rows(self, section: Section, layout: struct.Struct) -> Iterator[tuple[int, ...]]:
        if section.size % layout.size:
            raise BadElfError("one of its tables is damaged")
        return layout.iter_unpack(self.contents(section))

    def linked(self, section: Section) -> Section:
        if section.link >= len(self.sections):
            raise BadElfError("one of its tables is damaged")
        return self.sections[section.link]

    @property
    def has_dwarf(self) -> bool:
        return bool(self.section(b".debug_info") or self.section(b".zdebug_info"))

    def address_of(self, offset: int) -> int | None:
        """The address that the linker gave to the code at `offset`."""
        for segment in self.code:
            if 0 <= offset - segment.offset < segment.size:
                return offset - segment.offset + segment.address
        return None

    def check_unchanged(self) -> None:
        """Being open protects a file from `rm` and from linkers, but not from `cp`."""
        now = os.fstat(self.file.fileno())
        if now.st_size == self._status.st_size and (
            now.st_mtime_ns == self._status.st_mtime_ns or (self.build_id and self.build_id == self._read_build_id())
        ):
            return
        raise BadElfError("it has changed since the program loaded it")


def string_at(strings: bytes, start: int) -> bytes:
    end = strings.find(b"\0", start)
    return strings[start:end] if end >= 0 else b""
