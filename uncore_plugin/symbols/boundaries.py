"""Where the functions of stripped code begin, from the index of its unwind table."""

from bisect import bisect_right

from uncore_plugin.symbols.elf import ElfFile

_EH_FRAME_INDEX = 0x6474E550
_USUAL_ENCODING = bytes((1, 0x1B, 0x03, 0x3B))
"""Version 1, with all entries as 32-bit distances. The linkers write no other."""
_FIRST_ENTRY, _LENGTH_IN_DESCRIPTION = 12, 12


class FunctionBoundaries:
    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf
        self._index = next((each for each in elf.segments if each.kind == _EH_FRAME_INDEX), None)
        table = elf.read(self._index.offset, self._index.size // 4 * 4) if self._index else b""
        entries = memoryview(table[_FIRST_ENTRY:] if table.startswith(_USUAL_ENCODING) else b"").cast("i")
        self._descriptions = entries[1::2]
        self._starts = entries[::2][: len(self._descriptions)]

    def start_of(self, address: int) -> int | None:
        """None in code that has no entry. Raises BadElfError or OSError."""
        index = self._index
        if not index or not (place := bisect_right(self._starts, address - index.address)):
            return None
        start = index.address + self._starts[place - 1]
        length = self._elf.read(max(index.offset + self._descriptions[place - 1], 0) + _LENGTH_IN_DESCRIPTION, 4)
        return start if address - start < int.from_bytes(length, "little") else None
