from collections.abc import Callable, MutableSequence

from uncore_plugin._native.thread_counters import ThreadCounters

class SwitchedTotals:
    def __init__(
        self,
        read_shared: Callable[[object], None] | None,
        shared_size: int,
        own: ThreadCounters | None,
        sources: list[int],
        scales: list[float],
    ) -> None:
        """Raw totals are the shared ones, then the thread's own. Entry `i` follows raw total `sources[i]`."""

    @property
    def values(self) -> MutableSequence[int]: ...
    @property
    def running(self) -> MutableSequence[int]: ...
    @property
    def known(self) -> MutableSequence[int]:
        """Whether the total means anything."""

    def update(self) -> None:
        """Reads the counters, and adds their increase to the entries that are running."""

    def has_value(self, index: int) -> bool: ...
    def raw_total(self, source: int) -> int: ...
    def read_into(self, target: object) -> bool:
        """Updates, and stores the scaled totals. False if `target` is not a writable float64 vector of that length."""
