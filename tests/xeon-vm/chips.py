"""Where each Xeon generation keeps its boxes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from model import Box, Counter, Package
from pci import BoxFunction, Function, MemoryControllers

Slots = dict[tuple[int, int], Function]  # by PCI device and function number
CORES = 2
NODE_MAP = 0o76543201  # package 0 has node id 1, and package 1 node id 0

# box name: (PCI device, function, low byte of the device id)
HASWELL_PCI = {
    "ha0": (0x12, 1, 0x30), "ha1": (0x12, 5, 0x38),
    "imc0": (0x14, 0, 0xB0), "imc1": (0x14, 1, 0xB1), "imc4": (0x17, 0, 0xD0), "imc5": (0x17, 1, 0xD1),
    "irp": (0x05, 6, 0x39), "qpi0": (0x08, 2, 0x32), "qpi1": (0x09, 2, 0x33),
    "r2pcie": (0x10, 1, 0x34), "r3qpi0": (0x0B, 1, 0x36), "r3qpi1": (0x0B, 2, 0x37),
}  # fmt: skip
SKYLAKE_PCI = {
    "imc0": (10, 2, 0x42), "imc1": (10, 6, 0x46), "imc2": (11, 2, 0x4A),
    "imc3": (12, 2, 0x42), "imc4": (12, 6, 0x46), "imc5": (13, 2, 0x4A),
}  # fmt: skip


def msr_box(name: str, base: int, first_counter: int, filters: tuple[int, ...] = (), width: int = 48) -> Box:
    counters = [Counter(base + 1 + i, base + first_counter + i, width) for i in range(4)]
    return Box(name, base, counters, {base + offset: 0 for offset in filters})


def ubox_and_pcu(width: int = 48) -> list[Box]:
    counters = [Counter(0x705, 0x709, width), Counter(0x706, 0x70A, width), Counter(0x703, 0x704, fixed=True)]
    return [Box("ubox", None, counters, {0x707: 0}), msr_box("pcu", 0x710, 7, filters=(5,))]


def pci_boxes(
    package: Package, table: dict[str, tuple[int, int, int]], ids: int, hidden: list[str], narrow: int
) -> Slots:
    slots: Slots = {}
    for name, (device, function, low) in table.items():
        count, width = (3, narrow) if name.startswith("r3qpi") else (4, 48)
        counters = [Counter(0xD8 + 4 * i, 0xA0 + 8 * i, width) for i in range(count)]
        if name.startswith("imc"):
            counters.append(Counter(0xF0, 0xD0, fixed=True))
        if name not in hidden:
            slots[device, function] = BoxFunction(ids | low, package, Box(name, 0xF4, counters))
    return slots


def haswell(package: Package, hidden: list[str], ids: int = 0x2F00, narrow: int = 44) -> Slots:
    """`narrow` is the width of the Ubox, SBox and R3QPI counters."""
    package.msr_boxes += ubox_and_pcu(narrow)
    package.msr_boxes += [msr_box(f"sbox{i}", 0x720 + 0xA * i, 6, width=narrow) for i in range(4)]
    package.msr_boxes += [msr_box(f"cbo{i}", 0xE00 + 0x10 * i, 8, filters=(5, 6)) for i in range(CORES)]
    return {
        (0x10, 5): Function(0x8086, ids | 0x1E, {0x40: 1 - package.index, 0x54: NODE_MAP}),
        (0x1E, 3): Function(0x8086, ids | 0xC0, {0x94: 3 << 6}),  # CAPID4: four SBoxes
        **pci_boxes(package, HASWELL_PCI, ids, hidden, narrow),
    }


def skylake(package: Package, hidden: list[str]) -> Slots:
    package.msr_boxes += ubox_and_pcu()
    package.msr_boxes += [msr_box(f"cha{i}", 0xE00 + 0x10 * i, 8, filters=(5, 6)) for i in range(CORES)]
    return {
        (0x08, 0): Function(0x8086, 0x2014, {0xC0: 1 - package.index, 0xD4: NODE_MAP}),
        (0x1E, 3): Function(0x8086, 0x2083, {0x9C: (1 << CORES) - 1}),  # CAPID6: one bit per CHA
        **pci_boxes(package, SKYLAKE_PCI, 0x2000, hidden, 48),
    }


def icelake(package: Package, hidden: list[str]) -> Slots:
    """Linux lists twelve channels; as on the real part, every third is absent and reads zero."""
    package.msr_boxes += ubox_and_pcu()
    package.msr_boxes += [msr_box(f"cha{i}", 0xE00 + 0xE * i, 8, filters=(5,)) for i in range(CORES)]
    channels = {
        n: Box(f"imc{n}", 0, [*(Counter(0x40 + 4 * i, 8 + 8 * i) for i in range(4)), Counter(0x54, 0x38, fixed=True)])
        for n in range(12)
        if n % 3 != 2 and f"imc{n}" not in hidden
    }
    return {
        (0x01, 0): Function(0x8086, 0x3450, {0xC0: 1 - package.index, 0xD4: NODE_MAP}),
        (0x01, 1): MemoryControllers(package, channels),
        (0x1E, 3): Function(0x8086, 0x345B, {0x9C: (1 << CORES) - 1}),
    }


# name: (QEMU CPU, what fills a package with boxes and returns its PCI functions)
CHIPS: dict[str, tuple[str, Callable[[Package, list[str]], Slots]]] = {
    "haswell-ep": ("Haswell,model=63", haswell),
    "broadwell-ep": ("Broadwell,model=79", partial(haswell, ids=0x6F00, narrow=48)),
    "skylake-sp": ("Skylake-Server", skylake),
    "icelake-sp": ("Icelake-Server,model=106,la57=off", icelake),
}
