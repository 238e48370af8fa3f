from uncore_plugin.events.model import Event

class SampleBuffer:
    """A sampling event and its ring. Times are CLOCK_MONOTONIC nanoseconds."""

    @property
    def descriptor(self) -> int: ...
    @property
    def lost(self) -> int: ...
    @property
    def throttles(self) -> int: ...
    @property
    def announced_lost(self) -> int:
        """What the ring has told of, also for the events that share it."""

    @property
    def counted_lost(self) -> int:
        """This event's own, as of the last `lost` or `close`."""

    @property
    def size(self) -> int: ...
    def __init__(
        self,
        event: Event,
        perf_type: int,
        thread: int,
        cpu: int,
        period: int,
        *,
        per_second: bool,
        inherit: bool,
        from_exec: bool,
        stacks: object = None,
    ) -> None:
        """Opens it disabled, or raises OSError. `stacks` says what a sample holds, in place of a data address."""

    def map(self, size: int) -> None:
        """Get a ring of `size` bytes, a power of two, or raise OSError."""

    def changes(self, until: int) -> list[tuple[int, int, int, bytes]]:
        """Time, type, misc and body of the records on mappings and tasks. They stay in the ring."""

    def consume(
        self, until: int, instructions: dict[tuple[int, int, bool], int], pages: dict[tuple[int, int], int]
    ) -> None:
        """Take records out, and count samples by (pid, address, in the kernel) and by (pid, page)."""

    def unmap(self) -> None: ...
    def close(self) -> None: ...
