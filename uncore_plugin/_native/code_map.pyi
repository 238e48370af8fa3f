from enum import IntEnum

from uncore_plugin._native.frame_rules import FrameRules

class Nowhere(IntEnum):
    """In place of a module's number. The offset is then the address."""

    GENERATED = -1
    UNMAPPED = -2
    KERNEL = -3

class CodeMap:
    def add(
        self, start: int, end: int, offset: int, module: int, linked: int = 0, rules: FrameRules | None = None
    ) -> None:
        """It replaces what it overlaps. `offset` is that of `start` in the file, and `linked` the linker's address."""

    def overlaps(self, start: int, end: int) -> bool: ...
    def at(self, address: int) -> tuple[int, int]:
        """The module, and the offset in its file."""

    def copy(self) -> CodeMap: ...
