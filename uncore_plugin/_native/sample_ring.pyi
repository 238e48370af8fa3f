class SampleRing:
    def __init__(self, descriptor: int, size: int, sample_bytes: int, most_backlog: int) -> None:
        """Map the event's ring of `size` bytes, a power of two, or raise OSError. The caller keeps the descriptor.

        The ring counts as full if it has no room for `sample_bytes`.
        """

    @property
    def descriptor(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def overflows(self) -> int:
        """How often it was found full."""

    @property
    def lost(self) -> int:
        """The records that the kernel has said it had no room for."""

    @property
    def throttles(self) -> int: ...
    def take_overflow(self) -> int:
        """When the ring first became full since the last call, or 0."""

    def watch_with(self, poller: int) -> None:
        """Add it to an epoll descriptor for `keep_relieving`. It must then be kept until that has returned."""

    def close(self) -> None: ...

def keep_relieving(poller: int, stop: int, bell: int) -> None:
    """Move the records of rings that fill up to their backlogs, without the GIL, and write to the eventfd `bell`.

    Return when the descriptor `stop` can be read.
    """
