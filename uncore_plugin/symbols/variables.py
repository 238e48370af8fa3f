"""A module's large static variables, which include Fortran's COMMON blocks and module variables."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from uncore_plugin.symbols.demangling import variable_name
from uncore_plugin.symbols.elf import DYNSYM, SYMTAB, ElfFile
from uncore_plugin.symbols.files import as_text, shown


class Variable(NamedTuple):
    address: int
    """As the linker has given it."""
    size: int
    name: str


def variables_of(path: str, elf: ElfFile, least_bytes: int) -> list[Variable]:
    """Those of at least that size. Such a stretch of writable data without one is named after the module."""
    found: dict[int, tuple[int, str, str]] = {}
    for section in (each for each in elf.sections if each.kind in (SYMTAB, DYNSYM)):
        for address, size, symbol, file in elf.reader().variables(section.number, section.link, least_bytes):
            found.setdefault(address, (size, variable_name(symbol), as_text(file)))
    uses = Counter(name for _, name, _ in found.values())
    named = [
        Variable(address, size, f"{name} ({file})" if uses[name] > 1 and file else name)
        for address, (size, name, file) in sorted(found.items())
    ]
    rest = f"[other statics of {shown(os.path.basename(path))}]"
    return named + [
        Variable(start, end - start, rest) for start, end in _gaps(elf, named) if end - start >= least_bytes
    ]


def _gaps(elf: ElfFile, named: Sequence[Variable]) -> Iterator[tuple[int, int]]:
    for segment in elf.data:
        start, end = segment.address, segment.address + segment.size_in_memory
        for each in (each for each in named if segment.address <= each.address < end):
            yield start, each.address
            start = max(start, each.address + each.size)
        yield start, end
