"""Finds a module's separate debug file on this machine."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress

from uncore_plugin.symbols.elf import BadElfError, ElfFile, string_at
from uncore_plugin.symbols.files import open_regular

DEBUG_ROOT = "/usr/lib/debug"


def find_debug_file(path: str, elf: ElfFile) -> ElfFile | None:
    """Only one of the same build: by its build id, or by the link's checksum where there is none."""
    section = elf.section(b".gnu_debuglink")
    link = elf.contents(section) if section else b""
    for candidate in _candidates(path, elf.build_id, os.fsdecode(string_at(link, 0))):
        with suppress(OSError, BadElfError):
            found = ElfFile(open_regular(candidate))
            same = found.build_id == elf.build_id if elf.build_id else _checksum(found) == link[-4:]
            if same and (found.has_dwarf or found.section(b".symtab")):
                return found
            found.file.close()
    return None


def _candidates(path: str, build_id: bytes, link: str) -> Iterator[str]:
    if build_id:
        yield f"{DEBUG_ROOT}/.build-id/{build_id[:1].hex()}/{build_id[1:].hex()}.debug"
    if link:
        folder = os.path.dirname(os.path.realpath(path))
        if link != os.path.basename(path):
            yield f"{folder}/{link}"
        yield f"{folder}/.debug/{link}"
        yield f"{DEBUG_ROOT}{folder}/{link}"


def _checksum(elf: ElfFile) -> bytes:
    checksum = 0
    while block := elf.file.read(1 << 20):
        checksum = zlib.crc32(block, checksum)
    return checksum.to_bytes(4, "little")
