from collections.abc import Callable
from enum import IntEnum

FLUSH_CALLBACKS: int
MEMORY_CALLBACKS: int

class Slot(IntEnum):
    WIDE = 0
    SINGLE = 1
    GAP = 2
    PAUSE = 3

class RowWriter:
    def __init__(self, write_metric: int, writer: int, members: int, define: Callable[[Slot, int], int]) -> None: ...
    @property
    def last_time(self) -> int: ...
    @property
    def events(self) -> int: ...
    def write(self, rows: bytes) -> bool: ...
