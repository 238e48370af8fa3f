"""Where an event is counted: its boxes, PMUs or CPUs on each package. Resolving it has checked that they exist."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.machine.boxes import Box, box_name, direct_chips
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.missing_uncore import why_no_uncore
from uncore_plugin.machine.pmus import Pmu
from uncore_plugin.machine.powercap import DOMAINS, POWERCAP, EnergyZone
from uncore_plugin.machine.topology import Cpu, Package
from uncore_plugin.machine.vendors import vendor_of_pmu
from uncore_plugin.plan.request import Request


class PerfSite(NamedTuple):
    package: Package | None
    label: str
    pmu: str
    type: int
    cpu: Cpu | None
    bound_to_die: bool = False
    """Unless it is kept from that, Linux reads the registers of whichever die of the package the reader is on."""
    ungrouped: bool = False
    """Its driver takes no groups."""


@dataclass(frozen=True, eq=False)
class BoxSite:
    package: Package
    label: str
    box: Box


class ZoneSite(NamedTuple):
    package: Package
    label: str
    zone: EnergyZone


class Sites:
    def __init__(self, machine: Machine, request: Request) -> None:
        self._machine, self._request = machine, request
        self._boxes: dict[int, BoxSite] = {}

    def of(self, event: Event) -> list[PerfSite] | list[BoxSite] | list[ZoneSite]:
        if event.pmu == POWERCAP:
            zones = (zone for zone in self._machine.energy_zones if zone.domain == DOMAINS[event.config])
            return [ZoneSite(zone.package, zone.label, zone) for zone in zones]
        if self._request.direct and vendor_of_pmu(event.pmu).is_programmable(event.pmu):
            return self._box_sites(event)
        if event.perf_refusal:
            raise UsageError(f"cannot count {event.name} through perf. {event.perf_refusal}")
        return self._package_sites(event) if event.scope is Scope.PACKAGE else self._cpu_sites(event)

    def _cpu_sites(self, event: Event) -> list[PerfSite]:
        kind = event.perf_type if event.perf_type is not None else self._pmus(event)[0].type
        if event.scope.value in self._request.follow and event.cpu is None:
            return [PerfSite(None, "", event.pmu, kind, None)]
        places = {cpu: place for cpu, place in self._machine.topology.places.items() if event.cpu in (None, cpu)}
        return [PerfSite(place.package, f"cpu{cpu}", event.pmu, kind, cpu) for cpu, place in places.items()]

    def _pmus(self, event: Event) -> list[Pmu]:
        family = self._machine.family(event.pmu)
        return [pmu for pmu in family if event.instances is None or pmu.instance in event.instances]

    def _package_sites(self, event: Event) -> list[PerfSite]:
        places, sites = self._machine.topology.places, []
        box_type = self._machine.chip.box_of(event.pmu) if self._machine.chip else None
        ungrouped = box_type is not None and box_type.ungrouped
        for pmu in self._pmus(event):
            cpus = self._machine.readers(pmu)
            if not cpus:
                raise UncoreError(f"cannot count {event.name}: {pmu.path / 'cpumask'} does not name online CPUs.")
            name = box_name(box_type, pmu.instance) if box_type else _short_name(pmu)
            name = pmu.name if pmu.is_renumbered else name
            in_package = Counter(places[cpu].package for cpu in cpus)
            in_die = Counter(places[cpu][:2] for cpu in cpus)
            for cpu in cpus if event.cpu is None else self._serving(event, cpus, Cpu(event.cpu)):
                package, die, _ = places[cpu]
                prefix = f"cpu{cpu}." if in_die[package, die] > 1 else f"die{die}." if in_package[package] > 1 else ""
                bound = self._machine.vendor.reads_on_any_die and in_package[package] > 1
                sites.append(PerfSite(package, prefix + name, pmu.name, pmu.type, cpu, bound, ungrouped))
        if not sites:
            raise UsageError(f"cannot count {event.name}: that box is not in the package of CPU {event.cpu}.")
        return sites

    def _serving(self, event: Event, readers: tuple[Cpu, ...], cpu: Cpu) -> list[Cpu]:
        """The reader of the copy that `cpu` belongs to. Empty if its package has none."""
        places = self._machine.topology.places
        in_package = [reader for reader in readers if places[reader].package == places[cpu].package]
        in_die = [reader for reader in in_package if places[reader].die == places[cpu].die]
        for found in (in_package, in_die, [cpu] if cpu in readers else []):
            if len(found) == 1 or not in_package:
                return found
        raise UsageError(
            f"cannot count {event.name}: it is not known which {event.pmu} serves CPU {cpu}. "
            f"Give one of the CPUs that stand for them: {', '.join(map(str, in_package))}."
        )

    def _box_sites(self, event: Event) -> list[BoxSite]:
        if not self._machine.boxes:
            raise UncoreError(f"cannot count {event.name} through the registers. {self._why_no_boxes()}")
        if event.direct_refusal or event.box is None:
            cause = event.direct_refusal or "Its box has no register table. Use the perf back end."
            raise UsageError(f"cannot count {event.name} through the registers. {cause}")
        boxes = [box for box in self._machine.boxes if box.type.name == event.box]
        package = None if event.cpu is None else self._machine.topology.places[Cpu(event.cpu)].package
        sites = []
        for box in boxes:
            if box.package is None:
                raise UncoreError(
                    f"cannot tell which package {box.name} at PCI address {box.space} belongs to. "
                    "Reading that from PCI configuration space needs root."
                )
            if box.instance in (event.instances or (box.instance,)) and package in (None, box.package):
                sites.append(self._boxes.setdefault(id(box), BoxSite(box.package, box.name, box)))
        if not sites and package is not None:
            raise UsageError(f"cannot count {event.name}: that box is not in the package of CPU {event.cpu}.")
        return sites

    def _why_no_boxes(self) -> str:
        if self._machine.cpu.virtual:
            return why_no_uncore(self._machine)
        chips = " and ".join(direct_chips().values())
        return f"The direct back end knows {chips} only. Use the perf back end, or try --simulate."


def _short_name(pmu: Pmu) -> str:
    family = pmu.family.removeprefix(vendor_of_pmu(pmu.name).prefix)
    return family if pmu.name == pmu.family else f"{family}{pmu.instance}"
