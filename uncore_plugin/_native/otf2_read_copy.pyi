from array import array

from uncore_plugin._native.otf2_read import Reader

class Copier:
    def __init__(
        self,
        reader: Reader,
        regions: array[int],
        metrics: array[int],
        contexts: array[int],
        generators: array[int],
        attributes: array[int],
        origin: int,
        target: int,
        slope: float,
    ) -> None: ...
    def copy(self, location: int, writer: int) -> int | None: ...
