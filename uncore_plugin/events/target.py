"""The machine as spellings see it: PMU families, described by sysfs where it has them and else by the chip's tables."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.bits import Encoding
from uncore_plugin.events.model import Scope
from uncore_plugin.machine.boxes import register_map
from uncore_plugin.machine.chips import BoxType, Chip
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.missing_uncore import has_uncore, why_no_uncore
from uncore_plugin.machine.pmus import Alias, Pmu
from uncore_plugin.machine.vendors import Vendor, is_uncore_pmu, vendor_of_pmu, vendors

EVENT_DIR_VARIABLE = "UNCORE_EVENT_DIR"


class MissingError(UncoreError):
    """The spelling is right, but this machine lacks what it names."""


class MissingBoxError(MissingError, UsageError):
    """The machine has boxes of that type, but none with that number."""


@dataclass(frozen=True, eq=False)
class Family:
    """PMUs of one kind, such as `uncore_imc`."""

    name: str
    pmus: tuple[Pmu, ...]
    table: BoxType | None

    @property
    def vendor(self) -> Vendor:
        return vendor_of_pmu(self.name)

    @property
    def box(self) -> BoxType | None:
        """Its box type, if it has general counters."""
        return self.table if self.table and self.table.counters else None

    @property
    def label(self) -> str:
        """`cbo` for `uncore_cbox`, and `power` for `power`."""
        return self.table.name if self.table else self.vendor.label(self.name)

    @property
    def is_generic(self) -> bool:
        """The kernel's generic driver runs it, which drops all bits but those of its own terms."""
        return any(pmu.generic for pmu in self.pmus)

    @cached_property
    def terms(self) -> Mapping[str, str]:
        ours = {**self.table.filters, **self.table.terms} if self.table and not self.is_generic else {}
        kernel = self.pmus[0].formats if self.pmus else {}
        wrong = {name for name in ours if name in kernel and kernel[name] == self.vendor.wrong_terms.get(name)}
        return ours | {name.lower(): bits for name, bits in kernel.items() if name not in wrong}

    @cached_property
    def aliases(self) -> Mapping[str, Alias]:
        """A box counts whatever it is given. Of any other PMU, only the kernel knows which events this model has."""
        known = self.box if self.pmus else self.table
        aliases = {name: Alias(*entry) for name, entry in known.aliases.items()} if known else {}
        return aliases | {name.lower(): alias for pmu in self.pmus[:1] for name, alias in pmu.aliases.items()}

    def fixed_counter_encoding(self) -> Encoding:
        encoding = Encoding(self.terms)
        encoding.set("config", self.vendor.fixed_counter_config or 0)
        return encoding

    @cached_property
    def scope(self) -> Scope:
        if self.pmus and (self.name == "cpu" or (self.pmus[0].path / "cpus").exists()):
            return Scope.CORE
        return Scope.CPU if self.pmus and self.pmus[0].cpumask is None else Scope.PACKAGE


@dataclass(frozen=True, eq=False)
class Target:
    machine: Machine
    event_dir: Path | None = None
    direct: bool = False
    on_paper: bool = False
    """The chip is taken to have everything that its tables list, as for `--chip`."""

    def __post_init__(self) -> None:
        if self.event_dir and not os.path.isdir(self.event_dir):
            raise UsageError(f"cannot read events from {self.event_dir}: it is not a folder.")

    @cached_property
    def chip(self) -> Chip | None:
        """None also where sysfs has an uncore and none of it is this chip's: what exists counts more than the model."""
        chip, pmus = self.machine.chip, self.machine.pmus.values()
        if chip and chip.boxes and any(is_uncore_pmu(pmu.name) for pmu in pmus):
            return chip if any(chip.box_of(pmu.family) for pmu in pmus) else None
        return chip

    @property
    def lacks_uncore(self) -> bool:
        machine = self.machine
        return not (self.on_paper or machine.simulated or has_uncore(machine) or (self.direct and machine.boxes))

    @property
    def intel_folder(self) -> Path | None:
        named = os.environ.get(EVENT_DIR_VARIABLE, "").strip()
        return self.event_dir or (Path(named).expanduser() if named else None)

    @cached_property
    def has_registers(self) -> bool:
        return self.chip is not None and register_map(self.chip) is not None

    @cached_property
    def families(self) -> Mapping[str, Family]:
        """Those of the machine and those of its chip's tables, by lower-case name."""
        chip = self.chip
        tables = {box.kernel_pmu: box for box in (*chip.boxes.values(), *chip.other_pmus.values())} if chip else {}
        names = dict.fromkeys([*tables, *(pmu.family for pmu in self.machine.pmus.values())])
        return {name.lower(): Family(name, self.machine.family(name), tables.get(name)) for name in names}

    @cached_property
    def core_pmus(self) -> tuple[Family, ...]:
        others = (family for family in self.families.values() if not is_uncore_pmu(family.name))
        cores = (family for family in others if family.scope is Scope.CORE)
        minor = [name for vendor in vendors().values() for name in vendor.minor_core_pmus]
        return tuple(sorted(cores, key=lambda family: family.name in minor))

    def numbers(self, family: Family) -> tuple[int, ...]:
        """The numbers of the family's boxes that the chosen route can reach."""
        if self.on_paper and family.table:
            return tuple(range(family.table.instances))
        if family.box and (self.direct or self.machine.simulated) and self.has_registers:
            return tuple(sorted({box.instance for box in self.machine.boxes if box.type.name == family.box.name}))
        return tuple(pmu.instance for pmu in family.pmus)

    def no_uncore(self) -> MissingError:
        return MissingError(f"this machine has no uncore counters.\n{why_no_uncore(self.machine)}")

    def missing(self, family: str) -> MissingError:
        """Why the machine has none of a family's PMUs."""
        machine = self.machine
        if self.on_paper and self.chip:
            return MissingError(f"Linux has no PMU called {family} on {self.chip.name}.")
        if machine.simulated:
            return MissingError(f"the simulator has no {family} PMU.")
        known = self.families.get(family)
        remedy = known.table.remedy if known and known.table else ""
        if family == "power":
            driver = machine.vendor.power_driver
            cause = remedy or (f"Ask for: modprobe {driver}" if driver else "Linux has none for this CPU's maker.")
            cause = "Hypervisors rarely pass it on." if machine.cpu.virtual else cause
            return MissingError(f"this machine has no power PMU. {cause}")
        if self.lacks_uncore:
            return self.no_uncore()
        remedy = remedy or "Firmware can hide a box, and an older kernel may not know it."
        return MissingError(
            f"this machine has no {family} PMU. {remedy} `uncore-trace list boxes` shows what there is."
        )


def paper_target(machine: Machine, chip: Chip, event_dir: Path | None = None) -> Target:
    """Any chip, from its tables alone."""
    own = {name: pmu for name, pmu in machine.pmus.items() if name in ("software", "msr")}
    return Target(replace(machine, chip=chip, pmus=own), event_dir, on_paper=True)
