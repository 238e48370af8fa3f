class ThreadCounters:
    """Reads one thread's perf groups. A multiplexed group's increment is scaled by its own running time."""

    def __init__(self, groups: list[tuple[int, list[list[int]]]], totals: list[int]) -> None:
        """A group is its leader's descriptor, and the series that each counter adds to. They go on from `totals`."""

    @property
    def failures(self) -> int: ...
    def values(self) -> list[int | None]:
        """Each series now. None if it cannot be read or never had a counter."""

    def totals(self) -> list[int]:
        """What each series is known to have reached."""

    def times(self) -> list[tuple[int, int]]:
        """Each series' enabled and running nanoseconds, as of the last read."""

    def detach(self) -> None:
        """Stops using the descriptors."""
