"""The functions in ELF symbol tables, and the stubs through which a module calls others."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator

from uncore_plugin.symbols.elf import AARCH64, DYNSYM, RELA, SYMTAB, X86_64, ElfFile, Section, string_at

_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = struct.Struct("<QIIq")
_FUNCTION, _INDIRECT_FUNCTION = 2, 10
_LOCAL = 0
_STUB_SECTIONS = (b".plt", b".plt.sec", b".plt.got")
_X86_64_JUMP = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", re.DOTALL)  # endbr64; bnd jmp *slot(%rip)
_FORTRAN_RUNTIME = re.compile(rb"_gfortran_|libgfortran|libifcore|\0_FortranA|\0MAIN__\0")


class SymbolTable:
    def __init__(self, elf: ElfFile, debug_file: ElfFile | None) -> None:
        self.is_stripped = True
        self.has_fortran = False
        self._aliases: dict[int, list[tuple[bytes, bool, int]]] = {}  # by address: name, is local, size
        for file in (elf, debug_file) if debug_file else (elf,):
            for section in file.sections:
                if section.kind in (SYMTAB, DYNSYM):
                    self._add_functions(file, section)
        self._add_stubs(elf)
        self._starts = sorted(self._aliases)

    def name_at(self, address: int) -> bytes:
        """Empty between symbols. Of several names, the one that a programmer would have written."""
        index = bisect_right(self._starts, address)
        for start in reversed(self._starts[max(index - 4, 0) : index]):  # assembly may nest its entry points
            covering = [(name, local) for name, local, size in self._aliases[start] if address < start + size]
            if covering:
                return min(covering, key=lambda alias: _obscurity(*alias))[0]
        return b""

    def names(self) -> Iterator[bytes]:
        return (name for aliases in self._aliases.values() for name, _, _ in aliases)

    def _add_functions(self, elf: ElfFile, section: Section) -> None:
        strings = elf.contents(elf.linked(section))
        self.is_stripped &= section.kind != SYMTAB
        self.has_fortran |= bool(_FORTRAN_RUNTIME.search(strings))
        for name_at, info, defined_in, address, size in elf.rows(section, _SYMBOL):
            is_code = size and defined_in and info & 15 in (_FUNCTION, _INDIRECT_FUNCTION)
            if is_code and (name := string_at(strings, name_at).partition(b"@")[0]):  # without its version
                self._aliases.setdefault(address, []).append((name, info >> 4 == _LOCAL, size))

    def _add_stubs(self, elf: ElfFile) -> None:
        targets = dict(self._slot_targets(elf))
        for section in elf.sections:
            if section.name in _STUB_SECTIONS and elf.machine in _STUB_READERS:
                for address, size, slot in _STUB_READERS[elf.machine](section, elf.contents(section)):
                    if name := targets.get(slot):
                        self._aliases.setdefault(address, [(name + b"@plt", True, size)])

    def _slot_targets(self, elf: ElfFile) -> Iterator[tuple[int, bytes]]:
        """The function whose address the loader puts into each slot of the global offset table."""
        for section in elf.sections:
            if section.kind != RELA or section.name not in (b".rela.plt", b".rela.dyn"):
                continue
            table = elf.linked(section)
            strings = elf.contents(elf.linked(table))
            names = [row[0] for row in elf.rows(table, _SYMBOL)]
            for slot, _, symbol, addend in elf.rows(section, _RELOCATION):
                if 0 < symbol < len(names):
                    yield slot, string_at(strings, names[symbol])
                elif section.name == b".rela.plt" and addend in self._aliases:  # its resolver's address
                    yield slot, min(self._aliases[addend], key=lambda alias: _obscurity(*alias[:2]))[0]


def _obscurity(name: bytes, is_local: bool) -> tuple[bool, int, int, bytes]:
    return is_local, len(name) - len(name.lstrip(b"_")), len(name), name


def _x86_64_stubs(section: Section, code: bytes) -> Iterator[tuple[int, int, int]]:
    """Each one's address, size and slot."""
    size = 8 if section.entry_size == 8 else 16
    for at in range(0, len(code), size):
        if jump := _X86_64_JUMP.match(code, at):
            distance = int.from_bytes(jump[1], "little", signed=True)
            yield section.address + at, size, section.address + jump.end() + distance


def _aarch64_stubs(section: Section, code: bytes) -> Iterator[tuple[int, int, int]]:
    for at in range(0, len(code) - 15, 4):
        adrp, ldr = struct.unpack_from("<II", code, at)
        if adrp & 0x9F00001F == 0x90000010 and ldr & 0xFFC003FF == 0xF9400211:  # adrp x16, page; ldr x17, [x16, #n]
            pages = (adrp >> 5 & 0x7FFFF) << 2 | adrp >> 29 & 3
            pages -= (pages & 1 << 20) << 1
            address = section.address + at
            yield address, 16, ((address >> 12) + pages << 12) + (ldr >> 10 & 0xFFF) * 8


_STUB_READERS = {X86_64: _x86_64_stubs, AARCH64: _aarch64_stubs}
