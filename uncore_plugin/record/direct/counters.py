"""The direct back end: takes the plan's boxes, programs them, and gives them back."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.sources import RegisterSource
from uncore_plugin.machine.boxes import MSR, Box, register_map
from uncore_plugin.machine.topology import Package
from uncore_plugin.plan.model import Lane, Plan
from uncore_plugin.record.caller import sudo_caller
from uncore_plugin.record.direct import programming
from uncore_plugin.record.direct.bus import Bus, open_bus
from uncore_plugin.record.direct.programming import Write
from uncore_plugin.record.direct.restoring import RegisterLock, restore
from uncore_plugin.record.direct.simulator import Simulator

_LIKWID_LOCK = "var/run/likwid.lock"


def _refuse_if_lent_out(root: Path) -> None:
    """Sites pass the counters between their monitoring and a job by the owner of LIKWID's lock file."""
    try:
        owner = (root / _LIKWID_LOCK).stat().st_uid
    except OSError:
        return
    caller = sudo_caller()
    if owner not in (os.getuid(), caller.user if caller else None):
        raise UncoreError(
            f"the counters are reserved for user {owner}, who owns /{_LIKWID_LOCK}: probably the site's monitoring.\n"
            "Ask for the counters in your job (often --constraint=hwperf), use the perf back end, or take them anyway "
            "with --force-counters."
        )


class DirectCounters:
    def __init__(self, plan: Plan, cleanup: ExitStack) -> None:
        """Leaves the boxes programmed and frozen. `cleanup` restores them."""
        chip = register_map(plan.machine.chip) if plan.machine.chip else None
        assert chip is not None, "a plan has boxes only on a chip with a register table"
        self._plan, self._chip = plan, chip
        self._lanes = {lane.package: lane for lane in plan.lanes if lane.boxes and lane.package is not None}
        if not (plan.machine.simulated or plan.request.force_counters):
            _refuse_if_lent_out(plan.machine.root)
        register_lock = None if plan.machine.simulated else RegisterLock(plan.machine, cleanup)
        self._buses = {package: self._open(package, lane, cleanup) for package, lane in self._lanes.items()}
        if not plan.request.force_counters:
            self._refuse_boxes_in_use()
        unfreeze = Write(MSR, chip.global_control, chip.unfreeze)
        undo = {
            package: [*(write for box in lane.boxes for write in programming.undo_writes(bus, box)), unfreeze]
            for (package, lane), bus in zip(self._lanes.items(), self._buses.values(), strict=True)
        }
        if register_lock:
            register_lock.save(undo)
        try:
            self._buses[next(iter(undo))].write(*unfreeze)
        except UncoreError:  # nothing can be written, so nothing has to be put back
            if register_lock:
                register_lock.release()
            raise
        cleanup.callback(self._restore, undo, register_lock)
        for package, lane in self._lanes.items():
            for box in lane.boxes:
                programming.program(self._buses[package], box)
            self._buses[package].write(*unfreeze)  # a tool that was killed may have left it frozen

    def _affected(self, package: Package, lane: Lane) -> list[Box]:
        """A freeze stops all of the package's boxes, whoever uses them."""
        if self._plan.request.freeze:
            return [box for box in self._plan.machine.boxes if box.package == package]
        return [planned.box for planned in lane.boxes]

    def _open(self, package: Package, lane: Lane, cleanup: ExitStack) -> Bus:
        machine = self._plan.machine
        if machine.simulated:
            simulator = Simulator(self._chip, [box for box in machine.boxes if box.package == package])
            return Bus(simulator, simulator.spaces, package, machine.root)
        spaces = {planned.box.space for planned in lane.boxes}
        spaces.update(entry.space for planned in lane.boxes for entry in programming.filter_values(planned))
        others = (box.space for box in self._affected(package, lane))
        return open_bus(machine, package, lane.cpus, spaces, cleanup, others)

    def _refuse_boxes_in_use(self) -> None:
        busy = []
        for package, lane in self._lanes.items():
            bus, names = self._buses[package], []
            for box in self._affected(package, lane):
                with suppress(UncoreError):  # a box of ours that cannot be read is refused later
                    if box.space in bus.spaces and programming.is_in_use(bus, box):
                        names.append(box.name)
            if names:
                busy.append(f"{', '.join(names)} on package {package}")
        if busy:
            harm = "Freezing would stop its counters. " if self._plan.request.freeze else ""
            raise UncoreError(
                f"perf or another tool is using {' and '.join(busy)}.\n"
                f"{harm}Use the perf back end, which shares counters, or take them anyway with --force-counters."
            )

    def _restore(self, undo: dict[Package, list[Write]], register_lock: RegisterLock | None) -> None:
        restore([(self._buses[package], writes) for package, writes in undo.items()])
        if register_lock:
            register_lock.release()

    def source(self, lane: Lane) -> RegisterSource:
        assert lane.package is not None
        bus, counters = self._buses[lane.package], []
        for planned in lane.boxes:
            space = planned.box.space
            for counter in planned.counters:
                control, address, bits = counter.registers
                counters.append(
                    (bus.spaces[space], address, bits, control, bus.read(space, control) | planned.box.bits.enable)
                )
        freezing = (self._chip.global_control, self._chip.freeze, self._chip.unfreeze)
        return RegisterSource(bus.registers, counters, freezing if self._plan.request.freeze else None)

    def set_counting(self, counting: bool) -> None:
        for package, lane in self._lanes.items():
            for planned in lane.boxes:
                programming.set_counting(self._buses[package], planned, counting)
