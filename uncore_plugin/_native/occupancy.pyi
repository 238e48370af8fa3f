import numpy as np
from numpy.typing import NDArray

class Timeline:
    def __init__(self, threads: list[NDArray[np.void]]) -> None: ...
    def times(
        self, regions: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]: ...

class PresenceSweep:
    def __init__(
        self,
        timeline: Timeline,
        regions: int,
        edges: NDArray[np.float64],
        before: NDArray[np.int64] | None = None,
        squared: bool = False,
    ) -> None: ...
    def __iter__(self) -> PresenceSweep: ...
    def __next__(self) -> NDArray[np.void]: ...

def pair_calls(events: NDArray[np.void]) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]]: ...
