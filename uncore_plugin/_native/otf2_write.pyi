from collections.abc import Callable
from enum import IntEnum

class Slot(IntEnum):
    WIDE = 0
    SINGLE = 1
    GAP = 2
    PAUSE = 3

class RowWriter:
    def __init__(self, writer: int, members: int, define: Callable[[Slot, int], int]) -> None: ...
    @property
    def last_time(self) -> int: ...
    @property
    def events(self) -> int: ...
    def write(self, rows: bytes) -> bool: ...

class ThreadWriter(RowWriter):
    def use_work_classes(self, classes: list[int]) -> None: ...
    def leave_all(self, time: int) -> bool: ...
