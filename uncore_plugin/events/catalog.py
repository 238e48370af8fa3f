"""Which events and metrics a machine has. Nothing here opens a counter."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from uncore_plugin._errors import UncoreError
from uncore_plugin.events.metrics.select import builtin_metric, combine, metric_names, select_metric, with_joint_metrics
from uncore_plugin.events.metrics.toml_file import for_chip
from uncore_plugin.events.model import Derived, Selection
from uncore_plugin.events.spellings.core import SOFTWARE, builtin_event, builtin_events, portable_events
from uncore_plugin.events.spellings.energy import powercap_domains
from uncore_plugin.events.spellings.named import sources
from uncore_plugin.events.spellings.perf import is_gauge
from uncore_plugin.events.spellings.resolve import resolve
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.tables import read_table


@dataclass(frozen=True)
class ListedEvent:
    name: str
    box: str
    """The box type, or else the PMU family, `software` or `core`."""
    description: str


def list_events(target: Target) -> Iterator[ListedEvent]:
    """Each event once for its box type, however many boxes there are. Some still need a filter's value."""
    yield from _cpu_events(target)
    present = {family.name: family for family in target.families.values() if target.numbers(family)}
    for family in present.values():
        for name, alias in family.aliases.items():
            if not is_gauge(family, name):
                yield ListedEvent(f"{family.name}/{name}/", family.label, alias.terms)
    yield from (ListedEvent(f"power/{domain}/", "power", "From powercap") for domain in powercap_domains(target))
    seen = set()
    for event in (event for source in sources(target, list(present.values())) for event in source):
        for mask, description in event.masks.items():
            if (name := event.spelled(mask)) not in seen:
                seen.add(name)
                yield ListedEvent(name, event.family.label, _describe(event.description, description))


@dataclass(frozen=True)
class ListedMetric:
    name: str
    description: str
    selection: Selection
    """What it records. If this machine cannot: its formulas alone."""
    refusal: str | None


def list_metrics(target: Target) -> Iterator[ListedMetric]:
    for name in metric_names():
        metric = builtin_metric(name)
        try:
            yield ListedMetric(name, metric.description, _with_joint_formulas(target, name), None)
        except MissingError as error:
            formulas = ((entry, for_chip(entry.formula, target.chip)) for entry in metric.derived)
            derived = tuple(Derived(entry.name, value.text(), entry.unit, {}) for entry, value in formulas if value)
            refusal = str(error).removeprefix(f"cannot measure {name}: ")
            yield ListedMetric(name, metric.description, Selection((), derived), refusal)


def _with_joint_formulas(target: Target, name: str) -> Selection:
    selection = select_metric(target, name)
    for joint, entry in read_table("joint").items():
        first, second = entry["metrics"]
        with suppress(MissingError):
            if name == first:
                both = with_joint_metrics(combine([selection, select_metric(target, second)]))
                derived = (*selection.derived, *(one for one in both.derived if one.name == joint))
                selection = Selection(selection.series, derived, (*selection.notes, f"{joint} needs -M {second} too."))
    return selection


def _describe(event: str, mask: str) -> str:
    return " ".join((mask if mask not in ("", "TBD") else event).split())


def _cpu_events(target: Target) -> Iterator[ListedEvent]:
    for name, (kind, _) in builtin_events(synonyms=False).items():
        if kind == SOFTWARE:
            yield ListedEvent(name, "software", "")
        elif target.core_pmus:
            yield ListedEvent(name, "core", "")
    for name, entry in portable_events().items():
        with suppress(UncoreError):
            builtin_event(target, name)
            yield ListedEvent(name, "core", entry["description"])


def supported_events(machine: Machine, *, event_dir: Path | None = None, direct: bool = False) -> list[str]:
    """The names that can be counted as they stand. Only opening a generic core event tells if the CPU has it."""
    target = Target(machine, event_dir, direct)
    names = []
    for listed in list_events(target):
        with suppress(UncoreError):
            (event,) = resolve(target, listed.name).events
            if not (event.direct_refusal if direct or machine.simulated else event.perf_refusal):
                names.append(listed.name)
    return names


def supported_metrics(machine: Machine, *, event_dir: Path | None = None, direct: bool = False) -> list[str]:
    return [metric.name for metric in list_metrics(Target(machine, event_dir, direct)) if not metric.refusal]
