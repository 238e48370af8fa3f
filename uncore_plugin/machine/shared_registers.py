"""Finds PMUs that Linux has all pointed at one box's registers, as 6.12 does with Sapphire Rapids' UPI links.

sysfs does not show that, and the kernel's version says little where fixes are ported back. So this is tried out:
a counter of the second PMU is started and stopped, and those of the first must run on.
"""

from __future__ import annotations

import os
import struct
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

from uncore_plugin._native.system import perf_event_open
from uncore_plugin.machine.chips import BoxType
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.pmus import Pmu

_ATTRIBUTES = struct.Struct("=IIQQQQQ16x")  # the first version of perf_event_attr
_WHOLE_GROUP, _PINNED = 8, 4
_SECONDS = 0.002
_ATTEMPTS = 5


def without_duplicates(machine: Machine, box: BoxType) -> tuple[Machine, str | None]:
    """If the box's PMUs share their registers: the machine with the first of them alone, and what to tell the user."""
    pmus = machine.family(box.kernel_pmu)
    if box.shared_registers_probe is None or len(pmus) < 2 or machine.replayed:
        return machine, None
    first, *others = pmus
    for _ in range(_ATTEMPTS):  # another process may be trying the same
        with suppress(OSError):  # where counters cannot be opened, the recording says why
            if not _stops_with(first, others[0], box.shared_registers_probe, box.counters):
                break
            note = (
                f"this kernel programs {box.name} 0 for each of its {len(pmus)} {box.kernel_pmu} PMUs, so only "
                f"{box.name} 0 is counted, and the traffic of the others is missing. Linux 6.12 has this fault, "
                "and 6.1 does not."
            )
            return replace(machine, pmus={name: pmu for name, pmu in machine.pmus.items() if pmu not in others}), note
    return machine, None


def _stops_with(first: Pmu, second: Pmu, clock: int, counters: int) -> bool:
    """The group is pinned and fills the box, so whichever counter is overwritten is not somebody else's."""
    with ExitStack() as cleanup:
        leader = _open(first, clock, -1, _PINNED, cleanup)
        for _ in range(counters - 1):
            _open(first, clock, leader, 0, cleanup)
        with ExitStack() as briefly:
            _open(second, clock, -1, 0, briefly)
        before = _read(leader, counters)
        time.sleep(_SECONDS)
        running = [now > then for then, now in zip(before, _read(leader, counters), strict=True)]
    return any(running) and not all(running)


def _open(pmu: Pmu, config: int, leader: int, flags: int, cleanup: ExitStack) -> int:
    attributes = _ATTRIBUTES.pack(pmu.type, _ATTRIBUTES.size, config, 0, 0, _WHOLE_GROUP, flags)
    descriptor = perf_event_open(attributes, -1, (pmu.cpumask or (0,))[0], leader)
    cleanup.callback(os.close, descriptor)
    return descriptor


def _read(leader: int, counters: int) -> tuple[int, ...]:
    size = 8 * (1 + counters)
    if len(data := os.read(leader, size)) != size:
        time.sleep(_SECONDS)
        raise BlockingIOError("another pinned group holds the counters")
    return struct.unpack(f"={1 + counters}Q", data)[1:]
