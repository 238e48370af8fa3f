"""The demo's program: a stencil solver whose threads exist only as load on the simulator."""

from __future__ import annotations

import random
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from uncore_plugin._errors import UncoreWarning
from uncore_plugin.api.session import Session
from uncore_plugin.events.select import select
from uncore_plugin.machine.boxes import Box
from uncore_plugin.machine.machine import discover, simulate
from uncore_plugin.record.direct import simulator

_CHIP = "haswell-ep"
_STEPS = 8
_SHARE_OF_GRID = (1.0, 0.3, 0.9, 0.25)
"""By thread. The first two run on package 0, and the others on package 1."""


class Phase(NamedTuple):
    name: str
    seconds: float
    read: float
    """GB/s, for one thread."""
    written: float


_IDLE = Phase("idle", 0, 0.15, 0.05)
_INITIALIZE = Phase("initialize", 0.25, 9, 9)
_STENCIL = Phase("stencil", 0.16, 19, 8.5)
_CHEMISTRY = Phase("chemistry", 0.04, 1, 0.3)
_WAIT = Phase("barrier", 0, 0.15, 0.05)
_CHECKPOINT = Phase("checkpoint", 0.15, 6, 1.5)


class _Solver:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._phases = [_IDLE] * len(_SHARE_OF_GRID)
        self._lock = threading.Lock()
        self._barrier = threading.Barrier(len(_SHARE_OF_GRID))
        machine = simulate(discover(), _CHIP)
        reads, writes = select(machine, (), ("memory",), direct=True).series
        self._figures = {reads.events[0].control: "read", writes.events[0].control: "written"}
        channels = sum(box.package == 0 and box.type.name == reads.events[0].box for box in machine.boxes)
        self._counts_a_gigabyte = 1e9 / float(reads.scale) / channels

    def _load(self, box: Box, control: int | None) -> float:
        phases, figure = self._phases[2 * (box.package or 0) :][:2], self._figures.get(control or 0)
        return self._counts_a_gigabyte * sum(getattr(phase, figure) for phase in phases) if figure else 0.0

    def switch(self, thread: int, phase: Phase) -> None:
        with self._lock:
            self._phases[thread] = phase
            for package in simulator.running:
                package.set_load(self._load)

    @contextmanager
    def _inside(self, thread: int, phase: Phase) -> Iterator[None]:
        with self._session.region(phase.name):
            self.switch(thread, phase)
            yield
            self.switch(thread, _IDLE)

    def _work(self, thread: int, phase: Phase, share: float = 1.0) -> None:
        with self._inside(thread, phase):
            time.sleep(phase.seconds * share)

    def _wait(self, thread: int) -> None:
        with self._inside(thread, _WAIT):
            self._barrier.wait()

    def run(self, thread: int) -> None:
        threading.current_thread().name = f"worker {thread}"
        chance = random.Random(thread)
        if thread == 0:
            self._work(thread, _INITIALIZE)
        self._wait(thread)
        for _ in range(_STEPS):
            with self._session.region("time_step"):
                self._work(thread, _STENCIL, _SHARE_OF_GRID[thread] * chance.uniform(0.85, 1.15))
                self._work(thread, _CHEMISTRY, chance.uniform(0.7, 1.3))
                self._wait(thread)
        self._work(thread, _CHECKPOINT, chance.uniform(0.7, 1.3))


def record_workload(folder: Path, force: bool) -> None:
    with warnings.catch_warnings(action="ignore", category=UncoreWarning):  # the report repeats them
        session = Session(metrics="memory", simulate=_CHIP, interval="1ms", output=folder, force=force)
        solver = _Solver(session)
        with session, ThreadPoolExecutor(len(_SHARE_OF_GRID)) as pool:
            solver.switch(0, _IDLE)
            list(pool.map(solver.run, range(len(_SHARE_OF_GRID))))
