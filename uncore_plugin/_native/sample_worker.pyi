from enum import IntEnum

from uncore_plugin._native.stack_walk import StackWalker

class Use(IntEnum):
    """What is taken from an event's samples."""

    STACKS = 0
    ADDRESSES = 1
    BRANCHES = 2

class Data(IntEnum):
    """What a call-stack sample says about data objects."""

    NO_DATA = 0
    POINTERS = 1
    FAULTS = 2
    TOUCHES = 3
    ACCESSES = 4

class SampleWorker:
    def __init__(self, walker: StackWalker | None, register_count: int, lacks_callers: bool = False) -> None:
        """It needs the `walker` if samples hold registers. `lacks_callers` says that some generator does."""
