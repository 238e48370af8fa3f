"""Everything that planning needs to know about one machine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from uncore_plugin._errors import UsageError
from uncore_plugin.machine.boxes import Box, direct_chips, find_boxes, register_map, simulated_boxes
from uncore_plugin.machine.chips import Chip, CpuIdentity, identify_chip, load_chip, read_cpu_identity
from uncore_plugin.machine.pmus import Pmu, read_pmus
from uncore_plugin.machine.powercap import EnergyZone, read_zones
from uncore_plugin.machine.topology import Cpu, Topology, read_topology
from uncore_plugin.machine.vendors import Vendor, vendor_of_cpu


@dataclass(frozen=True)
class Machine:
    root: Path
    host: str
    cpu: CpuIdentity
    chip: Chip | None
    topology: Topology
    pmus: Mapping[str, Pmu]
    simulated: bool = False
    """The chip and its boxes are the simulator's. The CPUs and their own PMUs are still the real ones."""
    replayed: bool = False
    """`root` is a copy of another machine's files, so nothing that this process can ask or open describes it."""

    @property
    def vendor(self) -> Vendor:
        return vendor_of_cpu(self.cpu.vendor) or Vendor()

    def readers(self, pmu: Pmu) -> tuple[Cpu, ...]:
        """One CPU for each copy of a PMU's hardware. Empty if its cpumask does not name online CPUs."""
        cpus, places = pmu.cpumask or (), self.topology.places
        if any(cpu not in places for cpu in cpus):
            return ()
        if pmu.family in self.vendor.package_wide_pmus:
            return tuple(sorted({places[cpu].package: cpu for cpu in reversed(cpus)}.values()))
        return cpus

    def family(self, name: str) -> tuple[Pmu, ...]:
        """The PMUs of a family such as `uncore_imc`, in the order of their numbers."""
        return tuple(pmu for pmu in self.pmus.values() if pmu.family == name)

    @cached_property
    def energy_zones(self) -> tuple[EnergyZone, ...]:
        """Empty where the power PMU has events, as that needs less privilege and is read faster."""
        if self.simulated or any(pmu.aliases for pmu in self.family("power")):
            return ()
        return tuple(zone for zone in read_zones(self.root) if zone.package in self.topology.packages)

    @cached_property
    def boxes(self) -> tuple[Box, ...]:
        """The boxes that the direct back end can address, on all packages."""
        registers = register_map(self.chip) if self.chip else None
        if registers is None:
            return ()
        if self.simulated:
            return simulated_boxes(registers)
        if self.cpu.virtual:
            return ()
        return find_boxes(self.root, registers, self.topology, self.pmus)


def discover(root: Path = Path("/")) -> Machine:
    cpu, pmus = read_cpu_identity(root), read_pmus(root)
    chip = identify_chip(cpu, {pmu.family for pmu in pmus.values()})
    if chip and chip.generic_types:
        pmus = read_pmus(root, chip.generic_types)
    return Machine(root, os.uname().nodename, cpu, chip, read_topology(root), pmus)


def simulate(machine: Machine, chip_name: str) -> Machine:
    """`machine` with a simulated two-socket uncore in place of whatever it has."""
    chip = load_chip(chip_name)
    if register_map(chip) is None:
        choices = " and ".join(direct_chips())
        raise UsageError(f"cannot simulate {chip.name}. The simulator knows {choices}.")
    per_cpu = {name: pmu for name, pmu in machine.pmus.items() if pmu.cpumask is None}
    return replace(machine, chip=chip, pmus=per_cpu, simulated=True)
