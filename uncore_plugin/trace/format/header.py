"""A plan, as its trace describes it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from uncore_plugin import __version__
from uncore_plugin._errors import UsageError
from uncore_plugin.events.model import Event
from uncore_plugin.machine.limits import MEMORY_SERIES, noted_limit
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.plan.model import Lane, Plan
from uncore_plugin.trace.format.chunks import Header, LaneLayout
from uncore_plugin.trace.format.clocks import read_clocks
from uncore_plugin.trace.format.members import FORMAT_VERSION, NANOSECOND, Member, Role

_LONGEST_DESCRIPTION = 10**6  # it must fit one chunk of OTF2 definitions


def lanes_of(plan: Plan) -> tuple[LaneLayout, ...]:
    return tuple(LaneLayout(lane.package, tuple(_members(plan, lane))) for lane in plan.stored_lanes)


def header_of(plan: Plan, more_properties: Mapping[str, str]) -> Header:
    """It holds the present moment, as the recording's start."""
    properties = {
        "FORMAT_VERSION": str(FORMAT_VERSION),
        "VERSION": __version__,
        "MACHINE": json.dumps(_machine(plan)),
        "BACKEND": "direct" if any(lane.boxes for lane in plan.lanes) else "perf",
        "INTERVAL_NS": str(plan.request.interval_ns),
        "FREEZE": json.dumps(plan.request.freeze),
        "ENCODINGS": json.dumps(_encodings(plan), separators=(",", ":")),
        "SIMULATED": json.dumps(plan.machine.simulated),
        **more_properties,
        "CLOCKS": read_clocks(),
    }
    before, realtime, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
    return Header(plan.machine.host, lanes_of(plan), (before + after) // 2, realtime, properties)


def _members(plan: Plan, lane: Lane) -> Iterator[Member]:
    simulated = {index for box in lane.boxes for counter in box.counters for index in counter.series}
    simulated = simulated if plan.machine.simulated else set()
    formulas = list(plan.derived)
    has_memory = any(series.name in MEMORY_SERIES for series in lane.series)
    limit = noted_limit(plan.machine, lane.package) if has_memory and lane.package is not None else {}
    optional = {count.series.name for count in plan.sampled if count.is_thread_memory}
    for index, series in enumerate(lane.series):
        own = [derived for derived in formulas if series.name in derived.inputs.values()]
        formulas = [derived for derived in formulas if derived not in own]
        details = {
            "boxes": series.boxes,
            "mean": series.mean,
            "frozen": series.frozen,
            "simulated": index in simulated,
            "optional": series.name in optional,
            "limit": series.name in MEMORY_SERIES and limit,
            "formulas": [
                {"name": derived.name, "formula": derived.formula, "unit": derived.unit, "inputs": dict(derived.inputs)}
                for derived in own
            ],
        }
        if own and len(json.dumps(details) + series.description) > _LONGEST_DESCRIPTION:
            raise UsageError(f"the formulas that use {series.name} take more than 1 MB together, which is the limit.")
        details = {key: value for key, value in details.items() if value}
        yield Member(series.name, series.package, series.box, series.unit, series.scale, series.description, details)
    if plan.request.freeze and lane.boxes:
        description = "Time for which the package's uncore counters were frozen"
        yield Member("frozen_time", lane.package, "", "s", NANOSECOND, description, {"role": Role.FROZEN.value})


def _machine(plan: Plan) -> dict[str, Any]:
    machine = plan.machine
    return {
        "host": machine.host,
        "cpu": machine.cpu.name,
        "chip": machine.chip.name if machine.chip else None,
        "kernel": os.uname().release,
        "boot_id": read_optional(machine.root / "proc/sys/kernel/random/boot_id"),
        "packages": {str(package): machine.topology.cpus(package) for package in machine.topology.packages},
    }


def _encodings(plan: Plan) -> list[dict[str, Any]]:
    found: dict[int, dict[str, Any]] = {}

    def add_perf_events(events: Iterable[Event]) -> None:
        for event in (event for event in events if id(event) not in found):
            words = {"config": event.config, "config1": event.config1, "config2": event.config2}
            found[id(event)] = _encoding(event) | {key: hex(value) for key, value in words.items()}

    for lane in plan.lanes:
        add_perf_events(counter.event for group in lane.groups for counter in group.counters)
        found.update((id(energy.event), _encoding(energy.event)) for energy in lane.zones)
        for box in lane.boxes:
            found.update((id(counter.event), _encoding(counter.event)) for counter in box.counters)
    add_perf_events(event for count in plan.sampled if count.is_series for event in count.series.events)
    return list(found.values())


def _encoding(event: Event) -> dict[str, Any]:
    encoding: dict[str, Any] = {"event": event.name, "pmu": event.pmu}
    if event.box:
        encoding["control"] = "fixed" if event.fixed else hex(event.control)
        encoding["filters"] = {register: hex(value) for register, value in event.filters.items()}
    return encoding
