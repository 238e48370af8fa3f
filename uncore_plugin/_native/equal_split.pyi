import numpy as np
from numpy.typing import NDArray

def add_shares(rows: NDArray[np.void], increases: NDArray[np.float64], totals: NDArray[np.float64]) -> None: ...
