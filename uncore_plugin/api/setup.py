"""From the arguments of `Session` and `Counters` to a plan, split into what threads count and what is shared."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from uncore_plugin._durations import parse_duration
from uncore_plugin._errors import UncoreWarning, UsageError
from uncore_plugin.api.reading import Count, Reading
from uncore_plugin.machine.machine import Machine, discover, simulate
from uncore_plugin.plan.model import Lane, Plan
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.counters.tasks import TaskCounters, permitted_lane
from uncore_plugin.record.stacks.choice import plan_with_samples
from uncore_plugin.record.stacks.settings import ANY_EVENT, SamplerSettings, check_period, stack_bytes_of
from uncore_plugin.trace.format.header import lanes_of
from uncore_plugin.trace.format.members import Member, Role

Names = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Duration = str | int | timedelta


def names_of(names: Names | None, what: str) -> tuple[str, ...]:
    if names is None:
        return ()
    items = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise UsageError(f"{what} takes a name or a list of names, and got {names!r:.60}.")
    return tuple(str(os.fspath(item)) for item in items)


def nanoseconds_of(duration: Duration, what: str) -> int:
    if isinstance(duration, timedelta):
        duration = f"{duration // timedelta(microseconds=1)}us"
    if not isinstance(duration, str | int):
        raise UsageError(f'the {what} {duration!r:.60} has no unit. Write a string such as "10ms" or "0.5s".')
    return parse_duration(str(duration), what)


def request_of(
    *,
    backend: str,
    freeze: bool,
    simulate: str | None,
    event_dir: str | os.PathLike[str] | None,
    per_box: bool,
    system_wide: bool,
    force_counters: bool,
) -> Request:
    """With no events or metrics yet."""
    if not isinstance(simulate, str | None):
        raise UsageError(f'simulate takes the name of a chip, such as "haswell-ep", and got {simulate!r:.60}.')
    return Request(
        per_box=per_box,
        backend=str(backend).lower(),
        freeze=freeze,
        simulate=simulate,
        event_dir=None if event_dir is None else Path(event_dir),
        force_counters=force_counters,
        follow=() if system_wide else ("core", "cpu"),
    )


def machine_of(request: Request) -> Machine:
    return discover() if request.simulate is None else simulate(discover(), request.simulate)


def tell(sentences: Iterable[str]) -> None:
    """Warn at the line that called the public method which calls this."""
    for sentence in sentences:
        warnings.warn(sentence, UncoreWarning, stacklevel=3)


@dataclass(frozen=True)
class Setup:
    plan: Plan
    """Without the threads' lane."""
    members: tuple[Member, ...] = ()
    """Of `plan`, in the order in which a Recording reads them."""
    thread_lane: Lane | None = None
    thread_members: tuple[Member, ...] = ()

    def frozen_index(self, member: Member) -> int | None:
        """Where in `members` the time is for which a member stood frozen."""
        clocks = (index for index, other in enumerate(self.members) if other.role is Role.FROZEN)
        own = (index for index in clocks if self.members[index].package == member.package)
        return next(own, None) if member.details.get("frozen") else None

    def reading(self, counts: Iterable[Count], left_out: Iterable[str] = ()) -> Reading:
        means = frozenset(member.name for member in self.members if member.details.get("mean"))
        derived = [metric for metric in self.plan.derived if metric.name not in left_out]
        return Reading(counts, derived, means, self.plan.machine.simulated)


def empty_setup(request: Request) -> Setup:
    return Setup(Plan(request, machine_of(request), (), (), ()))


def sampler_settings(
    stacks: bool | str, sample_on: Names | None, addresses: bool | str, period: int | None
) -> SamplerSettings | None:
    """From a session's arguments. `period` is that of the address profile if there is one, and else of the stacks."""
    if period is not None and not (addresses or stacks):
        raise UsageError("sample_period has no effect without sample_addresses or sample_stacks.")
    if sample_on is not None and not stacks:
        raise UsageError("sample_on has no effect without sample_stacks.")
    check_period(period)
    if not (stacks or addresses):
        return None
    return SamplerSettings(
        stacks=bool(stacks),
        stack_bytes=stack_bytes_of(stacks if isinstance(stacks, str) else "dwarf", "sample_stacks") if stacks else 0,
        sample_on=names_of(sample_on, "sample_on"),
        period=None if addresses else period,
        addresses=addresses if addresses and isinstance(addresses, str) else ANY_EVENT if addresses else None,
        address_period=period if addresses else None,
    )


def make_setup(request: Request, sampling: SamplerSettings | None = None) -> Setup:
    """Threads' counters are tried once, so that a refusal comes before anything is written."""
    stacks = sampling if sampling and sampling.stacks else None
    plan = plan_with_samples(request, stacks, in_session=True) if stacks else make_plan(request)
    layouts = lanes_of(plan)[: len(plan.lanes)]
    members = tuple(member for layout in layouts if layout.package is not None for member in layout.members)
    if not plan.lanes or plan.lanes[-1].package is not None:
        return Setup(plan, members)
    lane, notes = permitted_lane(plan.lanes[-1], plan.machine)
    TaskCounters(plan.machine, lane, threading.get_native_id()).close()
    return Setup(replace(plan, lanes=plan.lanes[:-1], notes=(*plan.notes, *notes)), members, lane, layouts[-1].members)
