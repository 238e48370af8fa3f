"""The demo's program: a stencil solver that exists only as phases of load on the simulator."""

from __future__ import annotations

import time
import warnings
from pathlib import Path
from typing import NamedTuple

from uncore_plugin._errors import UncoreWarning
from uncore_plugin.api.session import Session
from uncore_plugin.machine.boxes import Box
from uncore_plugin.record.direct import simulator

_READS, _WRITES = 0x304, 0xC04
_CHANNELS, _LINE_BYTES = 4, 64
_STEPS = 5


class Phase(NamedTuple):
    name: str
    seconds: float
    read: tuple[float, float]
    """GB/s on each socket."""
    written: tuple[float, float]

    def load(self, box: Box, control: int | None) -> float:
        gigabytes = {_READS: self.read, _WRITES: self.written}.get(control or 0, (0, 0))[box.package or 0]
        return gigabytes * 1e9 / _LINE_BYTES / _CHANNELS


_IDLE = Phase("idle", 0, (0.3, 0.3), (0.1, 0.1))
_INITIALIZE = Phase("initialize", 0.3, (9, 0.3), (9, 0.1))  # by one thread, so on one socket
_STEP = (
    Phase("stencil", 0.16, (38, 34), (17, 15)),
    Phase("halo_exchange", 0.04, (5, 7), (4, 6)),
    Phase("chemistry", 0.14, (2, 2), (0.6, 0.6)),
)
_CHECKPOINT = Phase("checkpoint", 0.25, (14, 11), (3, 0.1))


def _set_load(phase: Phase) -> None:
    for package in simulator.running:
        package.set_load(phase.load)


def _run(session: Session, phase: Phase) -> None:
    with session.region(phase.name):
        _set_load(phase)
        time.sleep(phase.seconds)
        _set_load(_IDLE)


def record_workload(folder: Path, force: bool) -> None:
    with warnings.catch_warnings(action="ignore", category=UncoreWarning):  # the report repeats them
        session = Session(metrics="memory", simulate="haswell-ep", interval="1ms", output=folder, force=force)
        with session, session.region("main"):
            _run(session, _INITIALIZE)
            for _ in range(_STEPS):
                with session.region("time_step"):
                    for phase in _STEP:
                        _run(session, phase)
            _run(session, _CHECKPOINT)
