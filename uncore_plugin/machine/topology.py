"""Which CPU is on which die of which package. A package can hold several NUMA nodes, so those are read apart."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NewType

from uncore_plugin._errors import UncoreError
from uncore_plugin.machine.sysfs import parse_ranges, read_optional

Cpu = NewType("Cpu", int)
Die = NewType("Die", int)
Package = NewType("Package", int)
_FIRST_OFFSET = 36
"""The size of the header of ACPI's table of processors (PPTT)."""


class Place(NamedTuple):
    package: Package
    die: Die
    core: int


@dataclass(frozen=True)
class Topology:
    places: Mapping[Cpu, Place]
    """The online CPUs, in ascending order."""

    @property
    def packages(self) -> tuple[Package, ...]:
        return tuple(sorted({place.package for place in self.places.values()}))

    @property
    def package_of(self) -> dict[int, int]:
        """By CPU."""
        return {cpu: place.package for cpu, place in self.places.items()}

    def cpus(self, package: Package) -> tuple[Cpu, ...]:
        return tuple(cpu for cpu, place in self.places.items() if place.package == package)

    def dies(self, package: Package) -> tuple[Die, ...]:
        return tuple(sorted({place.die for place in self.places.values() if place.package == package}))

    def cores(self, package: int) -> int:
        return len({place for place in self.places.values() if place.package == package})


def read_topology(root: Path) -> Topology:
    folder = root / "sys/devices/system/cpu"
    online = read_optional(folder / "online")
    numbers = parse_ranges(online) if online else sorted(int(path.name[3:]) for path in folder.glob("cpu[0-9]*"))
    places: dict[Cpu, Place] = {}
    for number in numbers:
        package, die, core = (
            read_optional(folder / f"cpu{number}/topology/{name}")
            for name in ("physical_package_id", "die_id", "core_id")
        )
        if package is not None:  # -1 stands for "the firmware does not say"
            places[Cpu(number)] = Place(Package(max(int(package), 0)), Die(max(int(die or 0), 0)), int(core or number))
    if not places:
        raise UncoreError(f"cannot find any CPU's package under {folder}. Is sysfs mounted?")
    return Topology(_numbered_from_zero(places))


def _numbered_from_zero(places: dict[Cpu, Place]) -> dict[Cpu, Place]:
    """Some Arm firmware gives no package numbers, and Linux then shows offsets into its table: 36 and 2364 on Grace.

    Small numbers stay as they are, gaps too: those of a package whose CPUs are offline.
    """
    ids = sorted({place.package for place in places.values()})
    if ids[-1] < _FIRST_OFFSET:
        return places
    return {cpu: place._replace(package=Package(ids.index(place.package))) for cpu, place in places.items()}


def numa_nodes(root: Path) -> dict[int, tuple[int, ...]]:
    """The CPUs of each node that has some. Empty under a kernel without NUMA."""
    lists = {
        int(path.parent.name[4:]): read_optional(path) for path in root.glob("sys/devices/system/node/node*/cpulist")
    }
    return {node: parse_ranges(text) for node, text in sorted(lists.items()) if text}
