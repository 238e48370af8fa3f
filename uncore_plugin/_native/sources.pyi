from collections.abc import Sequence
from enum import IntEnum

from uncore_plugin._native.registers import Registers

class Failure(IntEnum):
    NO_FAILURE = 0
    READ_FAILED = 1
    ALL_ONES = 2
    JUMPED = 3
    STOPPED = 4
    REPROGRAMMED = 5
    MAY_HAVE_WRAPPED = 6
    SATURATED = 7
    DETACHED = 8

class Source:
    @property
    def count(self) -> int: ...
    @property
    def flawless(self) -> bool: ...
    def state(self, index: int) -> tuple[Failure, int, int]: ...

class PerfSource(Source):
    is_partial: bool
    def __init__(self, descriptor: int, count: int, follows_task: bool, can_tear: bool) -> None: ...

class FileSource(Source):
    def __init__(self, descriptor: int, highest: int) -> None: ...

class RegisterSource(Source):
    def __init__(
        self,
        registers: Registers,
        counters: Sequence[tuple[int, int, int, int, int]],
        freezing: tuple[int, int, int] | None = None,
    ) -> None: ...
