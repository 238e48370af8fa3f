import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def add_seconds(
    time: _Floats, columns: NDArray[np.int16], weight: float, starts: _Floats, ends: _Floats, table: NDArray[np.float32]
) -> None: ...
def add_to_windows(
    time: _Floats, rates: NDArray[np.float32], starts: _Floats, ends: _Floats, amounts: _Floats
) -> None: ...
def add_to_stays(time: _Floats, rates: _Floats, starts: _Floats, ends: _Floats, amounts: _Floats) -> None: ...
