from collections import Counter
from enum import IntEnum
from typing import Protocol

from uncore_plugin._native.marker_clock import CycleClock

LAYOUT_VERSION: int
LEAST_SHARED_BYTES: int
MOST_SHARED_BYTES: int
LIMITS: dict[str, int]
UNNAMED: str
SURPLUS: str

class MessageKind(IntEnum):
    MEMORY = 1
    FAILURE = 2
    PAUSE = 3
    RESUME = 4

class _Numbers(Protocol):
    pid: int
    def label(self, text: str, /) -> int: ...
    def thread(self, thread_id: int, /) -> int: ...
    def region(self, name: str, kind: str, /) -> int: ...
    def measure(self, region: str, unit: str, /) -> int: ...

class ProcessRings:
    program: str
    rank: str
    examples: dict[str, str]
    object_pieces: list[bytes]
    """The events of data objects that `drain` has found."""
    def __init__(self, descriptor: int, clock: CycleClock, earliest: int, numbers: _Numbers) -> None: ...
    def troubles(self) -> Counter[str]: ...
    def drain(self, spare_bytes: int) -> list[tuple[int, bytes]]: ...
    def finish(self, has_ended: bool) -> list[tuple[int, bytes]]: ...
