from uncore_plugin._native.sample_buffer import SampleBuffer

class StackReader:
    """Appends each sample to its thread's `records`, and hands every other record to `tasks`."""

    paused: bool
    nodes: list[tuple[int, int]]
    """The stacks that are new: the caller's node or -1, and a frame. They are numbered from 0 as they come."""
    @property
    def branches(self) -> dict[tuple[int, int, int], list[int]]:
        """By source, target and whether it is a call or return: how often taken, judged and mispredicted."""

    @property
    def samples(self) -> int: ...
    @property
    def shortened(self) -> int:
        """Samples that lost their callers, as there were `most_nodes` already."""

    def __init__(self, tasks: object, sample_type: int, registers: int, most_nodes: int) -> None: ...
    def read(self, rings: list[SampleBuffer], until: int) -> None:
        """In the order of time, since a mapping that is made on one CPU explains a sample on another."""

    def feed(self, record: bytes, cpu: int) -> None:
        """Takes a record that is in no ring."""
