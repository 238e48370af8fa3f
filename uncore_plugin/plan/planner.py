"""From a request to a plan. Nothing is written, and only `without_duplicates` opens a counter."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.model import Event, Selection, SeriesRequest
from uncore_plugin.events.select import select
from uncore_plugin.events.target import MissingError
from uncore_plugin.machine.machine import Machine, discover, simulate
from uncore_plugin.machine.shared_registers import without_duplicates
from uncore_plugin.machine.topology import Package
from uncore_plugin.plan.model import EnergyCounter, Lane, Plan, PlannedSeries
from uncore_plugin.plan.packing import Use, pack_box, pack_groups
from uncore_plugin.plan.request import Request
from uncore_plugin.plan.sites import BoxSite, PerfSite, Sites, ZoneSite

MOST_COUNTERS = 65536

Site = PerfSite | BoxSite | ZoneSite


@dataclass
class _Draft:
    series: list[PlannedSeries] = field(default_factory=list)
    uses: dict[Site, list[Use]] = field(default_factory=lambda: defaultdict(list))


def make_plan(request: Request, machine: Machine | None = None) -> Plan:
    return plan_selection(request, *resolve_request(request, machine))


def resolve_request(request: Request, machine: Machine | None = None) -> tuple[Machine, Selection]:
    """The machine as far as it can be used, and what the request means on it."""
    machine = machine or discover()
    if request.simulate is not None:
        machine = simulate(machine, request.simulate)
    selection = _select(request, machine)
    used = {event.pmu for series in selection.series for event in series.events}
    for box in machine.chip.boxes.values() if machine.chip else ():
        machine, note = without_duplicates(machine, box) if box.kernel_pmu in used else (machine, None)
        if note:
            try:
                selection = _select(request, machine)
            except MissingError as error:
                raise type(error)(f"{error}\nThe cause: {note}") from None
            selection = replace(selection, notes=(*selection.notes, note))
    return machine, selection


def _select(request: Request, machine: Machine) -> Selection:
    return select(machine, request.events, request.metrics, event_dir=request.event_dir, direct=request.direct)


def plan_selection(request: Request, machine: Machine, selection: Selection) -> Plan:
    sites, notes, counters = Sites(machine, request), list(selection.notes), 0
    drafts: dict[Package | None, _Draft] = defaultdict(_Draft)
    for wanted in selection.series:
        for (package, box), parts in _split(wanted, sites, request.per_box).items():
            draft, boxes = drafts[package], len({site.label for site, _ in parts})
            for site, event in parts:
                draft.uses[site].append(Use(event, (len(draft.series),) * event.weight))
            scale = wanted.scale / boxes if wanted.mean else wanted.scale
            frozen = request.freeze and isinstance(parts[0][0], BoxSite)
            draft.series.append(
                PlannedSeries(
                    name=wanted.name,
                    package=package,
                    box=box,
                    unit=wanted.unit,
                    scale=scale,
                    description=wanted.description,
                    boxes=boxes,
                    mean=wanted.mean,
                    frozen=frozen,
                )
            )
            counters += len(parts)
        if counters > MOST_COUNTERS:
            raise UsageError(f"the selection needs more than {MOST_COUNTERS} counters, which is the limit.")
    order = sorted(drafts, key=lambda package: (package is None, package))
    lanes = tuple(_lane(machine, package, drafts[package], notes) for package in order)
    if request.freeze and not any(lane.boxes for lane in lanes):
        raise UsageError("there is nothing to freeze: only uncore boxes can be frozen, and none is selected.")
    return Plan(request, machine, lanes, selection.derived, tuple(dict.fromkeys(notes)))


def _split(
    wanted: SeriesRequest, sites: Sites, per_box: bool
) -> dict[tuple[Package | None, str], list[tuple[Site, Event]]]:
    """What each of the request's series adds up, by package and box."""
    parts: dict[tuple[Package | None, str], list[tuple[Site, Event]]] = defaultdict(list)
    for event in wanted.events:
        try:
            found = sites.of(event)
        except UncoreError as error:
            if event.name == wanted.name:
                raise
            raise type(error)(f"{wanted.name}: {error}") from None
        for site in found:
            parts[site.package, site.label if per_box else ""].append((site, event))
    return parts


def _lane(machine: Machine, package: Package | None, draft: _Draft, notes: list[str]) -> Lane:
    groups = [
        group
        for site, uses in draft.uses.items()
        if isinstance(site, PerfSite)
        for group in pack_groups(site, uses, notes)
    ]
    boxes = [pack_box(site, uses) for site, uses in draft.uses.items() if isinstance(site, BoxSite)]
    zones = tuple(
        EnergyCounter(uses[0].event, site.zone, tuple(index for use in uses for index in use.series))
        for site, uses in draft.uses.items()
        if isinstance(site, ZoneSite)
    )
    # The kernel reads a counter on the CPU that it was opened on, so a thread there saves an interrupt.
    readers = [group.cpu for group in groups if group.cpu is not None]
    cpus = () if package is None else tuple(dict.fromkeys([*readers, *machine.topology.cpus(package)]))
    return Lane(package, cpus, tuple(draft.series), tuple(groups), tuple(boxes), zones)
