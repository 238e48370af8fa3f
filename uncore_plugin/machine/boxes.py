"""The boxes that can be programmed directly: their registers, and which of them a machine has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from uncore_plugin.machine import x86_adapt
from uncore_plugin.machine.chips import BoxType, Chip, chip_names
from uncore_plugin.machine.pci import PciFunction, find_functions, package_of
from uncore_plugin.machine.pmus import Pmu
from uncore_plugin.machine.tables import eventdb, read_table
from uncore_plugin.machine.topology import Package, Topology

MSR = "msr"
"""The address space of a package's model-specific registers. Any other space is a PCI address."""


class ControlBits(NamedTuple):
    """Masks: `enable` in a counter's control, and the others in a box's."""

    enable: int
    reset_controls: int
    reset_counters: int
    freeze: int
    run: int


class Counter(NamedTuple):
    control: int
    address: int
    bits: int


class Filter(NamedTuple):
    space: str
    address: int
    valid_bits: int


@dataclass(frozen=True)
class Box:
    type: BoxType
    instance: int
    package: Package | None
    """None where only root could tell."""
    space: str
    control: int | None
    start_values: tuple[int, ...]
    """What to write to `control`, in turn, to reset the box."""
    status: int | None
    counters: tuple[Counter, ...]
    fixed: Counter | None
    filters: Mapping[str, Filter]
    event_bits: int
    """The bits of a counter's control that an event may set."""
    bits: ControlBits

    @property
    def name(self) -> str:
        return box_name(self.type, self.instance)

    @property
    def all_counters(self) -> tuple[Counter, ...]:
        return (*self.counters, self.fixed) if self.fixed else self.counters


class RegisterMap(NamedTuple):
    chip: Chip
    table: Mapping[str, Any]

    @property
    def global_control(self) -> int:
        return int(self.table["global_control"])

    @property
    def freeze(self) -> int:
        return 1 << int(self.table["freeze_bit"])

    @property
    def unfreeze(self) -> int:
        return 1 << int(self.table["unfreeze_bit"])

    def box(self, kind: str, instance: int, package: Package | None, space: str, matcher: str | None = None) -> Box:
        entry, box_type = self.table["boxes"][kind], self.chip.boxes[kind]
        base = entry.get("stride", 0) * instance
        step = self.table["steps"]["msr" if space == MSR else "pci"]
        counters = tuple(
            Counter(base + entry["counter_control"] + step[0] * i, base + entry["counter"] + step[1] * i, entry["bits"])
            for i in range(box_type.counters)
        )
        filter_space = matcher if "matcher_ids" in entry else space
        filters = {
            name: Filter(filter_space, base + address, valid_bits)
            for name, (address, valid_bits) in entry.get("filters", {}).items()
            if filter_space
        }
        control, status = (base + entry[key] if key in entry else None for key in ("control", "status"))
        fixed = Counter(*entry["fixed"]) if "fixed" in entry else None
        start_values = tuple(entry.get("start_values", self.table["start_values"]))
        return Box(
            type=box_type,
            instance=instance,
            package=package,
            space=space,
            control=control,
            start_values=start_values,
            status=status,
            counters=counters,
            fixed=fixed,
            filters=filters,
            event_bits=entry["event_bits"],
            bits=ControlBits(**{name: 1 << bit for name, bit in self.table["bits"].items()}),
        )


def box_name(box_type: BoxType, instance: int) -> str:
    """`imc4`, or `ubox` for a type of which there is only one."""
    return f"{box_type.name}{instance}" if box_type.instances > 1 else box_type.name


def register_map(chip: Chip) -> RegisterMap | None:
    """None for a chip that is reached through perf only."""
    known = (eventdb() / f"registers/{chip.name}.toml").exists()
    return RegisterMap(chip, read_table(f"registers/{chip.name}")) if known else None


def direct_chips() -> dict[str, str]:
    """The titles of the chips that have a register table, by name."""
    names = (name for name in chip_names() if (eventdb() / f"registers/{name}.toml").exists())
    return {name: read_table(f"registers/{name}")["title"] for name in names}


