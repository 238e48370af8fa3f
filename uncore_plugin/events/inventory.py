"""The boxes of a machine, and the routes by which each can be reached."""

from __future__ import annotations

from dataclasses import dataclass

from uncore_plugin.events.model import Scope
from uncore_plugin.events.target import Family, Target
from uncore_plugin.machine.boxes import box_name
from uncore_plugin.machine.topology import Package


@dataclass(frozen=True)
class FoundBox:
    family: Family
    number: int
    package: Package | None
    """None on paper, and where only root could tell."""
    routes: tuple[str, ...]
    pmu: str | None
    address: str | None
    """For the direct route: `msr`, or a PCI address."""

    @property
    def name(self) -> str:
        if self.family.box and not any(pmu.is_renumbered for pmu in self.family.pmus):
            return box_name(self.family.box, self.number)
        return self.family.vendor.label(self.pmu or "")


def found_boxes(target: Target) -> list[FoundBox]:
    families = (family for family in target.families.values() if family.scope is Scope.PACKAGE)
    return [box for family in families for box in (_on_paper if target.on_paper else _on_machine)(target, family)]


def _on_paper(target: Target, family: Family) -> list[FoundBox]:
    routes = ("perf", "direct") if family.box and target.has_registers else ("perf",)
    numbers = target.numbers(family)
    return [
        FoundBox(family, number, None, routes, f"{family.name}_{number}" if numbers[1:] else family.name, None)
        for number in numbers
    ]


def _on_machine(target: Target, family: Family) -> list[FoundBox]:
    places = target.machine.topology.places
    pmus: dict[tuple[Package | None, int], str] = {
        (places[cpu].package, pmu.instance): pmu.name
        for pmu in family.pmus
        for cpu in pmu.cpumask or ()
        if cpu in places
    }
    boxes = (box for box in target.machine.boxes if family.box and box.type.name == family.box.name)
    addresses = {(box.package, box.instance): box.space for box in boxes}
    found = []
    for key in sorted({*pmus, *addresses}, key=lambda key: (key[0] is None, key[0] or 0, key[1])):
        routes = tuple(route for route, reached in (("perf", pmus), ("direct", addresses)) if key in reached)
        found.append(FoundBox(family, key[1], key[0], routes, pmus.get(key), addresses.get(key)))
    return found
