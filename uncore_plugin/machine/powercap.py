"""RAPL's energy counters in the powercap class, for machines whose kernel has no `power` PMU."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.machine.topology import Package

POWERCAP = "powercap"
"""Stands where an event's PMU does."""
ZONES = "sys/class/powercap"
DOMAINS = ("energy-pkg", "energy-ram", "energy-cores")
"""As the power PMU calls them. An event's `config` is an index into this."""

_SUBZONES = {"dram": "energy-ram", "core": "energy-cores"}
_PACKAGE = re.compile(r"package-(\d{1,9})(?:-die-(\d{1,9}))?")


class EnergyZone(NamedTuple):
    domain: str
    package: Package
    label: str
    counter: Path
    """It holds microjoules, as text."""
    highest: int
    """The value after which the counter wraps."""


def read_zones(root: Path) -> tuple[EnergyZone, ...]:
    """`intel-rapl-mmio` is left out, as it shows the same packages again."""
    zones = []
    for path in sorted((root / ZONES).glob("intel-rapl:*")):
        parent = path.with_name(":".join(path.name.split(":")[:2]))
        place = _PACKAGE.fullmatch(read_optional(parent / "name") or "")
        domain = "energy-pkg" if path == parent else _SUBZONES.get(read_optional(path / "name") or "")
        highest = read_optional(path / "max_energy_range_uj") or ""
        if place and domain and highest.isdecimal():
            label = f"die{place[2]}.power" if place[2] else "power"
            zones.append(EnergyZone(domain, Package(int(place[1])), label, path / "energy_uj", int(highest)))
    return tuple(zones)
