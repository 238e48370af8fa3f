"""The way to one package's registers: MSR devices and PCI `config` files, x86_adapt, or the simulator."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.registers import Devices, Knobs, Registers
from uncore_plugin.machine import x86_adapt
from uncore_plugin.machine.access import has_msr_safe, msr_obstacles, pci_obstacles
from uncore_plugin.machine.boxes import MSR
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.machine.topology import Cpu, Package
from uncore_plugin.record.direct.knobs import open_knobs

MSR_DEVICES = 4
"""How many CPUs' devices are opened in each package, so that some CPUs can go offline."""


class Bus:
    """Registers by the name of their space, with errors that say what to do."""

    def __init__(self, registers: Registers, spaces: Sequence[str], package: Package, root: Path) -> None:
        self.registers, self.package, self._root = registers, package, root
        self.spaces = {name: index for index, name in enumerate(spaces)}

    def read(self, space: str, address: int) -> int:
        try:
            return self.registers.read(self._index(space), address)
        except OSError as error:
            raise self._failure("read", space, address, error) from error

    def write(self, space: str, address: int, value: int) -> None:
        try:
            self.registers.write(self._index(space), address, value)
        except OSError as error:
            raise self._failure("write", space, address, error) from error

    def _index(self, space: str) -> int:
        if space not in self.spaces:
            raise OSError(errno.ENODEV, os.strerror(errno.ENODEV))
        return self.spaces[space]

    def _failure(self, verb: str, space: str, address: int, error: OSError) -> UncoreError:
        what = f"MSR {address:#x}" if space == MSR else f"offset {address:#x} of PCI function {space}"
        advice = msr_obstacles(self._root) if space == MSR else pci_obstacles(self._root)
        if isinstance(self.registers, Knobs):
            lacking = error.errno in (errno.ENODEV, errno.EPERM)
            advice = ["x86_adapt has no knob for it, or a read-only one. Use the perf back end."] if lacking else []
        elif space == MSR and error.errno == errno.EACCES and has_msr_safe(self._root):
            advice = ["msr-safe's allowlist lacks it. `uncore-trace allowlist` prints the entries to ask for."]
        return UncoreError("\n".join([f"cannot {verb} {what} on package {self.package}: {reason(error)}.", *advice]))


def _open(path: Path, cleanup: ExitStack) -> int:
    descriptor = os.open(path, os.O_RDWR)
    cleanup.callback(os.close, descriptor)
    return descriptor


def _open_msr_devices(root: Path, cpus: Sequence[Cpu], cleanup: ExitStack) -> tuple[list[tuple[int, int]], int]:
    """CPUs with their descriptors, and msr-safe's batch device or -1."""
    safe = has_msr_safe(root)
    if not safe and (obstacles := msr_obstacles(root)):
        raise UncoreError("\n".join(["cannot program the uncore directly.", *obstacles, *x86_adapt.obstacles(root)]))
    failures = []
    # Root may use either. The plain device needs no allowlist, unless its writes are switched off.
    writes_off = read_optional(root / "sys/module/msr/parameters/allow_writes") == "off"
    for name in ("msr_safe",) if writes_off else ("msr", "msr_safe") if safe else ("msr",):
        devices: list[tuple[int, int]] = []
        for cpu in cpus[:MSR_DEVICES]:
            try:
                devices.append((cpu, _open(root / f"dev/cpu/{cpu}/{name}", cleanup)))
            except OSError as error:
                failures.append(error)
        if devices:
            version = read_optional(root / "dev/cpu/msr_safe_version") or ""
            if name == "msr_safe" and version.startswith("1."):  # later versions may lay a batch out differently
                with suppress(OSError):
                    return devices, _open(root / "dev/cpu/msr_batch", cleanup)
            return devices, -1
    raise UncoreError(f"cannot open {failures[-1].filename}: {reason(failures[-1])}.")


def open_bus(
    machine: Machine,
    package: Package,
    cpus: Sequence[Cpu],
    spaces: Iterable[str],
    cleanup: ExitStack,
    optional_spaces: Iterable[str] = (),
) -> Bus:
    root, needed, functions = machine.root, sorted(set(spaces) - {MSR}), {}
    if x86_adapt.is_needed(root, pci=bool(needed)):
        return Bus(*open_knobs(machine, package, bool(needed), cleanup), package, root)
    msr_devices, batch = _open_msr_devices(root, cpus, cleanup)
    for space in [*needed, *sorted(set(optional_spaces) - {MSR, *needed})]:
        try:
            functions[space] = _open(root / "sys/bus/pci/devices" / space / "config", cleanup)
        except OSError as error:
            if space in needed:
                lines = [f"cannot open {error.filename}: {reason(error)}.", *pci_obstacles(root)]
                lines += x86_adapt.obstacles(root)
                raise UncoreError("\n".join(lines)) from error
    return Bus(Devices(msr_devices, list(functions.values()), batch), [MSR, *functions], package, root)
