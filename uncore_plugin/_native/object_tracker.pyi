from enum import IntEnum

from uncore_plugin._native.finished_samples import FinishedSamples

class ProcessChange(IntEnum):
    FORKED = 100
    EXECUTED = 101
    EXITED = 102
    LOADED_STATIC = 103

class ObjectTracker:
    pages: dict[tuple[int, int], list[int]]
    """By allocation and NUMA node: how many pages were seen, their weight, and the part of that in huge pages."""
    @property
    def surplus(self) -> int:
        """The allocations beyond the limit."""

    @property
    def small_names(self) -> int: ...
    @property
    def resolved(self) -> int:
        """All samples so far."""

    @property
    def unwatched(self) -> dict[int, int]:
        """By process, its samples from while its allocations were not intercepted."""

    def __init__(self, least_bytes: int, most_allocations: int) -> None: ...
    def add_change(
        self,
        kind: ProcessChange,
        time: int,
        pid: int,
        address: int = 0,
        bytes: int = 0,
        label: int = ...,
        thread: int = 0,
    ) -> None:
        """For FORKED, `address` is the parent."""

    def advance(self, arrived: FinishedSamples, until: int) -> tuple[bytes, FinishedSamples]:
        """Play all up to a time. Return the journal's allocation records, and the samples with their allocations."""
