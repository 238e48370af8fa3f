"""`doctor --self-test`: move a known number of bytes, and compare the memory counters with it."""

from __future__ import annotations

import re
import time
from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uncore_plugin._errors import UncoreError
from uncore_plugin._units import quantity
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording
from uncore_plugin.trace.format.chunks import ABSENT

LOWEST, HIGHEST = 0.85, 1.25
"""The counted share that passes. The cache keeps a little of the buffer; prefetching and page walks add a little."""

_SECONDS = 1.0
_SMALLEST_BUFFER = 256 << 20
_TIMES_THE_CACHE = 10


@dataclass(frozen=True)
class Comparison:
    series: str
    moved: int
    counted: float
    background: float
    """What the machine would have moved anyway in that time, going by an idle stretch."""

    @property
    def ratio(self) -> float:
        return (self.counted - self.background) / self.moved

    @property
    def quiet(self) -> bool:
        """Amid more traffic than this, a change in it could make wrong counters look right."""
        return self.background < self.moved / 2

    @property
    def passed(self) -> bool:
        return self.quiet and LOWEST <= self.ratio <= HIGHEST

    def __str__(self) -> str:
        counted, background = quantity(self.counted, "B"), quantity(self.background, "B")
        return (
            f"{self.series}: moved {quantity(self.moved, 'B')}, counted {counted} less {background} of background: "
            f"{f'{self.ratio:.1%}' if self.quiet else 'too much background to tell'}"
        )


def run_self_test(machine: Machine, backend: str) -> None:
    plan = make_plan(Request(metrics=("memory",), backend=backend, interval_ns=10**8), machine)
    counters = CounterProducer(plan)
    recording = Recording(plan, [counters])
    size = buffer_size(machine.root)
    recording.start()
    try:
        comparisons = compare(lambda: _totals(counters), size)
    finally:
        recording.stop()
    for comparison in comparisons:
        print(f"{'ok' if comparison.passed else 'problem':<8}{'self-test':<13}{comparison}", flush=True)
    if not all(comparison.passed for comparison in comparisons):
        raise UncoreError(
            f"the self-test failed: the counters should show {LOWEST:.0%} to {HIGHEST:.0%} of the bytes moved.\n"
            "Repeat it on an idle machine. If it still counts too little, look for hidden memory channels in "
            "`uncore-trace list boxes`."
        )


def buffer_size(root: Path) -> int:
    """Large enough that nearly every line has left the cache when it is touched again."""
    sizes = (read_optional(path) or "" for path in root.glob("sys/devices/system/cpu/cpu*/cache/index[23]/size"))
    cache = max((int(size[:-1]) << 10 for size in sizes if re.fullmatch(r"\d+K", size)), default=0)
    size = max(_SMALLEST_BUFFER, _TIMES_THE_CACHE * cache)
    available = re.search(r"MemAvailable: *(\d+)", read_optional(root / "proc/meminfo") or "")
    if available and size > int(available[1]) << 10 >> 1:
        raise UncoreError(f"cannot run the self-test: it needs {quantity(2 * size, 'B')} of free memory.")
    return size


def compare(totals: Callable[[], dict[str, float]], size: int) -> list[Comparison]:
    """`totals` gives the bytes of each series of the `memory` metric so far, over all packages."""
    buffer = np.ones(size // 8, np.uint64)
    idle, idle_seconds, _ = _measure(totals, lambda: time.sleep(_SECONDS / 4))
    work: dict[str, Callable[[], object]] = {
        "memory_read_bytes": buffer.sum,
        "memory_bytes": buffer.sum,
        "memory_write_bytes": lambda: buffer.fill(2),  # may read each line too, so only its writes are compared
    }
    comparisons = []
    for name in (name for name in work if name in idle):
        counted, seconds, passes = _measure(totals, work[name])
        comparisons.append(Comparison(name, passes * size, counted[name], idle[name] * seconds / idle_seconds))
    return comparisons


def _measure(totals: Callable[[], dict[str, float]], step: Callable[[], object]) -> tuple[dict[str, float], float, int]:
    before, start, passes = totals(), time.monotonic(), 0
    while not passes or time.monotonic() - start < _SECONDS:
        step()
        passes += 1
    after = totals()
    return {name: after[name] - before[name] for name in after}, time.monotonic() - start, passes


def _totals(counters: CounterProducer) -> dict[str, float]:
    members = counters.members
    raw = array("Q", [0]) * len(members)
    counters.read_into(raw)
    totals: dict[str, float] = defaultdict(float)
    for member, count in zip(members, raw, strict=True):
        if count == ABSENT:
            raise UncoreError(f"the self-test failed: {member.otf2_name} cannot be read.")
        totals[member.name] += float(count * member.scale)
    return totals
