"""Finds a module's separate debug file on this machine, or inside the module."""

import io
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress

from uncore_plugin.symbols.elf import BadElfError, ElfFile
from uncore_plugin.symbols.files import open_regular

DEBUG_ROOT = "/usr/lib/debug"
_LARGEST_EMBEDDED = 1 << 28


def find_debug_file(path: str, elf: ElfFile, root: str = "") -> ElfFile | None:
    """Only one of the same build: by its build id, or by the link's checksum where there is none.

    `root` is the root folder of a process that has its own mounts.
    """
    section = elf.section(b".gnu_debuglink")
    link = elf.contents(section) if section else b""
    for candidate in _candidates(path, elf.build_id, os.fsdecode(link.partition(b"\0")[0])):
        with suppress(OSError, BadElfError):
            found = ElfFile(open_regular(root + candidate))
            same = found.build_id == elf.build_id if elf.build_id else _checksum(found) == link[-4:]
            if same and (found.has_dwarf or found.section(b".symtab")):
                return found
            found.file.close()
    return None


def embedded_debug_file(elf: ElfFile) -> ElfFile | None:
    """MiniDebugInfo, which the packages of Fedora and RHEL carry: a compressed file with the local symbols."""
    if section := elf.section(b".gnu_debugdata"):
        with suppress(lzma.LZMAError, BadElfError):
            contents = lzma.LZMADecompressor().decompress(elf.contents(section), _LARGEST_EMBEDDED)
            file = io.FileIO(os.memfd_create("symbols"), "r+")
            file.write(contents)
            return ElfFile(file)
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
