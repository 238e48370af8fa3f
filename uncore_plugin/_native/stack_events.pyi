import numpy as np
from numpy.typing import NDArray

class StackTree:
    def __init__(self, parents: NDArray[np.int32], regions: NDArray[np.int32], region_count: int) -> None: ...
    def events_of(
        self, time: NDArray[np.float64], nodes: NDArray[np.int32], period: float, dtype: np.dtype[np.void]
    ) -> NDArray[np.void]: ...
