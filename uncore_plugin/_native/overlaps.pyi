import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def add_evidence(
    time: _Floats,
    rows: NDArray[np.int32],
    columns: NDArray[np.int16],
    density: NDArray[np.float32] | None,
    weight: float,
    starts: _Floats,
    ends: _Floats,
    matrix: NDArray[np.float32],
) -> None: ...
def add_parts(
    time: _Floats,
    rows: NDArray[np.int32],
    columns: NDArray[np.int16],
    density: NDArray[np.float32] | None,
    weight: float,
    usual_s: _Floats,
    cuts: _Floats,
    starts: _Floats,
    ends: _Floats,
    matrix: NDArray[np.float32],
) -> None: ...
def add_demand(
    time: _Floats,
    rows: NDArray[np.int32],
    columns: NDArray[np.int16],
    density: NDArray[np.float32] | None,
    rates: _Floats,
    caps: _Floats,
    factors: _Floats,
    starts: _Floats,
    ends: _Floats,
    free: _Floats,
    capped: _Floats,
) -> None: ...
def add_amounts(
    time: _Floats,
    rows: NDArray[np.int32],
    columns: NDArray[np.int16],
    density: NDArray[np.float32] | None,
    rates: _Floats,
    caps: _Floats,
    factors: _Floats,
    starts: _Floats,
    ends: _Floats,
    amounts: _Floats,
    by_row: bool,
    least: float,
) -> float: ...
