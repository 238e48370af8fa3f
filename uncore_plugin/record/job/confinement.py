"""Whether a job has only a part of the node whose counts it is shown."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from uncore_plugin.machine.sysfs import parse_ranges, read_optional
from uncore_plugin.record.launchers import find_launch
from uncore_plugin.record.threads import Threads

if TYPE_CHECKING:
    from uncore_plugin.plan.model import Plan


def cpus_of(task: int) -> set[int]:
    with suppress(OSError):
        return os.sched_getaffinity(task)
    return set()


def _cpuset() -> set[int]:
    """Where this process could run if it were not bound: a thread asks for all CPUs, and gets those."""
    found: set[int] = set()

    def ask() -> None:
        with suppress(OSError):
            os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))
        found.update(cpus_of(0))

    thread = threading.Thread(target=ask, name="uncore-cpuset")
    thread.start()
    thread.join()
    return found


def _allocated_cpus(environment: Mapping[str, str]) -> int | None:
    """How many of this node's CPUs Slurm gave the job. A step may have fewer, and a login node has none."""
    of_step = environment.get("SLURM_CPUS_ON_NODE", "")
    if not of_step.isdecimal():
        return None
    of_nodes = map(int, re.findall(r"(?:^|,)(\d+)", environment.get("SLURM_JOB_CPUS_PER_NODE", "")))  # `72(x2),36`
    return min((cpus for cpus in of_nodes if cpus >= int(of_step)), default=int(of_step))


class Confinement:
    """It goes by cores: a job that uses one hardware thread of each has the node."""

    def __init__(
        self, plan: Plan, environment: Mapping[str, str], ranks_cpus: Callable[[], set[int] | None] | None = None
    ) -> None:
        """`ranks_cpus` gives the CPUs of all the node's ranks, once they are known."""
        places = plan.machine.topology.places
        isolated = set(parse_ranges(read_optional(plan.machine.root / "sys/devices/system/cpu/isolated") or ""))
        self._cpus = cpus_of(0)
        kept_free = isolated if not isolated & self._cpus else set()
        self._core_of = {int(cpu): place for cpu, place in places.items() if cpu not in kept_free}
        self._cores = self._count(self._core_of)
        self._ranks_cpus = ranks_cpus
        self._threads = Threads()
        self._launch = find_launch(environment)
        self._most = self._count(_cpuset()) if self._launch else self._cores
        allocated = _allocated_cpus(environment)
        self._most = min(self._most, allocated or self._most)
        is_rank = self._launch is not None or "SLURM_STEP_ID" in environment
        has_node = is_rank and allocated is not None and allocated >= len(places)
        self._matters = not has_node and any(lane.package is not None for lane in plan.stored_lanes)

    def _count(self, cpus: Iterable[int]) -> int:
        return len({self._core_of[cpu] for cpu in cpus if cpu in self._core_of})

    def _usable_cores(self) -> int:
        if self._ranks_cpus and (cpus := self._ranks_cpus()):
            return self._count(cpus)
        if self._count(self._cpus) < self._cores:  # OpenMP may have bound each thread to a core
            self._cpus = self._cpus.union(
                *(cpus_of(thread) for thread, ours in self._threads.now().items() if not ours)
            )
        # Ranks that are out of sight are taken to have as many cores as this one.
        ranks = (self._launch.local_ranks or self._cores) if self._launch else 1
        return self._count(self._cpus) * ranks

    def warnings(self) -> list[str]:
        if not self._matters or (usable := min(self._usable_cores(), self._most)) >= self._cores:
            return []
        return [
            f"This job has at most {usable} of the node's {self._cores} cores, but the counts by package are those "
            "of the whole node. They include whatever other jobs and programs did."
        ]
