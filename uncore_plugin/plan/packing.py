"""Packs the events of one site into perf groups, or onto one box's counters."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.events.spellings.core import SOFTWARE
from uncore_plugin.plan.assignment import assign, describe_clash, have_counters
from uncore_plugin.plan.model import DirectBox, DirectCounter, PerfCounter, PerfGroup
from uncore_plugin.plan.sites import BoxSite, PerfSite

_LARGEST_GROUP = 256
_DUMMY = PerfCounter(Event("dummy", Scope.CPU, "software", perf_type=SOFTWARE, config=9), SOFTWARE, series=())
"""Linux reads a group on the caller's CPU only if all members allow that. This one does not, and counts nothing."""


class Use(NamedTuple):
    event: Event
    series: tuple[int, ...]


def merge_equal(uses: Iterable[Use], direct: bool) -> list[Use]:
    """Events that encode alike share one counter."""
    merged: dict[Hashable, Use] = {}
    for event, series in uses:
        key: Hashable = (event.config, event.config1, event.config2, event.exclude_user, event.exclude_kernel)
        if direct:
            key = (event.fixed, event.control, *sorted(item for item in event.filters.items() if item[1]))
        first = merged.get(key, Use(event, ()))
        merged[key] = Use(first.event, first.series + series)
    return list(merged.values())


def pack_groups(site: PerfSite, uses: Iterable[Use], notes: list[str]) -> list[PerfGroup]:
    """As few groups as first fit gives. The kernel takes turns between the groups of a box."""
    groups: list[list[PerfCounter]] = []
    for event, series in merge_equal(uses, direct=False):
        others = [] if site.ungrouped else groups
        group = next((group for group in others if _fits([counter.event for counter in group], event)), None)
        if group is None:
            if others and event.scope is Scope.PACKAGE:
                notes.append(_why_multiplexed([counter.event for counter in groups[0]], event))
            groups.append(group := [])
        group.append(PerfCounter(event, site.type, series))
    extra = (_DUMMY,) if site.bound_to_die else ()
    return [PerfGroup(site.pmu, site.cpu, (*group, *extra)) for group in groups]


def _fits(group: list[Event], event: Event) -> bool:
    if event.scope is Scope.CORE:  # a group that the core's free counters cannot hold would never run
        return False
    return len(group) < _LARGEST_GROUP and have_counters([*group, event]) and not describe_clash(group, event, "")


def _why_multiplexed(group: list[Event], event: Event) -> str:
    box = f"the {event.box or event.pmu} boxes"
    cause = describe_clash(group, event, box) or f"{box} have too few counters for their events"
    return f"{cause}, so they take turns and their counts are scaled estimates."


def pack_box(site: BoxSite, uses: Iterable[Use]) -> DirectBox:
    box, merged = site.box, merge_equal(uses, direct=True)
    filters: dict[str, int] = {}
    for index, (event, _) in enumerate(merged):
        if clash := describe_clash([use.event for use in merged[:index]], event, box.name):
            raise UsageError(f"{clash}. A box's counters share its filters: record them apart, or through perf.")
        for register in {*event.filters, *event.filter_masks}:
            if register not in box.filters:
                raise UncoreError(f"cannot count {event.name}: {box.name} has no {register}, or firmware hides it.")
            filters[register] = filters.get(register, 0) | event.filters.get(register, 0)
    general = [use for use in merged if not use.event.fixed]
    allowed = [[n for n in range(len(box.counters)) if n in (use.event.counters or (n,))] for use in general]
    numbers = assign(allowed)
    if numbers is None:
        fitting: list[int] = []
        for index in range(len(general)):
            if assign([allowed[i] for i in (*fitting, index)]) is not None:
                fitting.append(index)
        names = [
            f"{use.event.name} (counter {'/'.join(map(str, ok))})" for use, ok in zip(general, allowed, strict=True)
        ]
        raise UsageError(
            f"no counter of {box.name} is left for {', '.join(n for i, n in enumerate(names) if i not in fitting)}. "
            f"It has {len(box.counters)}, and already counts {', '.join(names[i] for i in fitting)}.\n"
            "Record fewer events at once, or use the perf back end, which takes turns."
        )
    counters = [
        DirectCounter(event, box.counters[number], event.control, series)
        for number, (event, series) in zip(numbers, general, strict=True)
    ]
    for event, series in merged:
        if event.fixed:
            if box.fixed is None:
                raise UsageError(f"cannot count {event.name}: {box.name} has no fixed counter.")
            counters.append(DirectCounter(event, box.fixed, 0, series))
    counters.sort(key=lambda counter: counter.registers.address)
    return DirectBox(box, tuple(sorted(filters.items())), tuple(counters))
