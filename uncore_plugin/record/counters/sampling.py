"""What all that sample through perf share: the event to sample on, its rate, and a ring."""

from __future__ import annotations

import errno
from collections.abc import Callable

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.events.spellings.core import HARDWARE, SOFTWARE
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.sysfs import read_optional

HERTZ = 997  # a prime, so that samples do not keep step with a timer
CYCLES = Event("cycles", Scope.CORE, "cpu", perf_type=HARDWARE)
CPU_CLOCK = Event("cpu-clock", Scope.CPU, "software", perf_type=SOFTWARE)
NO_SUCH_COUNTER = (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP, errno.EINVAL)
SMALLEST_RING = 2**17


def choose_clock(try_event: Callable[[Event], None]) -> None:
    """The cycle counter where there is one, else the kernel's timer."""
    try:
        try_event(CYCLES)
    except UncoreError as error:
        if getattr(error.__cause__, "errno", None) not in NO_SUCH_COUNTER:
            raise
        try_event(CPU_CLOCK)


def highest_rate(machine: Machine) -> int:
    return int(read_optional(machine.root / "proc/sys/kernel/perf_event_max_sample_rate") or HERTZ)


def no_ring(error: OSError, purpose: str) -> UncoreError:
    return UncoreError(
        f"cannot get a buffer for {purpose}: {reason(error)}.\n"
        "Raise `ulimit -l`, or ask for a larger kernel.perf_event_mlock_kb."
    )
