from array import array

class SampleWriter:
    @property
    def last_time(self) -> int: ...
    @property
    def events(self) -> int: ...
    @property
    def samples_by_context(self) -> array[int]:
        """Of all locations."""

    @property
    def time_samples_by_context(self) -> array[int]: ...
    @property
    def samples_by_cpu(self) -> array[int]:
        """Of this location."""

    @property
    def time_samples_by_cpu(self) -> array[int]: ...
    @property
    def moves(self) -> int:
        """How often this location's CPU changed from one sample to the next."""

    @property
    def node_moves(self) -> int:
        """How often its NUMA node did."""

    @property
    def used_generators(self) -> list[int]:
        """The journal's numbers of the generators that have samples, in the order of their ids in the archive."""

    def __init__(
        self,
        contexts: array[int],
        parents: array[int],
        regions: array[int],
        numa_nodes: array[int],
        generators: int,
        objects: array[int] | None = None,
    ) -> None:
        """`contexts` goes by the journal's nodes; `parents`, with -1 for none, and `regions` go by context.

        `numa_nodes` go by CPU. With `objects`, each allocation's context, the records have data addresses.
        """

    def begin(self, writer: int) -> None: ...
    def write(self, records: bytes) -> bool:
        """False if OTF2 failed."""