def pci_functions(root: Path, registers: RegisterMap) -> list[PciFunction]:
    table = registers.table
    ids = {table["ubox_id"], table["capid_id"]}
    for entry in table["boxes"].values():
        ids.update(entry.get("device_ids", ()), entry.get("matcher_ids", ()))
    return find_functions(root, table["pci_vendor"], ids)


def find_boxes(root: Path, registers: RegisterMap, topology: Topology, pmus: Mapping[str, Pmu]) -> tuple[Box, ...]:
    table, functions = registers.table, pci_functions(root, registers)
    uboxes = [function for function in functions if function.device_id == table["ubox_id"]]
    boxes: list[Box] = []
    for kind, entry in table["boxes"].items():
        if "device_ids" in entry:
            boxes += _pci_boxes(registers, kind, functions, uboxes, topology)
            continue
        for package in topology.packages:
            count = _msr_box_count(registers, kind, functions, topology.cores(package), pmus)
            boxes += (registers.box(kind, instance, package, MSR) for instance in range(count))
    if x86_adapt.is_needed(root):
        boxes = _as_x86_adapt_has_them(registers, boxes, topology)
    return tuple(
        sorted(boxes, key=lambda box: (box.package or 0, list(table["boxes"]).index(box.type.name), box.instance))
    )


def _as_x86_adapt_has_them(registers: RegisterMap, boxes: list[Box], topology: Topology) -> list[Box]:
    """It reaches a PCI box by its package and slot. So where all buses have the same boxes, any can stand for any."""
    buses: dict[str, set[str]] = {}
    for bus, _, slot in (box.space.rpartition(":") for box in boxes if box.package is None):
        buses.setdefault(bus, set()).add(slot)
    alike = len(buses) == len(topology.packages) and len(set(map(frozenset, buses.values()))) == 1
    packages = dict(zip(sorted(buses), topology.packages, strict=True)) if alike else {}
    counters = registers.table["x86_adapt"]["counters"]
    return [
        replace(
            box,
            package=packages.get(box.space.rpartition(":")[0], box.package),
            counters=box.counters[: counters.get(box.type.name)],
        )
        for box in boxes
    ]


def _pci_boxes(
    registers: RegisterMap, kind: str, functions: list[PciFunction], uboxes: list[PciFunction], topology: Topology
) -> Iterator[Box]:
    entry = registers.table["boxes"][kind]
    matcher_ids = dict(enumerate(entry.get("matcher_ids", ())))
    for function in functions:
        if function.device_id in entry["device_ids"]:
            instance = entry["device_ids"].index(function.device_id)
            matchers = (f for f in functions if f.device_id == matcher_ids.get(instance) and f.bus == function.bus)
            matcher = next((found.path.name for found in matchers), None)
            package = package_of(function, uboxes, topology, registers.table["node_id"], registers.table["node_map"])
            yield registers.box(kind, instance, package, function.path.name, matcher)


def _msr_box_count(
    registers: RegisterMap, kind: str, functions: list[PciFunction], cores: int, pmus: Mapping[str, Pmu]
) -> int:
    entry, box_type = registers.table["boxes"][kind], registers.chip.boxes[kind]
    in_kernel = sum(pmu.family == box_type.kernel_pmu for pmu in pmus.values())
    if entry.get("one_per_core"):  # the box of an offline core still holds its part of the cache
        return min(max(cores, in_kernel), box_type.instances)
    if "count_without_capid4" in entry:
        field = registers.table["capid4"]
        capid4 = next((f.read(field["offset"]) for f in functions if f.device_id == registers.table["capid_id"]), None)
        if capid4 is None:
            return in_kernel
        return box_type.instances if capid4 & field["mask"] else int(entry["count_without_capid4"])
    return box_type.instances


def simulated_boxes(registers: RegisterMap) -> tuple[Box, ...]:
    """Two sockets."""
    boxes = []
    for package in (Package(0), Package(1)):
        for kind, entry in registers.table["boxes"].items():
            for instance in registers.table["simulated"].get(kind, range(registers.chip.boxes[kind].instances)):
                space = f"package{package}/{kind}{instance}" if "device_ids" in entry else MSR
                boxes.append(registers.box(kind, instance, package, space, f"{space}-matcher"))
    return tuple(boxes)
