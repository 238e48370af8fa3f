"""All that a sampler follows: commands, ranks, running processes or threads, each on the CPUs that it may use."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from uncore_plugin._errors import UncoreError
from uncore_plugin.record.counters import perf
from uncore_plugin.record.stacks.following import Equipment, Followed, Reading
from uncore_plugin.record.stacks.rings import Site
from uncore_plugin.record.stacks.tasks import Tasks
from uncore_plugin.record.target import children_by_parent, threads_of, with_descendants

_UNSEEN_NS = 1_000_000
"""A task that has run for so much longer than its events has left their CPUs."""


def allowed_cpus(tasks: Iterable[int]) -> set[int]:
    """Where any of them may run."""
    cpus: set[int] = set()
    for task in tasks:
        with suppress(OSError):  # it has ended
            cpus |= os.sched_getaffinity(task)
    return cpus


class Subjects:
    """A task that leaves the CPUs that it had, as under `taskset`, gets events on its new ones when that is noticed."""

    def __init__(self, equipment: Equipment, tasks: Tasks) -> None:
        self._equipment, self._tasks = equipment, tasks
        self._everywhere = {Site(cpu) for cpu in equipment.machine.topology.places}
        self._followed: dict[int, Followed] = {}
        self._confined: dict[int, int] = {}
        """Of those that lack events on some CPUs, the CPU time that their events have missed."""
        self._strayed: set[int] = set()
        self._of_removed = equipment.nothing
        self.failure_to_widen: UncoreError | None = None

    def descriptors_for(self, tasks: int, cpus: int) -> int:
        """With the rings, as long as those are still to be opened."""
        rings = 0 if self._equipment.rings.pairs else self._equipment.rings.descriptors_for(len(self._everywhere))
        return rings + self._equipment.descriptors_for(tasks, cpus)

    def add_command(self, pid: int, rank: str, cpus: Collection[int]) -> None:
        """It is about to execute its program."""
        self._add(pid, [pid], cpus, from_exec=True)
        self._tasks.expect(pid, rank)

    def add_running(self, pid: int, threads: Sequence[int]) -> None:
        self._add(pid, threads, allowed_cpus(threads), from_exec=False)
        self._tasks.adopt(pid, threads)

    def _add(self, root: int, tasks: Sequence[int], cpus: Collection[int], *, from_exec: bool) -> None:
        rings, sites = self._equipment.rings, self._sites(cpus)
        perf.make_room(self.descriptors_for(len(tasks), len(sites)))
        if not rings.pairs:
            rings.add(self._everywhere, len(self._everywhere))
        followed = Followed(self._equipment, root, inherit=True)
        followed.open(tasks, sites, from_exec=from_exec)
        self._followed[root] = followed
        if sites != self._everywhere:
            self._confined[root] = 0

    def _sites(self, cpus: Iterable[int]) -> set[Site]:
        return self._everywhere.intersection(map(Site, cpus))

    def add_thread(self, thread: int, labels: tuple[str, str]) -> None:
        """One of this process's, without those that it starts."""
        rings, site = self._equipment.rings, Site(thread=thread)
        perf.make_room(rings.descriptors_for(1) + self._equipment.descriptors_for(1, 1))
        try:
            rings.add([site], 16 * len(rings.pairs) + 1)  # more may follow, and must find room too
        except OSError as error:
            first = self._equipment.generators.all[0].event
            raise perf.open_failure(error, first, f"in thread {thread}", False, self._equipment.machine.root) from error
        followed = Followed(self._equipment, thread, inherit=False)
        if len(rings.pairs) == 1:
            self._tasks.adopt(os.getpid(), ())
        known = self._tasks.thread(os.getpid(), thread)
        known.given_labels, known.since, known.until = labels, known.since or time.monotonic_ns(), None
        try:
            followed.open([thread], [site])
        except UncoreError:
            rings.remove(site)
            raise
        self._followed[thread] = followed

    def remove_thread(self, thread: int) -> None:
        followed = self._followed.pop(thread)
        self._of_removed = self._of_removed.plus(followed.read())
        followed.close()
        self._tasks.stop_following(thread)
        self._equipment.rings.remove(Site(thread=thread))

    def read(self) -> Reading:
        total = self._of_removed
        for root, followed in self._followed.items():
            reading = followed.read()
            unseen = reading.cpu_ns - reading.counts[0].running_ns
            if root in self._confined and unseen > self._confined[root] + _UNSEEN_NS:
                self._confined[root] = unseen
                self._strayed.add(root)
            total = total.plus(reading)
        return total

    def widen(self) -> None:
        """Follow those whose first thread may now use further CPUs, or in which some thread has run on one."""
        moved = {root for root in self._confined if self._sites(allowed_cpus([root])) - self._followed[root].sites}
        roots, self._strayed = moved | self._strayed, set()
        children = children_by_parent() if roots else {}
        for root in roots:
            followed = self._followed[root]
            with suppress(UncoreError):  # it has ended
                processes = with_descendants(threads_of([root]), children, self._followed.keys())[0]
                self._widen(followed, processes)
            if followed.sites == self._everywhere:
                del self._confined[root]

    def _widen(self, followed: Followed, processes: dict[int, tuple[int, ...]]) -> None:
        threads = [thread for threads in processes.values() for thread in threads]
        if not (sites := self._sites(allowed_cpus(threads)) - followed.sites):
            return
        try:
            perf.make_room(self.descriptors_for(len(threads), len(sites)))
            followed.open(threads, sites)
        except UncoreError as error:
            self.failure_to_widen = error
            followed.sites = self._everywhere  # so that it is not tried again
        self._tasks.doubt(0)

    def switch(self, off: Sequence[int], on: Sequence[int] = ()) -> None:
        for followed in self._followed.values() if off else ():
            followed.switch(off, on)

    def stop(self, root: int | None = None) -> None:
        """One of them, or all."""
        for followed in self._followed.values() if root is None else [self._followed[root]]:
            followed.stop()

    def close(self) -> None:
        for followed in self._followed.values():
            followed.close()
