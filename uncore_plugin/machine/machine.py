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
    cpu = read_cpu_identity(root)
    return Machine(root, os.uname().nodename, cpu, identify_chip(cpu), read_topology(root), read_pmus(root))


def simulate(machine: Machine, chip_name: str) -> Machine:
    """`machine` with a simulated two-socket uncore in place of whatever it has."""
    chip = load_chip(chip_name)
    if register_map(chip) is None:
        choices = " and ".join(direct_chips())
        raise UsageError(f"cannot simulate {chip.name}. The simulator knows {choices}.")
    per_cpu = {name: pmu for name, pmu in machine.pmus.items() if pmu.cpumask is None}
    return replace(machine, chip=chip, pmus=per_cpu, simulated=True)
