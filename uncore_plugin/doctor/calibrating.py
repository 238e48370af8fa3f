"""Measures what each package can attain, with a pinned thread on each core."""

from __future__ import annotations

import mmap
import os
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from statistics import median

import numpy as np

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.timed_loops import LOOPS, rate_of
from uncore_plugin._units import quantity
from uncore_plugin.machine.calibration import Attained
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.machine.topology import Cpu

_ROUNDS = 7
_WARM_UP_NS, _ROUND_NS = 50_000_000, 300_000_000
_TIMES_THE_CACHES, _FEWEST_TIMES = 12, 4
_SMALLEST_BUFFER = 1 << 30
_HUGE_PAGE = 2 << 20


@dataclass(frozen=True)
class Calibration:
    packages: dict[int, Attained]
    cores: dict[int, int]
    """How many of each package's could be used."""
    cpu_share: float
    """Of the time, that in which the threads had their cores."""


class _Worker:
    """One thread, and memory that it has touched first."""

    def __init__(self, cpu: Cpu, size: int, cleanup: ExitStack) -> None:
        self._cpu = cpu
        self._memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        self.thread = cleanup.enter_context(ThreadPoolExecutor(1))

    def prepare(self) -> None:
        os.sched_setaffinity(0, [self._cpu])
        with suppress(OSError):
            self._memory.madvise(mmap.MADV_HUGEPAGE)
        np.frombuffer(self._memory).fill(1.0)

    def run(self, loop: str, start_ns: int) -> tuple[float, float]:
        """Its rate, and its share of the core."""
        began, used = time.monotonic(), time.thread_time()
        rate = rate_of(loop, memoryview(self._memory).cast("d"), start_ns, start_ns + _ROUND_NS)
        return rate, (time.thread_time() - used) / (time.monotonic() - began)


def _usable_cpus(machine: Machine) -> list[Cpu]:
    """One for each core that the cpuset allows, whatever a launcher has bound this process to."""
    places, before = machine.topology.places, os.sched_getaffinity(0)
    os.sched_setaffinity(0, places)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, before)
    return sorted({places[cpu]: cpu for cpu in reversed(list(places)) if cpu in allowed}.values())


def _buffer_size(machine: Machine, cpus: Sequence[Cpu]) -> int:
    """For each thread. Together they are many times the caches."""
    caches = {}
    for cpu in cpus:
        for cache in machine.root.glob(f"sys/devices/system/cpu/cpu{cpu}/cache/index[23]"):
            if size := re.fullmatch(r"(\d+)K", read_optional(cache / "size") or ""):
                caches[cache.name, read_optional(cache / "shared_cpu_list")] = int(size[1]) << 10
    wanted = max(_SMALLEST_BUFFER, _TIMES_THE_CACHES * sum(caches.values()))
    if available := re.search(r"MemAvailable: *(\d+)", read_optional(machine.root / "proc/meminfo") or ""):
        wanted = min(wanted, (int(available[1]) << 10) // 2)
    if wanted < (least := _FEWEST_TIMES * sum(caches.values())):
        raise UncoreError(f"cannot calibrate: it needs {quantity(2 * least, 'B')} of free memory.")
    return (wanted // len(cpus) // _HUGE_PAGE + 1) * _HUGE_PAGE


def calibrate(machine: Machine) -> Calibration:
    """All packages run at once, each on its own memory. A figure is the median of the rounds."""
    cpus, package_of = _usable_cpus(machine), machine.topology.package_of
    size, packages = _buffer_size(machine, cpus), [package_of[cpu] for cpu in cpus]
    rounds: dict[str, list[list[tuple[float, float]]]] = {loop: [] for loop in LOOPS}
    with ExitStack() as cleanup:
        try:
            workers = [_Worker(cpu, size, cleanup) for cpu in cpus]
            for prepared in [worker.thread.submit(worker.prepare) for worker in workers]:
                prepared.result()
        except OSError as error:
            raise UncoreError(f"cannot calibrate on {quantity(size * len(cpus), 'B')}: {reason(error)}.") from error
        for loop in LOOPS * _ROUNDS:
            start_ns = time.monotonic_ns() + _WARM_UP_NS
            running = [worker.thread.submit(worker.run, loop, start_ns) for worker in workers]
            rounds[loop].append([each.result() for each in running])

    def rate(loop: str, package: int) -> float:
        own = [place for place, each in enumerate(packages) if each == package]
        return median(sum(results[place][0] for place in own) for results in rounds[loop])

    shares = [share for each in rounds.values() for results in each for _, share in results]
    return Calibration(
        packages={
            package: Attained(**{loop: rate(loop, package) for loop in LOOPS}) for package in sorted({*packages})
        },
        cores={package: packages.count(package) for package in machine.topology.packages},
        cpu_share=sum(shares) / len(shares),
    )
