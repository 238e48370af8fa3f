from array import array

class AllocationTable:
    @property
    def last_time(self) -> int: ...
    def add(self, payload: bytes) -> None: ...
    def sites(self) -> tuple[list[tuple[int, int | None, int | None]], array[int]]:
        """The combinations of kind, node and label that occur, and each allocation's place among them."""

    def threads(self) -> array[int]:
        """By allocation, a thread of its process."""

    def begin(self, writer: int, earliest: int) -> None: ...
    def write_allocations(self, numbers: array[int], contexts: array[int], generator: int) -> bool:
        """`contexts` go by allocation. False if OTF2 failed."""

    def write_pages(self, rows: list[tuple[int, ...]], generator: int) -> bool:
        """Each row is a context, a NUMA node, a number of pages, their weight, and the part of that in huge pages."""
