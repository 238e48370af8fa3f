"""Works out which metrics the host is offered, and what the user must be told before the application starts."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from uncore_plugin._errors import UncoreError, UsageError, reason
from uncore_plugin.machine.machine import discover
from uncore_plugin.plan.model import Plan
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.record.job.confinement import Confinement
from uncore_plugin.scorep import legacy, traps
from uncore_plugin.scorep.counters import MEANING, SharedCounters, check_size
from uncore_plugin.scorep.settings import Settings, with_variables
from uncore_plugin.scorep.wire import Frame, FrameKind, encode, message
from uncore_plugin.trace.format.header import lanes_of
from uncore_plugin.trace.format.members import Member

_MOST_TRIED_ALONE = 256


@dataclass
class HostMetrics:
    plan: Plan | None = None
    members: list[Member] = field(default_factory=list)
    """Those that the host gets. A member's key is its `otf2_name`."""
    partial: bool = False
    """The plan has more series than the host has room for."""
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def describe(settings: Settings, shared: SharedCounters) -> tuple[HostMetrics, list[Frame]]:
    """The answer to DESCRIBE, from the machine and the metric files as they are now."""
    chosen, counters = choose_metrics(settings), []
    if chosen.plan and settings.synchronous:
        try:
            counters = shared.frames(chosen.plan, [member.otf2_name for member in chosen.members])
        except UncoreError as error:
            chosen = _refusal(error)
    return chosen, [
        *(message(FrameKind.NOTE, note) for note in chosen.notes),
        *(message(FrameKind.FAILURE, failure) for failure in chosen.failures),
        *(_metric_frame(settings, member) for member in chosen.members),
        *counters,
    ]


def choose_metrics(settings: Settings) -> HostMetrics:
    chosen = HostMetrics()
    try:
        _enter_folder(settings.words["folder"])
        chosen.plan = _plan(settings, chosen)
        members = [member for lane in lanes_of(chosen.plan) for member in lane.members]
        chosen.members = list({_shown(settings, member).otf2_name: member for member in members}.values())
        if settings.synchronous:
            check_size(len(chosen.members))
    except UncoreError as error:
        return _refusal(error)
    chosen.notes += chosen.plan.notes
    chosen.notes += Confinement(chosen.plan, settings.environment).warnings()  # the helper has the whole cpuset
    if chosen.plan.machine.simulated:
        chosen.notes.append("the uncore counts are simulated, as UNCORE_SIMULATE is set.")
    if settings.words["host"] == "scorep" and not settings.synchronous:
        _check_traps(settings, chosen)
    return chosen


def _refusal(error: UncoreError) -> HostMetrics:
    return HostMetrics(failures=[f"{with_variables(error)}\nNothing is recorded."])


def _enter_folder(folder: str) -> None:
    """Relative paths mean what they did when the application started."""
    try:
        os.chdir(folder or ".")
    except OSError as error:
        raise UncoreError(f"cannot enter {folder}: {reason(error)}.") from error


def _plan(settings: Settings, chosen: HostMetrics) -> Plan:
    """One wrong item does not cost a job the others."""
    items = settings.items
    if not items:
        raise UsageError("the list of events and metrics is empty.")
    if settings.legacy:
        interval = legacy.interval_ns(settings.text("UPE_INTERVAL_US"), chosen.notes)
        items = list(dict.fromkeys(map(legacy.spelling, items)))
        request = settings.request(items, interval)
    else:
        request = settings.request(items)
    machine = discover()

    def plan_of(some: Sequence[str]) -> Plan:
        return make_plan(settings.request(some, request.interval_ns), machine)

    try:
        return plan_of(items)
    except UncoreError:
        problems = {}
        for item in items if 1 < len(items) <= _MOST_TRIED_ALONE else ():
            try:
                plan_of([item])
            except UncoreError as error:
                problems[item] = with_variables(error)
        if not 0 < len(problems) < len(items):
            raise
    plan = plan_of([item for item in items if item not in problems])
    chosen.failures.append("\n".join([*dict.fromkeys(problems.values()), f"Going on without {', '.join(problems)}."]))
    return plan


def _check_traps(settings: Settings, chosen: HostMetrics) -> None:
    count, memory = len(chosen.members), traps.total_memory(settings.words)
    remedy = f"Add to the job script:\n    export SCOREP_TOTAL_MEMORY={traps.memory_setting(count)}"
    if count > traps.most_metrics(traps.ample_memory(count)):
        remedy = "It cannot be raised far enough: choose fewer events, or do without UNCORE_PER_BOX."
    if why := traps.why_dropped(settings.words):
        # Dropped metrics take no memory, but the next run's will.
        also = f"\nThese {count} metrics also need more memory. {remedy}" if count > traps.most_metrics(memory) else ""
        chosen.failures.append(f"{why} Add to the job script:\n    {traps.TRACING_LINE}{also}")
    elif count > traps.most_metrics(memory):
        chosen.members, chosen.partial = _leading_series(chosen.members, traps.most_metrics(memory) // 2), True
        chosen.failures.append(
            f"Score-P would run out of memory and abort with {count} asynchronous metrics, "
            f"so it gets only {len(chosen.members)}. {remedy}"
        )
    elif count > traps.most_metrics(memory) * 3 // 4:
        chosen.notes.append(
            f"{count} asynchronous metrics take nearly all of Score-P's memory, so it may abort. {remedy}"
        )


def _leading_series(members: Sequence[Member], room: int) -> list[Member]:
    """The first names that fit, each with all its packages and boxes, so that a sum over them stays right."""
    names = list(dict.fromkeys(member.name for member in members))
    leading: list[Member] = []
    for name in names:
        whole = [member for member in members if member.name == name]
        if len(leading) + len(whole) > room:
            break
        leading += whole
    return leading


def _shown(settings: Settings, member: Member) -> Member:
    return legacy.renamed(member) if settings.legacy else member


def _metric_frame(settings: Settings, member: Member) -> Frame:
    shown, factor = _shown(settings, member), 1
    base, exponent, unit = shown.otf2_scaling
    if settings.synchronous:
        # A profile has no exponents, so the library multiplies, and only a fraction is left for the unit.
        factor, fraction = shown.scale.numerator, Fraction(1, shown.scale.denominator)
        base, exponent, unit = 10, 0, shown.unit if fraction == 1 else f"{fraction} {shown.unit}"
        shown = replace(shown, description=f"{MEANING} {shown.description}".rstrip())
    plain = unit == "#" and not shown.description and not shown.details  # as the old plugin has it
    texts = (member.otf2_name, shown.otf2_name, "" if plain else shown.otf2_description, unit)
    return Frame(FrameKind.METRIC, payload=struct.pack("=qqQ", base, exponent, factor) + b"\0".join(map(encode, texts)))
