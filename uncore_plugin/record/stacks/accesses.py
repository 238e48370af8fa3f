"""Chooses the events whose samples have the address of a load or a store, from `eventdb/thread_events.toml`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from uncore_plugin._errors import UncoreError
from uncore_plugin.events.bits import PERF_WORDS, Encoding
from uncore_plugin.events.model import Event, Scope, SeriesRequest
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.events.thread_events import entries_for, require_core_pmu
from uncore_plugin.machine.machine import Machine
from uncore_plugin.plan.model import AccessEvent, SampledCount
from uncore_plugin.record.counters.tasks import as_permitted
from uncore_plugin.record.stacks.events import Generator, perf_type_of
from uncore_plugin.record.stacks.generators import for_accesses, try_out
from uncore_plugin.trace.format.objects import LOADS, OPERATIONS, STORES

_NAMES = {"loads": LOADS, "stores": STORES, "operations": OPERATIONS}
_TRIAL_PERIOD = 1 << 16


def access_counts(machine: Machine) -> list[SampledCount]:
    """Those of the best entry that opens. Raises MissingError with the cause."""
    target = Target(machine)
    require_core_pmu(target)
    cause = (
        "Arm's SPE is not supported yet" if machine.cpu.vendor.startswith("0x") else "no event is known for this CPU"
    )
    for entry in entries_for(target, "accesses"):
        try:
            return [_count(machine, entry, key) for key in _NAMES if key in entry]
        except UncoreError as error:
            cause = str(error).splitlines()[0].rstrip(".")
    raise MissingError(cause)


def _count(machine: Machine, entry: Mapping[str, Any], key: str) -> SampledCount:
    event = as_permitted(_event(machine, entry[key]), machine)
    leader = as_permitted(_event(machine, entry["leader"]), machine) if key == "loads" and "leader" in entry else None
    access = AccessEvent(entry.get("precise", False), leader, entry.get("grain", 1))
    if "operations" in entry and event.exclude_kernel and "swfilt" not in entry[key]:
        raise UncoreError("IBS needs kernel.perf_event_paranoid=1, or Linux 6.14")
    try_out(
        for_accesses(Generator(event, perf_type_of(event, machine), _TRIAL_PERIOD), access),
        machine,
        "for data addresses",
    )
    return SampledCount(SeriesRequest(_NAMES[key], (event,)), is_series=False, access=access)


def _event(machine: Machine, text: str) -> Event:
    """Encoded by the PMU's own format. IBS cannot count, so it is no event that a user can select."""
    name, terms, _ = text.split("/")
    if name not in machine.pmus:
        raise UncoreError(f"the kernel has no PMU {name}")
    encoding = Encoding(machine.pmus[name].formats)
    encoding.set_terms(terms)
    config, config1, config2 = (encoding.words[word] for word in PERF_WORDS)
    return Event(
        text, Scope.CORE, name, perf_type=machine.pmus[name].type, config=config, config1=config1, config2=config2
    )
