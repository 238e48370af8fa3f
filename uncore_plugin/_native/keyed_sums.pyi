from typing import Any

import numpy as np
from numpy.typing import NDArray

def add_by_key(keys: NDArray[Any], amounts: NDArray[np.float64], sums: NDArray[np.float64]) -> None: ...
