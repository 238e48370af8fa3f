"""A program or library that was mapped into a process, and the names of its code."""

from contextlib import suppress
from functools import cached_property

from uncore_plugin._native.frame_rules import FrameRules
from uncore_plugin.symbols.debug_files import find_debug_file
from uncore_plugin.symbols.elf import BadElfError, ElfFile
from uncore_plugin.symbols.files import VDSO, open_regular, open_vdso, shown
from uncore_plugin.symbols.frames import Frame
from uncore_plugin.symbols.jit import JitMap
from uncore_plugin.symbols.module_names import ModuleNames
from uncore_plugin.symbols.runtimes import is_python
from uncore_plugin.symbols.variables import Variable, variables_of

__all__ = ["Frame", "JitMap", "Module"]

_KERNEL_BUILD_ID_SIZE = 20


class Module:
    """Keeps its file open, to name it even after it is deleted or rebuilt. A bad file costs only its names."""

    def __init__(self, path: str, build_id: bytes = b"", *, found_at: str | None = None, root: str = "") -> None:
        """`found_at` is where the file is for us, and `root` the root folder of a process that sees other mounts."""
        self.path = path
        self.build_id = build_id
        self._elf: ElfFile | None = None
        self._debug_file: ElfFile | None = None
        self._problem: str | None = None
        if path != VDSO and path.startswith(("[", "//anon")):  # the kernel's names for memory without a file
            return
        try:
            self._elf = ElfFile(open_vdso() if path == VDSO else open_regular(found_at or path))
            if build_id and _padded(build_id) != _padded(self._elf.build_id):
                raise BadElfError("it has changed since the program loaded it")
            self.build_id = self._elf.build_id
            if root and not self._elf.has_dwarf:  # those mounts may be gone by the end
                self._debug_file = find_debug_file(path, self._elf, root)
        except (OSError, BadElfError) as error:
            self._give_up(error)

    def frames(self, offset: int) -> list[Frame]:
        """The function at this offset in the file, then what is inlined in it, outermost first."""
        address = self._elf.address_of(offset) if self._elf else None
        return self._names.frames(address) if address is not None and self._names else []

    def variables(self, least_bytes: int) -> list[Variable]:
        with suppress(OSError, BadElfError):
            return variables_of(self.path, self._elf, least_bytes) if self._elf else []
        return []

    @property
    def hint(self) -> str | None:
        """Why names are lacking, and what to do."""
        names = self._names
        return self._problem or (names.hint if names else None)

    def close(self) -> None:
        for each in filter(None, (self._elf, self._debug_file)):
            each.file.close()
        self._elf = self._debug_file = None
        if names := vars(self).pop("_names", None):
            self._problem = names.hint
        vars(self).pop("frame_rules", None)

    @cached_property
    def frame_rules(self) -> FrameRules | None:
        """For the unwinder."""
        if self._elf:
            with suppress(OSError, BadElfError):
                self._elf.check_unchanged()
                return FrameRules(
                    self._elf.file.fileno(), bool(self._elf.section(b".debug_frame")), is_python(self.path)
                )
        return None

    def linked_address(self, offset: int, size: int) -> int | None:
        """The address that the linker gave to the start of an executable mapping, which may precede the code."""
        for segment in self._elf.code if self._elf else ():
            if segment.offset < offset + size and offset < segment.offset + segment.size:
                return segment.address + offset - segment.offset
        return None

    @cached_property
    def _names(self) -> ModuleNames | None:
        try:
            return ModuleNames(self.path, self._elf, self._debug_file) if self._elf else None
        except (OSError, BadElfError) as error:
            self._give_up(error)
            return None

    def _give_up(self, error: Exception) -> None:
        self.close()
        reason = (error.strerror or "").lower() if isinstance(error, OSError) else error
        self._problem = f"Cannot name the functions in {shown(self.path)}: {reason}."


def _padded(build_id: bytes) -> bytes:
    return build_id[:_KERNEL_BUILD_ID_SIZE].ljust(_KERNEL_BUILD_ID_SIZE, b"\0")
