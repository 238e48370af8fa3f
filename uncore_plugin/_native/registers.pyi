from collections.abc import Sequence

class Registers:
    def read(self, space: int, address: int) -> int: ...
    def write(self, space: int, address: int, value: int) -> None: ...

class Devices(Registers):
    def __init__(
        self, msr_devices: Sequence[tuple[int, int]], pci_descriptors: Sequence[int], batch: int = -1
    ) -> None: ...
