"""The processes that a recording follows."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from uncore_plugin._errors import UncoreError
from uncore_plugin.machine.sysfs import read_optional


@dataclass(frozen=True)
class Target:
    command: int = 0
    """The process that is about to execute the command, if that is what is followed."""
    running: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """The threads of each process that runs already."""
    rank: str = ""
    """The command's number in its job, if a launcher started it."""
    other_ranks: Mapping[int, str] = field(default_factory=dict)
    """By process, the node's other ranks in which the counters that follow the command count too."""


def birth_of(pid: int) -> str | None:
    """When a process started, which tells it from a later one with its number. None once it has ended."""
    fields = (read_optional(Path(f"/proc/{pid}/stat")) or "").rpartition(")")[2].split()
    has_ended = not fields or (fields[0] in "ZX" and fields[17] in "01")  # other threads can outlive the first
    return None if has_ended else fields[19]


def threads_of(processes: Iterable[int]) -> dict[int, tuple[int, ...]]:
    found = {}
    for pid in processes:
        try:
            threads = sorted(map(int, os.listdir(f"/proc/{pid}/task")))
            leader = int(Path(f"/proc/{pid}/status").read_bytes().partition(b"\nTgid:")[2].split()[0])
        except OSError:
            threads, leader = [], pid
        if not threads or not birth_of(pid):
            raise UncoreError(f"cannot attach to process {pid}: there is no such process.")
        if leader != pid:
            raise UncoreError(f"cannot attach to {pid}: it is a thread of process {leader}. Use -p {leader}.")
        found[pid] = tuple(threads)
    return found
