"""The perf back end: opening groups of counters, and saying why that failed."""

from __future__ import annotations

import errno
import fcntl
import os
import resource
import struct
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.system import perf_event_open
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.machine.access import perf_permission_advice
from uncore_plugin.plan.model import PerfCounter, PerfGroup

_ATTRIBUTES = struct.Struct("=IIQQQQQIIQQ")  # perf_event_attr up to config2
_READ_FORMAT = 1 | 2 | 8  # the times enabled and running, and the whole group
_DISABLED, _INHERIT, _EXCLUDE_USER, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR, _ENABLE_ON_EXEC = 1, 2, 16, 32, 64, 4096
_ENABLE, _DISABLE = 0x2400, 0x2401
_SPARE_DESCRIPTORS = 32


class TooFewDescriptors(UncoreError):
    pass


def _is_foreign(task: int) -> bool:
    with suppress(OSError):
        return os.stat(f"/proc/{task}/maps").st_uid != os.geteuid()
    return False


def open_failure(
    error: OSError, event: Event, where: str, system_wide: bool, root: Path = Path("/"), task: int = 0
) -> UncoreError:
    """`where` follows the event's name, as in `with uncore_imc_0 on CPU 0`."""
    if error.errno in (errno.EACCES, errno.EPERM) and task and _is_foreign(task):
        advice = "The process is another user's, or has changed its user. Attaching to it takes root or CAP_PERFMON."
    elif error.errno in (errno.EACCES, errno.EPERM):
        advice = perf_permission_advice(root, system_wide)
    elif error.errno in (errno.ENOENT, errno.EOPNOTSUPP) and event.scope is Scope.CORE:
        advice = "This CPU lacks the event, or a hypervisor hides the core PMU. See `uncore-trace list events`."
    elif error.errno in (errno.ENOENT, errno.EOPNOTSUPP, errno.EINVAL):
        advice = "The kernel does not accept this encoding. `uncore-trace encode` shows it."
    elif error.errno in (errno.EMFILE, errno.ENFILE):
        advice = "Each counter takes a file descriptor. Raise the limit with `ulimit -n`."
    else:
        advice = "`uncore-trace doctor` may tell more."
    return UncoreError(f"cannot count {event.name} {where}: {reason(error)}.\n{advice}")


def _open_counter(counter: PerfCounter, pid: int, cpu: int, leader: int, *, inherit: bool, from_exec: bool) -> int:
    event = counter.event
    flags = _EXCLUDE_USER * event.exclude_user | _EXCLUDE_KERNEL * event.exclude_kernel
    flags |= _EXCLUDE_HYPERVISOR if flags else 0
    flags |= _INHERIT if inherit else 0
    if leader < 0:
        flags |= _DISABLED | (_ENABLE_ON_EXEC if from_exec else 0)
    attributes = _ATTRIBUTES.pack(
        counter.type, _ATTRIBUTES.size, event.config, 0, 0, _READ_FORMAT, flags, 0, 0, event.config1, event.config2
    )
    return perf_event_open(attributes, pid, cpu, leader)


def open_witness(command: int) -> int:
    """The descriptor for a `Witness` of the process `command`. Raises OSError."""
    software, page_faults = 1, 2
    flags = _DISABLED | _INHERIT | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR | _ENABLE_ON_EXEC
    attributes = _ATTRIBUTES.pack(software, _ATTRIBUTES.size, page_faults, 0, 0, _READ_FORMAT, flags, 0, 0, 0, 0)
    return perf_event_open(attributes, command, -1, -1)


def open_members(
    group: PerfGroup, cleanup: ExitStack, root: Path, command: int = 0, thread: int = 0, *, inherit: bool = False
) -> list[list[tuple[PerfCounter, int]]]:
    """The counters with their descriptors, leader first and not yet enabled.

    They come in several parts where the kernel finds the group too large. A group with no CPU counts in the process
    `command` and its children, from its next exec on; or else in `thread`, and with `inherit` in what that starts.
    """
    pid, cpu = (command or thread, -1) if group.cpu is None else (-1, group.cpu)
    parts: list[list[tuple[PerfCounter, int]]] = []
    for counter in group.counters:
        for part in [*parts, []]:
            try:
                leader, is_command = part[0][1] if part else -1, pid == command > 0
                descriptor = _open_counter(
                    counter, pid, cpu, leader, inherit=inherit or is_command, from_exec=is_command
                )
            except OSError as error:
                if part and error.errno in (errno.EINVAL, errno.ENOSPC, errno.E2BIG):
                    continue
                task = f"in thread {thread}" if thread else "in the command"
                where = task if group.cpu is None else f"with {group.pmu} on CPU {cpu}"
                raise open_failure(error, counter.event, where, group.cpu is not None, root, thread) from error
            cleanup.callback(os.close, descriptor)
            parts += [] if part else [part]
            part.append((counter, descriptor))
            break
    return parts


def open_group(
    group: PerfGroup, cleanup: ExitStack, root: Path, command: int = 0, thread: int = 0, *, inherit: bool = False
) -> list[tuple[PerfGroup, int]]:
    """Each of the parts that `open_members` gives, with its leader's descriptor."""
    parts = open_members(group, cleanup, root, command, thread, inherit=inherit)
    return [(replace(group, counters=tuple(counter for counter, _ in part)), part[0][1]) for part in parts]


def set_counting(leaders: Sequence[int], counting: bool) -> None:
    for leader in leaders:
        with suppress(OSError):  # a group that does not run shows as a gap
            fcntl.ioctl(leader, _ENABLE if counting else _DISABLE)


def make_room(descriptors: int) -> None:
    """Raises the soft limit on open files as far as it takes to open that many more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = len(os.listdir("/proc/self/fd")) + descriptors + _SPARE_DESCRIPTORS
    if needed > hard:
        raise TooFewDescriptors(
            f"cannot open {descriptors} counters and devices: that needs {needed} open files, "
            f"and the hard limit is {hard}.\nSelect fewer events, or ask for: ulimit -Hn {needed}"
        )
    if needed > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, needed + soft), hard))
