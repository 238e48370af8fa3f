from array import array
from collections.abc import Sequence

class SampledRows:
    def __init__(self, columns: int, interval: int, cpus: Sequence[int] | None) -> None:
        """Only the samples of those CPUs count. None is all."""

    def set_weight(self, generator: int, column: int, events: int) -> None:
        """Each sample of the generator stands for so many events of that column."""

    def begin(self, time: int) -> None:
        """Forget the samples so far, as the totals were read at that time. Ticks count from the first call."""

    def between(self, end: int, before: list[int], after: list[int]) -> array[int]:
        """The rows of the ticks between the last reading and one at `end`, which gave those totals."""
