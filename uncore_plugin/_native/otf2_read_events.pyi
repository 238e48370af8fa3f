from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.otf2_read import Reader

class Regions:
    def __init__(
        self,
        ids: NDArray[np.uint32],
        names: NDArray[np.int32],
        continues: NDArray[np.uint8],
        depths: NDArray[np.uint32],
    ) -> None: ...

class Cursor:
    finished: bool
    left_open: int
    left_unentered: int
    left_late: int
    unknown: int
    def __init__(
        self,
        reader: Reader,
        location: int,
        plan: Callable[[int], tuple[bytes, bytes, bool]],
        regions: Regions | None,
        offset: int,
        resolution: int,
        start: float,
        end: float,
        attributes: NDArray[np.uint32] | None,
    ) -> None: ...
    def advance(self, wanted: int) -> int: ...
    def take(
        self,
    ) -> tuple[
        list[tuple[int, memoryview, memoryview, memoryview]], memoryview, memoryview, memoryview, memoryview, memoryview
    ]: ...
    def close(self) -> None: ...
