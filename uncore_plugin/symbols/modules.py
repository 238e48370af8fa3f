"""A program or library that was mapped into a process, and the names of its code."""

import os
from contextlib import suppress
from functools import cached_property

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.debug_info import DebugInfo
from uncore_plugin._native.frame_rules import FrameRules
from uncore_plugin.symbols.debug_files import find_debug_file
from uncore_plugin.symbols.demangling import Demangler
from uncore_plugin.symbols.elf import BadElfError, ElfFile
from uncore_plugin.symbols.files import as_text, open_regular, open_vdso
from uncore_plugin.symbols.frames import Frame
from uncore_plugin.symbols.jit import JitMap
from uncore_plugin.symbols.tables import SymbolTable

__all__ = ["Frame", "JitMap", "Module"]

_VDSO = "[vdso]"
_KERNEL_BUILD_ID_SIZE = 20


class Module:
    """Keeps its file open, to name it even after it is deleted or rebuilt. A bad file costs only its names."""

    def __init__(self, path: str, build_id: bytes = b"", *, found_at: str | None = None) -> None:
        """`found_at` is where the file is for us, if the process that has it at `path` sees other mounts."""
        self.path = path
        self.build_id = build_id
        self._elf: ElfFile | None = None
        self._problem: str | None = None
        if path != _VDSO and path.startswith(("[", "//anon")):  # the kernel's names for memory without a file
            return
        try:
            self._elf = ElfFile(open_vdso() if path == _VDSO else open_regular(found_at or path))
            if build_id and _padded(build_id) != _padded(self._elf.build_id):
                raise BadElfError("it has changed since the program loaded it")
            self.build_id = self._elf.build_id
        except (OSError, BadElfError) as error:
            self._give_up(error)

    def frames(self, offset: int) -> list[Frame]:
        """The function at this offset in the file, then what is inlined in it, outermost first."""
        address = self._elf.address_of(offset) if self._elf else None
        return self._names.frames(address) if address is not None and self._names else []

    @property
    def hint(self) -> str | None:
        """Why names are lacking, and what to do."""
        names = self._names
        return self._problem or (names.hint if names else None)

    def close(self) -> None:
        if self._elf:
            self._elf.file.close()
        self._elf = None
        if names := vars(self).pop("_names", None):
            self._problem = names.hint
        vars(self).pop("frame_rules", None)

    @cached_property
    def frame_rules(self) -> FrameRules | None:
        """For the unwinder."""
        if self._elf:
            with suppress(OSError, BadElfError):
                self._elf.check_unchanged()
                return FrameRules(self._elf.file.fileno(), bool(self._elf.section(b".debug_frame")))
        return None

    def linked_address(self, offset: int, size: int) -> int | None:
        """The address that the linker gave to the start of an executable mapping, which may precede the code."""
        for segment in self._elf.code if self._elf else ():
            if segment.offset < offset + size and offset < segment.offset + segment.size:
                return segment.address + offset - segment.offset
        return None

    @cached_property
    def _names(self) -> "_Names | None":
        try:
            return _Names(self.path, self._elf) if self._elf else None
        except (OSError, BadElfError) as error:
            self._give_up(error)
            return None

    def _give_up(self, error: Exception) -> None:
        self.close()
        reason = (error.strerror or "").lower() if isinstance(error, OSError) else error
        self._problem = f"Cannot name the functions in {_shown(self.path)}: {reason}."


class _Names:
    """All that is needed of a module and its debug file, in memory."""

    def __init__(self, path: str, elf: ElfFile) -> None:
        self.hint: str | None = None
        self._debug_info: DebugInfo | None = None
        elf.check_unchanged()
        debug_file = None if elf.has_dwarf else find_debug_file(path, elf)
        try:
            self._symbols = SymbolTable(elf, debug_file)
            if (source := debug_file or elf).has_dwarf:
                self._debug_info = DebugInfo(source.file.fileno())
        except UncoreError as error:
            self.hint = f"{_shown(path)} has no source lines or inlined functions: {error}"
        finally:
            if debug_file:
                debug_file.file.close()
        if self._symbols.is_stripped and not source.has_dwarf and path != _VDSO:
            self.hint = (
                f"{_shown(path)} is stripped, so only the functions that it exports have names. "
                "Build it with -g and do not strip it, or install its debug package (-dbgsym, -dbg or -debuginfo)."
            )
        self._demangler = Demangler(self._symbols.names())

    def frames(self, address: int) -> list[Frame]:
        places, is_fortran = self._debug_info.places(address) if self._debug_info else ([], False)
        if not places:
            places, is_fortran = [(b"", b"", 0)], self._symbols.has_fortran
        if symbol := self._symbols.name_at(address):  # DWARF has `__GI___libc_malloc` for `malloc`
            places[0] = (symbol, *places[0][1:])
        frames = [
            Frame(self._demangler.function(name, is_fortran=is_fortran), as_text(file), line)
            for name, file, line in places
        ]
        return frames if any(frame.function or frame.line for frame in frames) else []


def _padded(build_id: bytes) -> bytes:
    return build_id[:_KERNEL_BUILD_ID_SIZE].ljust(_KERNEL_BUILD_ID_SIZE, b"\0")


def _shown(path: str) -> str:
    return as_text(os.fsencode(path))
