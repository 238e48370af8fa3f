import numpy as np
from numpy.typing import NDArray

_Indices = NDArray[np.int32]
_Floats = NDArray[np.float64]

class Sweep:
    def __init__(
        self, threads: list[tuple[_Floats, _Indices]], groups: int, edges: _Floats, cumulative: _Floats
    ) -> None: ...
    def run(self, parents: _Indices, group_of: _Indices) -> tuple[_Floats, _Floats, _Floats]: ...
