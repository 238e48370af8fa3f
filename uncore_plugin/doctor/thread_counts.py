"""Counts the cores' memory events in this thread, and says what this user can measure."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from uncore_plugin._errors import UncoreError
from uncore_plugin._words import listing
from uncore_plugin.events.model import Selection
from uncore_plugin.events.target import MissingError
from uncore_plugin.events.thread_events import ThreadEvents
from uncore_plugin.machine.access import perf_obstacle
from uncore_plugin.machine.machine import Machine
from uncore_plugin.plan.planner import plan_selection
from uncore_plugin.plan.request import Request
from uncore_plugin.record.counters.tasks import TaskCounters
from uncore_plugin.record.stacks.choice import fit_together, usable_thread_events, what_they_leave_out, why_no_memory

_STREAM_BYTES = 64 << 20
_COMMAND = "uncore-trace profile -- ./app"


def sampled_by_default(machine: Machine) -> ThreadEvents:
    """Those that `profile` takes if nothing else needs a counter. Raises MissingError with the cause."""
    events = usable_thread_events(machine)
    return events._replace(series=events.series[: 2 if fit_together(events.series[:2], machine) else 1])


@contextmanager
def counting(events: ThreadEvents, machine: Machine) -> Iterator[Callable[[], dict[str, float]]]:
    """Give a function that returns this thread's bytes so far, by series."""
    (lane,) = plan_selection(Request(follow=("core",)), machine, Selection(events.series)).lanes
    counters = TaskCounters(machine, lane, threading.get_native_id())

    def totals() -> dict[str, float]:
        pairs = zip(lane.series, counters.native.totals(), strict=True)
        return {series.name: float((count or 0) * series.scale) for series, count in pairs}

    try:
        counters.set_counting(True)
        yield totals
    finally:
        counters.close()


def _working_events(machine: Machine) -> ThreadEvents:
    """That an event opens proves nothing, so this moves some memory."""
    events = sampled_by_default(machine)
    with counting(events, machine) as totals:
        bytes(bytearray(b"\1") * _STREAM_BYTES)
        if not any(totals().values()):
            raise MissingError(f"{events.series[0].name} opens, but counts nothing, as on small cloud instances")
    return events


def what_can_be_measured(machine: Machine) -> tuple[bool, str]:
    """Whether `profile` gives bytes by function, and the words for that."""
    if obstacle := perf_obstacle(machine.root, system_wide=False):
        return False, f"Nothing, as this user may not open any counter.\n{obstacle}"
    no_uncore = why_no_memory(machine)
    try:
        events = _working_events(machine)
    except UncoreError as error:
        cause = f"The cores do not count their reads: {str(error).splitlines()[0].rstrip('.')}."
        if not no_uncore:
            return True, f"Memory traffic, divided among functions by their time: {_COMMAND}\n{cause}"
        return False, (
            f"Time by function and line, but no bytes: {_COMMAND}\n{cause} And {no_uncore}.\n"
            "Page faults by function work too: uncore-trace profile -e page-faults -- ./app"
        )
    if not no_uncore:
        return True, f"Memory traffic, divided among functions and lines by the cores' own events: {_COMMAND}"
    return True, (
        f"{listing([each.name for each in events.series])} by function and line: {_COMMAND}\n"
        f"These are the cores' own counts, since {no_uncore}. They leave out {what_they_leave_out(events)}."
    )
