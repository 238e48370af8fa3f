"""An ELF file's headers and sections. It is read and never mapped, so one that shrinks cannot end this process."""

import io
import os
from typing import NamedTuple

from uncore_plugin._native.libelf import BadElfError, ElfReader

__all__ = ["BadElfError", "ElfFile", "Section"]

X86_64, AARCH64 = 62, 183
SYMTAB, RELA, DYNAMIC, NOBITS, DYNSYM = 2, 4, 6, 8, 11

_EXECUTABLE, _SHARED = 2, 3
_LOAD, _NOTE = 1, 4
_MAY_EXECUTE, _MAY_WRITE = 1, 2
_SONAME = 14
_ZSTD = 2


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    alignment: int
    size_in_memory: int


class Section(NamedTuple):
    number: int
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

    def reader(self) -> ElfReader:
        """For the tables. Each is new, so that what it has read is freed with it."""
        return ElfReader(self.file.fileno())

    def _read_headers(self) -> None:
        reader = self.reader()
        self.machine = reader.machine
        if reader.kind not in (_EXECUTABLE, _SHARED):
            raise BadElfError("it is neither a program nor a shared library")
        if self.machine != {"x86_64": X86_64, "aarch64": AARCH64}.get(os.uname().machine, self.machine):
            raise BadElfError("it is for another architecture")
        if reader.headers_end > self._status.st_size:
            raise BadElfError("it is truncated")
        self.segments = [Segment(*row) for row in reader.segments()]
        self.code = [each for each in self.segments if each.kind == _LOAD and each.flags & _MAY_EXECUTE]
        self.data = [each for each in self.segments if each.kind == _LOAD and each.flags & _MAY_WRITE]
        self.sections = [Section(*row) for row in reader.sections()]
        self.build_id = self._read_build_id(reader)

    def _read_build_id(self, reader: ElfReader) -> bytes:
        notes = (each for each in self.segments if each.kind == _NOTE)
        return next(filter(None, (reader.build_id(each.offset, each.size, each.alignment) for each in notes)), b"")

    @property
    def soname(self) -> bytes:
        """The name by which programs ask for this library. Empty if it has none."""
        reader = self.reader()
        for section in (each for each in self.sections if each.kind == DYNAMIC):
            if offset := dict(reader.dynamic_entries(section.number)).get(_SONAME):
                return reader.string(section.link, offset)
        return b""

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > self._status.st_size or len(data := os.pread(self.file.fileno(), size, offset)) < size:
            raise BadElfError("it is truncated")
        return data

    def section(self, name: bytes) -> Section | None:
        return next((each for each in self.sections if each.name == name and each.kind != NOBITS), None)

    def contents(self, section: Section) -> bytes:
        return b"" if section.kind == NOBITS else self.read(section.offset, section.size)

    def linked(self, section: Section) -> Section:
        if section.link >= len(self.sections):
            raise BadElfError("one of its tables is damaged")
        return self.sections[section.link]

    @property
    def has_dwarf(self) -> bool:
        return bool(self.section(b".debug_info") or self.section(b".zdebug_info"))

    @property
    def has_unreadable_zstd(self) -> bool:
        """libdw passes over such a section without a word."""
        reader = self.reader()
        packed = [
            each
            for each in self.sections
            if each.name.startswith(b".debug") and reader.compression(each.number) == _ZSTD
        ]
        return bool(packed) and not reader.can_decompress(min(packed, key=lambda each: each.size).number)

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
            now.st_mtime_ns == self._status.st_mtime_ns
            or (self.build_id and self.build_id == self._read_build_id(self.reader()))
        ):
            return
        raise BadElfError("it has changed since the program loaded it")
