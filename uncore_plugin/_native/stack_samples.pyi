from uncore_plugin._native.finished_samples import FinishedSamples
from uncore_plugin._native.object_events import ObjectEvents
from uncore_plugin._native.sample_ring import SampleRing
from uncore_plugin._native.sample_tables import SampleTables
from uncore_plugin._native.sample_worker import Data, SampleWorker, Use
from uncore_plugin._native.sampled_rows import SampledRows

class SampleReader:
    """For one thread at a time. Times are CLOCK_MONOTONIC nanoseconds."""

    def __init__(
        self,
        tasks: object,
        tables: SampleTables,
        workers: list[SampleWorker],
        lanes: list[SampledRows],
        objects: ObjectEvents | None = None,
    ) -> None: ...
    def add_generator(self, use: Use, contents: int, lacks_callers: bool = False, data: Data = ...) -> int:
        """Return its number."""

    def keep(self, generator: int, since: int | None, until: int) -> None:
        """Keep only the generator's samples of that time. At first all are kept. None leaves `since` as it is."""

    def stand_in(self, generator: int, since: int) -> None:
        """From that time on, keep those of its early samples that were taken while the CPU's second ring was full."""

    def add_event(self, id: int, generator: int) -> None:
        """`id` is the kernel's, and higher than all before."""

    def read(self, pairs: list[tuple[SampleRing, SampleRing | None]], until: int, paused: bool) -> list[list[int]]:
        """Take in the records up to a time.

        Return by generator how many samples were kept, how many came late, and how many may have the wrong callers.
        """

    def take_samples(self) -> FinishedSamples:
        """Those since the last call."""
