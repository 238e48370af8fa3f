"""The uncore's PCI functions, and the package that each one belongs to."""

from __future__ import annotations

import os
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

from uncore_plugin.machine.sysfs import parse_ranges, read_optional
from uncore_plugin.machine.topology import Cpu, Package, Topology


class PciFunction(NamedTuple):
    path: Path
    device_id: int

    @property
    def bus(self) -> tuple[int, int]:
        """Domain and bus number."""
        domain, bus, _ = self.path.name.split(":")
        return int(domain, 16), int(bus, 16)

    def read(self, offset: int) -> int | None:
        """A word of configuration space. None without privilege, as the file then ends after 64 bytes."""
        try:
            with open(self.path / "config", "rb", buffering=0) as file:
                word = os.pread(file.fileno(), 4, offset)
        except OSError:
            return None
        return int.from_bytes(word, "little") if len(word) == 4 else None


def find_functions(root: Path, vendor_id: int, device_ids: Container[int]) -> list[PciFunction]:
    functions = []
    for path in sorted((root / "sys/bus/pci/devices").glob("*:*:*")):
        device_id = int(read_optional(path / "device") or "0", 16)
        if device_id in device_ids and read_optional(path / "vendor") == f"{vendor_id:#06x}":
            functions.append(PciFunction(path, device_id))
    return functions


def package_of(
    function: PciFunction, uboxes: Sequence[PciFunction], topology: Topology, id_offset: int, map_offset: int
) -> Package | None:
    """A bus belongs to the Ubox on it, or else to the one on the next higher bus. None if that cannot be told."""
    domain, bus = function.bus
    owner = next((ubox for ubox in uboxes if ubox.bus[0] == domain and ubox.bus[1] >= bus), None)
    if owner is None:
        return None
    node_id, node_map = owner.read(id_offset), owner.read(map_offset)
    if node_id is not None and node_map is not None:
        return next((Package(index) for index in range(8) if node_map >> 3 * index & 7 == node_id & 7), None)
    # Without privilege, which direct access needs anyway, the firmware's word is enough for a listing.
    nearby = parse_ranges(read_optional(function.path / "local_cpulist") or "")
    packages = {topology.places[Cpu(cpu)].package for cpu in nearby if cpu in topology.places}
    return packages.pop() if len(packages) == 1 else None
