from enum import IntEnum

from uncore_plugin._native.stack_walk import StackWalker

class Use(IntEnum):
    """What is taken from an event's samples."""

    STACKS = 0
    ADDRESSES = 1
    BRANCHES = 2

class SampleWorker:
    def __init__(self, walker: StackWalker | None, register_count: int) -> None:
        """It needs the `walker` if samples hold registers."""
