"""The processes that a recording follows."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from uncore_plugin._errors import UncoreError
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.record.address_space import live_task
from uncore_plugin.record.witness import Witness


@dataclass(frozen=True)
class Target:
    command: int = 0
    """The process that is about to execute the command, if that is what is followed."""
    running: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """The threads of each process that runs already."""
    rank: str = ""
    """The command's number in its job, if a launcher started it."""
    local_ranks: int = 1
    """How many ranks this node has, as far as the launcher says. 0 if it has several and does not say."""
    other_ranks: Mapping[int, str] = field(default_factory=dict)
    """By process, the node's other ranks in which the counters that follow the command count too."""
    barred: Sequence[int] = ()
    """Descendants of `running` that this user may not follow."""
    witness: Witness | None = None
    """Of `command`, if anything counts or samples in it."""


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


def children_by_parent() -> dict[int, list[int]]:
    children = defaultdict(list)
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        if fields := (read_optional(Path(f"/proc/{pid}/stat")) or "").rpartition(")")[2].split():
            children[int(fields[1])].append(pid)
    return children


def with_descendants(
    running: Mapping[int, tuple[int, ...]], children: Mapping[int, Sequence[int]], but: Container[int] = ()
) -> tuple[dict[int, tuple[int, ...]], list[int]]:
    """Adds the threads of what those processes have started, `but` for some, this process and their descendants.

    Also gives the descendants that are left out, as this user may not look into them.
    """
    found, barred, waiting = dict(running), [], list(running)
    while waiting:
        for child in children.get(waiting.pop(), ()):
            if child == os.getpid() or child in found or child in barred or child in but:
                continue
            waiting.append(child)
            try:
                os.readlink(f"/proc/{live_task(child)}/exe")
                found |= threads_of([child])
            except PermissionError:
                barred.append(child)
            except (OSError, UncoreError):  # it has ended
                continue
    return found, barred


def program_of(pid: int) -> str:
    """The file name of the program that a process runs. The kernel's short name for it, if that may not be read."""
    with suppress(OSError):
        return os.path.basename(os.readlink(f"/proc/{live_task(pid)}/exe").removesuffix(" (deleted)"))
    return read_optional(Path(f"/proc/{pid}/comm")) or ""
