"""A package's registers through x86_adapt: which knob each is, and which node's device holds it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.registers import Knobs
from uncore_plugin.machine import x86_adapt
from uncore_plugin.machine.boxes import MSR, Box, RegisterMap, register_map
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.sysfs import parse_ranges, read_optional
from uncore_plugin.machine.topology import Package

_ALL = 2**64 - 1
_GLOBAL_CONTROL = "GLOBAL_PMON_BOX_CTL"


def open_knobs(machine: Machine, package: Package, pci: bool, cleanup: ExitStack) -> tuple[Knobs, list[str]]:
    """The registers, and the names of their spaces. Without `pci` these are the MSRs alone."""
    chip = register_map(machine.chip) if machine.chip else None
    assert chip is not None, "only a chip with a register table has boxes"
    definitions = x86_adapt.read_definitions(machine.root)
    if _GLOBAL_CONTROL not in definitions:
        raise UncoreError(
            "x86_adapt was built without the uncore's knobs. "
            "Ask for a build in which write_uncore_pmc_definitions.py was run first."
        )
    try:
        devices = {node: os.open(path, os.O_RDWR) for node, path in x86_adapt.node_devices(machine.root).items()}
    except OSError as error:
        raise UncoreError(f"cannot open {error.filename}: {reason(error)}.") from error
    for descriptor in devices.values():
        cleanup.callback(os.close, descriptor)
    boxes = [box for box in machine.boxes if box.package == package and (pci or box.space == MSR)]
    spaces = list(dict.fromkeys([MSR, *(box.space for box in boxes)]))
    knobs = [(0, chip.global_control, definitions[_GLOBAL_CONTROL].number, _ALL, 0)]
    knobs += (
        (spaces.index(box.space), address, definitions[name].number, mask, definitions[name].bits)
        for box in boxes
        for address, name, mask in _knobs_of(chip, box)
        if name in definitions
    )
    own = devices[_node_of(machine, package, devices)]
    if not pci:
        return Knobs(own, own, knobs), spaces
    for descriptor in dict.fromkeys([own, *devices.values()]):
        registers = Knobs(own, descriptor, knobs)
        try:
            if _freeze_together(registers, chip, boxes, spaces):
                return registers, spaces
        except OSError as error:
            raise UncoreError(f"cannot use x86_adapt on package {package}: {reason(error)}.") from error
    raise UncoreError(
        f"none of x86_adapt's nodes has the PCI boxes of package {package}. Its driver finds them on Haswell-EP and "
        "Xeon D only. The Ubox, PCU, CBo and SBox work; for the others use the perf back end."
    )


def _knobs_of(chip: RegisterMap, box: Box) -> Iterator[tuple[int, str, int]]:
    """Each register's address, the name of its knob, and the knob's bits where a write could set others."""
    table = chip.table["x86_adapt"]
    if box.space == MSR:
        prefix = table["msr_boxes"][box.type.name].format(box.instance)
    else:
        prefix = table["pci_boxes"].get(box.space.rpartition(":")[2], "")
    registers = [(box.control, "BOX_CTL", table["box_control_mask"]), (box.status, "STATUS", _ALL)]
    for number, counter in enumerate(box.counters):
        registers += [(counter.control, f"CTL{number}", _ALL), (counter.address, f"CTR{number}", _ALL)]
    if box.fixed:
        mask = table["fixed_control_masks"][box.type.name]
        registers += [(box.fixed.control, "FIXED_CTL", mask), (box.fixed.address, "FIXED_CTR", _ALL)]
    for name, entry in box.filters.items() if box.space == MSR else ():
        registers.append((entry.address, name.upper() if len(box.filters) > 1 else "FILTER", _ALL))
    return ((address, f"{prefix}_PMON_{name}", mask) for address, name, mask in registers if address is not None)


def _node_of(machine: Machine, package: Package, devices: Mapping[int, int]) -> int:
    """The driver reads a node's MSRs on one of its CPUs."""
    for node in devices:
        cpus = read_optional(machine.root / f"sys/devices/system/node/node{node}/cpulist") or ""
        if set(parse_ranges(cpus)) & set(machine.topology.cpus(package)):
            return node
    raise UncoreError(f"x86_adapt has no device that you may use for a NUMA node of package {package}.")


def _freeze_together(registers: Knobs, chip: RegisterMap, boxes: Sequence[Box], spaces: Sequence[str]) -> bool:
    """Whether the PCI boxes are those of the package whose MSRs these are: a memory clock stops when it is frozen.

    The driver gives node N the PCI boxes whose Ubox has the id N. That is another package's where a package has
    several nodes, and only root can read the ids. A device that it did not find reads zero.
    """
    box = next((box for box in boxes if box.space != MSR and box.fixed), None)
    if box is None or box.fixed is None or box.control is None:
        return False
    space, clock = spaces.index(box.space), box.fixed
    with ExitStack() as undo:
        for address, value in ((clock.control, box.bits.enable), (box.control, 0)):
            if (before := registers.read(space, address)) != value:
                undo.callback(registers.write, space, address, before)
                registers.write(space, address, value)
        undo.callback(registers.write, 0, chip.global_control, chip.unfreeze)
        moved = []
        for command in (chip.unfreeze, chip.freeze):
            registers.write(0, chip.global_control, command)
            moved.append(registers.read(space, clock.address) != registers.read(space, clock.address))
    return moved == [True, False]
