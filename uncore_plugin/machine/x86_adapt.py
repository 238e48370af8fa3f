"""x86_adapt's devices, which offer named parts of registers, its knobs, to whoever may open them."""

from __future__ import annotations

import os
import struct
from pathlib import Path
from typing import NamedTuple

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.machine.access import msr_obstacles, pci_obstacles

NODES = "dev/x86_adapt/node"
RESET_KNOB = 0
"""A write to it sets every knob of the node back to how it was when the driver was loaded."""

_MOST_BYTES = 4 << 20


class Definition(NamedTuple):
    number: int
    """Where in a node's device it is read and written, 8 bytes at a time."""
    bits: int


def node_devices(root: Path) -> dict[int, Path]:
    """By NUMA node, those that this process may use."""
    devices = (path for path in (root / NODES).glob("[0-9]*") if path.name.isdecimal())
    return dict(sorted((int(path.name), path) for path in devices if os.access(path, os.R_OK | os.W_OK)))


def is_needed(root: Path, pci: bool = True) -> bool:
    """Whether it is there for this process, and the other ways do not reach the MSRs or, with `pci`, the PCI boxes."""
    return bool(node_devices(root) and (msr_obstacles(root) or (pci and pci_obstacles(root))))


def obstacles(root: Path) -> list[str]:
    """Empty also where the driver is not loaded."""
    if not (root / NODES).exists() or node_devices(root):
        return []
    return [f"x86_adapt is loaded, and would do instead. Ask for the right to read and write /{NODES}/N."]


def read_definitions(root: Path) -> dict[str, Definition]:
    """The nodes' knobs by name, without the reset knob. The driver answers only the first read of an open file."""
    path = root / NODES / "definitions"
    try:
        with open(path, "rb", buffering=0) as file:
            data = os.read(file.fileno(), _MOST_BYTES)
    except OSError as error:
        raise UncoreError(f"cannot read x86_adapt's knobs from {path}: {reason(error)}.") from error
    knobs, position = {}, 4
    try:
        (total,) = struct.unpack_from("=I", data)
        while position < total:
            number, bits, length = struct.unpack_from("=IBI", data, position)
            name, description = struct.unpack_from(f"={length}sI", data, position + 9)
            position += 13 + length + description
            if number != RESET_KNOB:
                knobs[name.decode(errors="replace")] = Definition(number, bits)
    except struct.error:
        raise UncoreError(f"cannot read x86_adapt's knobs from {path}: the list is cut short.") from None
    return knobs
