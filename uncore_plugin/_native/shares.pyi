import numpy as np
from numpy.typing import NDArray

def share(
    events: NDArray[np.void],
    regions: int,
    threads: int,
    edges: NDArray[np.float64],
    before: NDArray[np.int64],
    increases: NDArray[np.float64],
    squared: bool = False,
) -> NDArray[np.float64]: ...
def pair_calls(events: NDArray[np.void]) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]]: ...
