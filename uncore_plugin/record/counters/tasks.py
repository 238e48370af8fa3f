"""Counters that follow a task, and in which modes they may."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.thread_counters import ThreadCounters
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.events.spellings.core import SOFTWARE, builtin_events
from uncore_plugin.machine.access import CAP_PERFMON, CAP_SYS_ADMIN, has_capability, paranoid_level
from uncore_plugin.machine.machine import Machine
from uncore_plugin.plan.model import Lane, Plan
from uncore_plugin.record.counters import perf

_CLOCKS = ("cpu-clock", "task-clock")
_KERNEL_ONLY = ("context-switches", "cpu-migrations", "cgroup-switches")


def _is_one_of(event: Event, names: tuple[str, ...]) -> bool:
    return any((event.perf_type, event.config) == builtin_events()[name] for name in names)


def is_clock(event: Event) -> bool:
    return _is_one_of(event, _CLOCKS)


def is_every_fault(event: Event) -> bool:
    return _is_one_of(event, ("page-faults",))


def is_fault(event: Event) -> bool:
    return _is_one_of(event, ("page-faults", "minor-faults", "major-faults"))


def as_permitted(event: Event, machine: Machine) -> Event:
    """The event in user mode, if it names no mode and this process may not count in the kernel."""
    root = machine.root
    privileged = has_capability(root, CAP_PERFMON) or has_capability(root, CAP_SYS_ADMIN)
    if event.exclude_kernel or privileged or paranoid_level(root) != 2:
        return event
    has_user_mode = event.scope is Scope.CORE or (event.perf_type == SOFTWARE and not _is_one_of(event, _KERNEL_ONLY))
    if event.exclude_user or not has_user_mode:
        raise UncoreError(
            f"cannot count {event.name}: it needs kernel mode, and kernel.perf_event_paranoid is 2, which lets you "
            "count in user mode only.\nAsk for: sysctl kernel.perf_event_paranoid=1"
        )
    return replace(event, exclude_kernel=True)


def permitted_lane(lane: Lane, machine: Machine) -> tuple[Lane, list[str]]:
    groups, narrowed = [], []
    for group in lane.groups:
        counters = [replace(counter, event=as_permitted(counter.event, machine)) for counter in group.counters]
        groups.append(replace(group, counters=tuple(counters)))
        narrowed += [
            new.event.name
            for new, old in zip(counters, group.counters, strict=True)
            if new != old and not is_clock(new.event)
        ]
    return replace(lane, groups=tuple(groups)), about_user_mode(narrowed)


def about_user_mode(narrowed: Sequence[str]) -> list[str]:
    note = f"{', '.join(narrowed)}: only user mode is counted, as kernel mode needs privilege. Add :u to say so."
    return [note] if narrowed else []


def with_permitted_events(plan: Plan) -> Plan:
    """Its events that follow a task count in user mode, if that is all that this process may do."""
    if not plan.lanes or plan.lanes[-1].package is not None:
        return plan
    lane, notes = permitted_lane(plan.lanes[-1], plan.machine)
    return replace(plan, lanes=(*plan.lanes[:-1], lane), notes=(*plan.notes, *notes))


class TaskCounters:
    """The groups of a lane, opened on a thread and not yet enabled."""

    def __init__(self, machine: Machine, lane: Lane, thread: int, earlier: TaskCounters | None = None) -> None:
        """The totals go on from those of `earlier`."""
        perf.make_room(sum(len(group.counters) for group in lane.groups))
        with ExitStack() as cleanup:
            parts = [
                part for group in lane.groups for part in perf.open_group(group, cleanup, machine.root, thread=thread)
            ]
            self.native: ThreadCounters = ThreadCounters(
                [(leader, [list(counter.series) for counter in group.counters]) for group, leader in parts],
                earlier.native.totals() if earlier else [0] * len(lane.series),
            )
            self._cleanup = cleanup.pop_all()
        self._leaders = [leader for _, leader in parts]
        self._earlier_times: list[tuple[int, int]] = earlier.times() if earlier else [(0, 0)] * len(lane.series)

    def set_counting(self, counting: bool) -> None:
        perf.set_counting(self._leaders, counting)

    def times(self) -> list[tuple[int, int]]:
        """For how long each series was enabled, and had a counter."""
        pairs = zip(self._earlier_times, self.native.times(), strict=True)
        return [(before[0] + now[0], before[1] + now[1]) for before, now in pairs]

    def close(self) -> None:
        """The totals stay readable."""
        self.native.detach()
        self._leaders = []
        self._cleanup.close()
