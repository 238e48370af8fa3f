"""The names of one module's code, from its symbols, its debug information and its unwind table."""

import os
from contextlib import suppress

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.debug_info import DebugInfo
from uncore_plugin.symbols.boundaries import FunctionBoundaries
from uncore_plugin.symbols.debug_files import embedded_debug_file, find_debug_file
from uncore_plugin.symbols.demangling import Demangler
from uncore_plugin.symbols.elf import BadElfError, ElfFile
from uncore_plugin.symbols.files import VDSO, as_text, shown
from uncore_plugin.symbols.frames import Frame
from uncore_plugin.symbols.tables import Symbol, SymbolTable

_MOST_FOLDED = 3
_CLANG_OUTLINED = b".omp_"
_STRIPPED = (
    "the code is stripped. Build with -g and do not strip, or install the debug package (-dbgsym or -debuginfo)."
)
_ZSTD = "the installed libdw cannot read sections that are compressed with zstd. Use elfutils 0.189, or -gz=zlib."
_PACKED = "the installed libdw cannot read split DWARF from a .dwp file. That takes elfutils 0.191, or the .dwo files."
_UNPACKED = "the .dwo files of the split DWARF are not where the compiler left them."


class ModuleNames:
    """Closes `debug_file`. Without one, it looks for one."""

    def __init__(self, path: str, elf: ElfFile, debug_file: ElfFile | None) -> None:
        self.hint: str | None = None
        self._debug_info: DebugInfo | None = None
        elf.check_unchanged()
        if not elf.has_dwarf:
            debug_file = debug_file or find_debug_file(path, elf) or embedded_debug_file(elf)
        try:
            self._symbols = SymbolTable(elf, debug_file)
            if (debug_file or elf).has_dwarf:
                self._read_dwarf(path, debug_file or elf)
            elif self._symbols.is_stripped and path != VDSO:
                self.hint = f"There are no lines, and only exported functions have names, in {shown(path)}: {_STRIPPED}"
        finally:
            if debug_file:
                debug_file.file.close()
        self._demangler = Demangler(self._symbols.names())
        self._boundaries = FunctionBoundaries(elf)
        self._short_name = as_text(elf.soname) or shown(os.path.basename(path))

    def _read_dwarf(self, path: str, source: ElfFile) -> None:
        try:
            if source.has_unreadable_zstd:
                raise UncoreError(_ZSTD)
            self._debug_info = DebugInfo(source.file.fileno())
        except UncoreError as error:
            self.hint = f"There are no source lines or inlined functions for {shown(path)}: {error}"
            return
        if self._debug_info.lacks_split_units:
            cause = _PACKED if os.path.exists(f"{path}.dwp") else _UNPACKED
            self.hint = f"Inlined functions are missing in {shown(path)}: {cause}"

    def frames(self, address: int) -> list[Frame]:
        places, is_fortran = self._debug_info.places(address) if self._debug_info else ([], False)
        if not places:
            places, is_fortran = [(b"", b"", 0, b"")], self._symbols.has_fortran
        frames = [
            Frame(self._demangler.function(name, is_fortran=is_fortran), as_text(file), line, as_text(defined_in))
            for name, file, line, defined_in in places
        ]
        symbols, first = self._symbols.at(address), frames[0]
        # DWARF has `__GI___libc_malloc` for `malloc`. But only it knows whose OpenMP construct Clang has outlined.
        if symbols and not (first.function and symbols[0].name.startswith(_CLANG_OUTLINED)):
            defined_in = first.defined_in or as_text(self._symbols.telling_file(symbols[0]))
            frames[0] = first._replace(function=self._name(symbols, is_fortran), defined_in=defined_in)
        elif not first.function:
            frames[0] = first._replace(function=self._by_boundary(address))
        return frames if any(frame.function or frame.line for frame in frames) else []

    def _name(self, symbols: list[Symbol], is_fortran: bool) -> str:
        """A linker may fold functions whose code is identical into one, which then has all their names.

        Other names at one address are aliases: weak, reserved, or a variant of the first, as `PMPI_Send` is.
        """
        names = [self._demangler.function(symbols[0].name, is_fortran=is_fortran)]
        for each in (each for each in symbols[1:] if each.may_be_folded and each.size == symbols[0].size):
            name = self._demangler.function(each.name, is_fortran=is_fortran)
            if not name.startswith("_") and not any(_is_variant(name, other) for other in names):
                names.append(name)
            if len(names) > _MOST_FOLDED:
                return " or ".join([*names[:_MOST_FOLDED], "others"])
        return " or ".join(names)

    def _by_boundary(self, address: int) -> str:
        with suppress(OSError, BadElfError):
            if (start := self._boundaries.start_of(address)) is not None:
                return f"{self._short_name}+{start:#x}"
        return ""


def _is_variant(name: str, other: str) -> bool:
    shorter, longer = sorted((each.lower().strip("_") for each in (name, other)), key=len)
    return longer in (shorter, f"p{shorter}", f"{shorter}64")
