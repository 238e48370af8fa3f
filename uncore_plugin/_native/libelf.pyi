class BadElfError(Exception): ...

class ElfReader:
    """Keeps what it has read in memory for as long as it lives. Sections go by their index."""

    kind: int
    machine: int
    headers_end: int
    def __init__(self, descriptor: int) -> None: ...
    def segments(self) -> list[tuple[int, int, int, int, int, int, int]]: ...
    def sections(self) -> list[tuple[int, bytes, int, int, int, int, int, int]]: ...
    def string(self, section: int, offset: int) -> bytes: ...
    def symbols(self, section: int, strings: int) -> list[tuple[bytes, int, int, bool, int, int]]:
        """Each one's name, type, binding, whether it is defined, its address and its size."""

    def variables(self, section: int, strings: int, least_size: int) -> list[tuple[int, int, bytes, bytes]]:
        """Each one's address, size, name, and source file if it is local."""

    def relocations(self, section: int) -> list[tuple[int, int, int]]:
        """Each one's address, symbol and addend."""

    def dynamic_entries(self, section: int) -> list[tuple[int, int]]: ...
    def build_id(self, offset: int, size: int, alignment: int) -> bytes:
        """From a segment of notes. Empty if that has none."""

    def compression(self, section: int) -> int:
        """0 if it is not compressed."""

    def can_decompress(self, section: int) -> bool: ...
