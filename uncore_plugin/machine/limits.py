"""What a recording notes of its packages' limits, beside their memory series."""

from __future__ import annotations

from typing import Any

from uncore_plugin._errors import UncoreError
from uncore_plugin.machine.calibration import read_calibration
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.nominal import nominal_bandwidths

MEMORY_SERIES = ("memory_read_bytes", "memory_write_bytes", "memory_bytes")
THREAD_READS, THREAD_WRITES = "thread_memory_read_bytes", "thread_memory_write_bytes"
THREAD_REMOTE_READS = "thread_remote_read_bytes"
THREAD_SERIES = (THREAD_READS, THREAD_WRITES, THREAD_REMOTE_READS)
"""The cores' own counts of their memory traffic."""


def noted_limit(machine: Machine, package: int) -> dict[str, Any]:
    """A member's `limit`, as docs/trace-format.md has it. Empty if nothing is known."""
    if machine.simulated:
        return {}
    noted: dict[str, Any] = {}
    try:
        if attained := read_calibration(machine).get(package):
            return {"source": "measured", "bandwidth": attained.bandwidth, "flops": attained.flops}
    except UncoreError as error:
        noted["warning"] = str(error)
    if bandwidth := nominal_bandwidths(machine.root, machine.topology).get(package):
        noted |= {"source": "nominal", "bandwidth": bandwidth}
    return noted
