"""The functions in ELF symbol tables, and the stubs through which a module calls others."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from uncore_plugin.symbols.elf import AARCH64, DYNSYM, RELA, SYMTAB, X86_64, ElfFile, Section

_FUNCTION, _FILE, _INDIRECT_FUNCTION = 2, 4, 10
_LOCAL, _WEAK = 0, 2
_STUB_SECTIONS = (b".plt", b".plt.sec", b".plt.got")
_X86_64_JUMP = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", re.DOTALL)  # endbr64; bnd jmp *slot(%rip)
_FORTRAN_RUNTIME = re.compile(rb"_gfortran_|libgfortran|libifcore|\0_FortranA|\0MAIN__\0")


class Symbol(NamedTuple):
    name: bytes
    binding: int
    size: int
    file: bytes = b""
    """The source file of a local one."""
    may_be_folded: bool = False
    """Whether it is of the module's full table and no weak alias, and so could be a function of its own."""


class SymbolTable:
    def __init__(self, elf: ElfFile, debug_file: ElfFile | None) -> None:
        self.is_stripped = True
        self.has_fortran = False
        self._aliases: dict[int, list[Symbol]] = {}
        for file in (elf, debug_file) if debug_file else (elf,):
            for section in file.sections:
                if section.kind in (SYMTAB, DYNSYM):
                    self._add_functions(file, section, is_own=file is elf)
        self._add_stubs(elf)
        self._starts = sorted(self._aliases)

    def at(self, address: int) -> list[Symbol]:
        """Empty between symbols. The one that a programmer would have written comes first."""
        index = bisect_right(self._starts, address)
        for start in reversed(self._starts[max(index - 4, 0) : index]):  # assembly may nest its entry points
            if covering := [each for each in self._aliases[start] if address < start + each.size]:
                return sorted(covering, key=_obscurity)
        return []

    def names(self) -> Iterator[bytes]:
        return (each.name for aliases in self._aliases.values() for each in aliases)

    @cached_property
    def _files(self) -> Counter[bytes]:
        """By name without a clone's suffix, the number of source files that have such a function."""
        pairs = {(each.name.partition(b".")[0], each.file) for aliases in self._aliases.values() for each in aliases}
        return Counter(name for name, file in pairs if file)

    def telling_file(self, symbol: Symbol) -> bytes:
        """Its source file, if another file has a function of that name."""
        return symbol.file if self._files[symbol.name.partition(b".")[0]] > 1 else b""

    def _add_functions(self, elf: ElfFile, section: Section, is_own: bool) -> None:
        self.is_stripped &= section.kind != SYMTAB
        self.has_fortran |= bool(_FORTRAN_RUNTIME.search(elf.contents(elf.linked(section))))
        file, is_full = b"", is_own and section.kind == SYMTAB
        for name, kind, binding, is_defined, address, size in elf.reader().symbols(section.number, section.link):
            if kind == _FILE:
                file = name
            elif size and is_defined and kind in (_FUNCTION, _INDIRECT_FUNCTION) and name:
                name = name.partition(b"@")[0]  # without its version
                symbol = Symbol(name, binding, size, file * (binding == _LOCAL), is_full and binding != _WEAK)
                self._aliases.setdefault(address, []).append(symbol)

    def _add_stubs(self, elf: ElfFile) -> None:
        targets = dict(self._slot_targets(elf))
        for section in elf.sections:
            if section.name in _STUB_SECTIONS and elf.machine in _STUB_READERS:
                for address, size, slot in _STUB_READERS[elf.machine](section, elf.contents(section)):
                    if name := targets.get(slot):
                        self._aliases.setdefault(address, [Symbol(name + b"@plt", _LOCAL, size)])

    def _slot_targets(self, elf: ElfFile) -> Iterator[tuple[int, bytes]]:
        """The function whose address the loader puts into each slot of the global offset table."""
        for section in elf.sections:
            if section.kind != RELA or section.name not in (b".rela.plt", b".rela.dyn"):
                continue
            reader, table = elf.reader(), elf.linked(section)
            names = [row[0] for row in reader.symbols(table.number, table.link)] if table.size else []
            for slot, symbol, addend in reader.relocations(section.number):
                if 0 < symbol < len(names):
                    yield slot, names[symbol]
                elif section.name == b".rela.plt" and addend in self._aliases:  # its resolver's address
                    yield slot, min(self._aliases[addend], key=_obscurity).name


def _obscurity(symbol: Symbol) -> tuple[bool, int, int, bytes]:
    name = symbol.name
    return symbol.binding == _LOCAL, len(name) - len(name.lstrip(b"_")), len(name), name


def _x86_64_stubs(section: Section, code: bytes) -> Iterator[tuple[int, int, int]]:
    """Each one's address, size and slot."""
    size = 8 if section.entry_size == 8 else 16
    for at in range(0, len(code), size):
        if jump := _X86_64_JUMP.match(code, at):
            distance = int.from_bytes(jump[1], "little", signed=True)
            yield section.address + at, size, section.address + jump.end() + distance


def _aarch64_stubs(section: Section, code: bytes) -> Iterator[tuple[int, int, int]]:
    for at in range(0, len(code) - 15, 4):
        adrp, ldr = memoryview(code)[at : at + 8].cast("I")
        if adrp & 0x9F00001F == 0x90000010 and ldr & 0xFFC003FF == 0xF9400211:  # adrp x16, page; ldr x17, [x16, #n]
            pages = (adrp >> 5 & 0x7FFFF) << 2 | adrp >> 29 & 3
            pages -= (pages & 1 << 20) << 1
            address = section.address + at
            yield address, 16, ((address >> 12) + pages << 12) + (ldr >> 10 & 0xFFF) * 8


_STUB_READERS = {X86_64: _x86_64_stubs, AARCH64: _aarch64_stubs}
