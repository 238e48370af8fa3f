from collections.abc import Callable

from uncore_plugin._native.thread_counters import ThreadCounters

class LogSupply:
    def __init__(self, most_bytes: int, package_of: dict[int, int]) -> None:
        """`package_of` is by CPU."""

    @property
    def dropped(self) -> int:
        """Visits and amounts of work that were left out because `most_bytes` were waiting to be taken."""

    @property
    def split(self) -> int:
        """Visits cut in two because a region around them ended first."""

class ThreadLog:
    """One thread's records. Any thread may call its methods."""

    counters: ThreadCounters | None
    @property
    def thread(self) -> int: ...
    @property
    def uncounted(self) -> int:
        """How many regions it entered without counters."""

    def values_of(self, counters: ThreadCounters) -> list[int | None]:
        """As `counters.values()`, for the thread's own, which a marker may be reading just now."""

    def entries_by_package(self) -> dict[int, int]:
        """How many regions it entered on each."""

    def leave_all(self) -> None: ...
    def store_counts(self) -> None: ...
    def store_pause(self, since: int) -> None:
        """Mark a pause that began at the monotonic time `since`, and ends now."""

    def take(self, number_of: Callable[[int], int]) -> bytes:
        """The records since the last call. `number_of` gives a marker's key its number, or -1 to leave it out."""
