"""From a metric's name or file to the series and formulas that it means on one machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.metrics.formula import TIME, parse_formula, rename_variables
from uncore_plugin.events.metrics.toml_file import (
    MAX_FILE_BYTES,
    DerivedEntry,
    MetricFile,
    SeriesEntry,
    Value,
    for_chip,
    parse_metric_file,
)
from uncore_plugin.events.model import Derived, Selection, SeriesRequest
from uncore_plugin.events.spellings.assemble import GENERIC_NOTE
from uncore_plugin.events.spellings.equivalents import likwid_group, metrics_like
from uncore_plugin.events.spellings.resolve import explained, resolve
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.events.text import MAX_EVENTS, choices, nearest
from uncore_plugin.events.user_files import read_user_file, split_keeping_paths
from uncore_plugin.machine.chips import identify_chip
from uncore_plugin.machine.tables import eventdb, read_table
from uncore_plugin.machine.vendors import vendor_of_pmu

_WEIGHT = re.compile(r"([0-9]{1,9}) ?\* ?(.+)")
_HIGHEST_WEIGHT = 64
_UNCHECKED = (
    "the tables do not know this CPU, so the events are the kernel's aliases or another chip's. "
    "They are unchecked, and may count only part of the traffic: try `uncore-trace doctor --self-test`."
)


def metric_names() -> list[str]:
    return sorted(path.stem for path in (eventdb() / "metrics").glob("*.toml"))


@cache
def builtin_metric(name: str) -> MetricFile:
    path = eventdb() / "metrics" / f"{name}.toml"
    return parse_metric_file(path, path.read_text(encoding="utf-8"))


def split_metrics(items: Iterable[str]) -> list[str]:
    """The metrics in comma lists. A file may have a comma in its name."""
    lists = list(items)
    if (count := sum(item.count(",") + 1 for item in lists)) > MAX_EVENTS:
        raise UsageError(f"{count:,} metrics were asked for. The limit is {MAX_EVENTS:,}.")
    return list(dict.fromkeys(name for item in lists for name in split_keeping_paths(item)))


def builtin_name(text: str) -> str | None:
    key = text.lower().replace("-", "_")
    return key if key in metric_names() else None


def _unknown(text: str) -> str:
    return f"unknown metric {text!r}.{nearest(text, metric_names())}{choices(metric_names())}"


def select_metric(target: Target, text: str) -> Selection:
    """`text` is one of our names or LIKWID's, a TOML file or a LIKWID group file."""
    if name := builtin_name(text):
        if target.machine.simulated and not _needs_uncore(builtin_metric(name)):  # the cores are the real ones
            machine = replace(target.machine, chip=identify_chip(target.machine.cpu), simulated=False)
            target = replace(target, machine=machine)
        with explained(f"cannot measure {name}"):
            return _Builder(target, own=True).build(builtin_metric(name))
    if not os.path.isfile(text) and (group := likwid_group(text)):
        with explained(text):
            parts = [select_metric(target, name) for name in group.metrics]
        return combine([*parts, Selection((), (), (f"{text}: {group.note}",) if group.note else ())])
    if not (os.path.exists(text) or "/" in text or "." in text):
        ours = f" Related: {', '.join(like)}." if (like := metrics_like(text)) else ""
        raise UsageError(f"{_unknown(text)}{ours} A path to a metric file or a LIKWID group works too.")
    path = Path(os.path.expanduser(text))
    content = re.sub(r"(?m)^```\w*[ \t]*$", "", read_user_file(path, MAX_FILE_BYTES))  # as copied out of Markdown
    if re.search(r"^[ \t]*EVENTSET[ \t]*$", content, re.MULTILINE | re.IGNORECASE) or (
        path.suffix.lower() == ".txt" and not re.search(r"^[ \t]*\[", content, re.MULTILINE)
    ):
        from uncore_plugin.events.metrics.likwid_group import select_group

        return select_group(target, path, content, partial(_is_offered, target))
    return _Builder(target, own=False).build(parse_metric_file(path, content))


def _needs_uncore(metric: MetricFile) -> bool:
    """For our own files, which write core events without a PMU."""
    events = (text for entry in metric.series for value in entry.events.values() for text in value.events())
    return bool(metric.include) or any("/" in text for text in events)


def _is_offered(target: Target, name: str) -> bool:
    try:
        select_metric(target, name)
    except MissingError:
        return False
    return True


def combine(parts: Sequence[Selection]) -> Selection:
    """One selection, in which what was asked for twice is counted once."""
    series: dict[str, SeriesRequest] = {}
    derived: dict[str, Derived] = {}
    for part in parts:
        for one in part.series:
            if _meaning(series.setdefault(one.name, one)) != _meaning(one):
                raise UsageError(f"two different series are both called {one.name}. Rename one.")
        for metric in part.derived:
            first = derived.setdefault(metric.name, metric)
            if first != metric and _arithmetic(first) != _arithmetic(metric):
                raise UsageError(f"two different derived metrics are both called {metric.name}. Rename one.")
    events = [event for one in series.values() for event in one.events]
    if len(events) > MAX_EVENTS:
        raise UsageError(f"{len(events):,} events were asked for. The limit is {MAX_EVENTS:,}.")
    notes = [note for part in parts for note in part.notes] + [note for event in events for note in event.notes]
    return Selection(tuple(series.values()), tuple(derived.values()), tuple(dict.fromkeys(notes)))


def with_joint_metrics(selection: Selection) -> Selection:
    """Adds the formulas over series of several metrics, where all of those are selected."""
    series = {one.name for one in selection.series}
    derived = {one.name: one for one in selection.derived}
    for name, entry in read_table("joint").items():
        for formula in map(parse_formula, entry["formulas"]):
            if series.issuperset(formula.variables) and name not in series:
                inputs = {variable: variable for variable in formula.variables}
                derived.setdefault(name, Derived(name, formula.text, entry["unit"], inputs))
    return replace(selection, derived=tuple(derived.values()))


def _meaning(series: SeriesRequest) -> SeriesRequest:
    return replace(series, description="", events=tuple(replace(event, name="", notes=()) for event in series.events))


def _arithmetic(metric: Derived) -> Derived:
    used = parse_formula(metric.formula).variables
    return replace(metric, inputs={name: series for name, series in metric.inputs.items() if name in used})


def _included(metric: MetricFile, target: Target) -> Iterator[str]:
    if include := for_chip(metric.include, target.chip):
        for text in split_metrics(include.texts()):
            if not (name := builtin_name(text)):
                raise include.error(_unknown(text))
            yield name


def _weighted(listed: Value, text: str) -> tuple[int, str]:
    found = _WEIGHT.fullmatch(text)
    if found and not 1 <= int(found[1]) <= _HIGHEST_WEIGHT:
        raise listed.error(f"the weight of {found[2]} is {found[1]}. It must be from 1 to {_HIGHEST_WEIGHT}.")
    return (int(found[1]), found[2]) if found else (1, text)


class _Builder:
    def __init__(self, target: Target, own: bool) -> None:
        self.target = target
        self.own = own
        """One of our files: errors name no line, as there is nothing in it to mend."""

    def build(self, metric: MetricFile) -> Selection:
        parts, names = [], [entry.name for entry in metric.series]
        for name in _included(metric, self.target):
            parts.append(_Builder(self.target, own=True).build(builtin_metric(name)))
            names += (entry.name for entry in builtin_metric(name).series)
        series: list[SeriesRequest] = []
        notes: list[str] = []
        for entry in metric.series:
            try:
                found, remarks = self.series(entry)
                series += found
                notes += (f"{metric.name}: {remark}" for remark in remarks if found and remark)
            except MissingError as error:
                if not entry.optional:
                    raise
                notes.append(f"{metric.name}: {entry.name} is left out: {error}")
        if not series and (metric.series or not parts):
            raise self.undefined(metric)
        counted = combine([*parts, Selection(tuple(series), (), tuple(notes))])
        available = [one.name for one in counted.series]
        derived = (self.derived(entry, [*names, *available], available) for entry in metric.derived)
        return combine([counted, Selection((), tuple(filter(None, derived)))])

    def undefined(self, metric: MetricFile) -> UncoreError:
        target = self.target
        if self.own and target.lacks_uncore and _needs_uncore(metric):
            return target.no_uncore()
        chips = dict.fromkeys(chip for entry in metric.series for chip, value in entry.events.items() if value.events())
        where = target.chip.name if target.chip else "this CPU, which the tables do not know"
        subject = "it" if self.own else f"{metric.series[0].place.path}" if metric.series else metric.name
        excepted = any(for_chip(entry.events, target.chip) for entry in metric.series)
        others = "" if excepted else f" It has them for {', '.join(chips)} and their like."
        return MissingError(f"{subject} has no events for {where}.{others}")

    def series(self, entry: SeriesEntry) -> tuple[list[SeriesRequest], list[str]]:
        """Empty where the series is not defined for this chip. Also gives what the user should know about it."""
        chip = self.target.chip
        notes = [note.text()] if (note := for_chip(entry.note, chip)) else []
        if not (listed := for_chip(entry.events, chip)):
            return self.fall_back(entry) if entry.fallbacks else ([], [])
        try:
            return [self.sum(entry, listed)] if listed.events() else [], notes
        except MissingError:
            if (substitute := for_chip(entry.substitute, chip)) and substitute.events():
                with suppress(MissingError):
                    return [self.sum(entry, substitute)], [*notes, entry.substitute_note]
            raise

    def fall_back(self, entry: SeriesEntry) -> tuple[list[SeriesRequest], list[str]]:
        for fallback in entry.fallbacks:
            with suppress(UncoreError):
                return [self.sum(entry, fallback)], [_UNCHECKED] if self.own else []
        if self.target.lacks_uncore:
            raise self.target.no_uncore()
        lists = (",".join(fallback.events()) for fallback in entry.fallbacks)
        makers = ("", self.target.machine.cpu.vendor)
        wanted = " or ".join(text for text in lists if not self.own or vendor_of_pmu(text).cpu_vendor in makers)
        offer = f", and the kernel does not offer {wanted}" if wanted else "'s uncore"
        raise MissingError(f"the tables do not know this CPU{offer}.")

    def sum(self, entry: SeriesEntry, listed: Value) -> SeriesRequest:
        weights, texts = zip(*(_weighted(listed, text) for text in listed.events()), strict=True)
        if self.own:
            parts = [self.own_event(text) for text in texts]
        else:
            with listed.place.blamed():
                parts = [resolve(self.target, text) for text in texts]
        if len({(part.unit, part.scale) for part in parts}) > 1:
            raise listed.error(f"the events of {entry.name} differ in unit or scale, so they cannot be added up.")
        if len({event.scope for part in parts for event in part.events}) > 1:
            raise listed.error(
                f"{entry.name} mixes events of the uncore, of CPUs and of cores. Use one series for each."
            )
        unit, scale = parts[0].unit, parts[0].scale
        stated = for_chip(entry.scale, self.target.chip)
        if unit == "events" and scale == 1:
            if entry.scale and not stated:
                raise UsageError(f"{entry.place / 'scale'}: {entry.name} has no scale for this chip.")
            unit, scale = entry.unit or unit, stated.scale() if stated else scale
        elif (stated and stated.scale() != scale) or entry.unit not in ("", unit):
            raise UsageError(
                f"{entry.place}: {texts[0]} already comes out in {unit}, at {scale} a count. "
                "Leave out scale and unit, and convert in a formula."
            )
        events = tuple(
            replace(event, weight=weight) for weight, part in zip(weights, parts, strict=True) for event in part.events
        )
        return SeriesRequest(entry.name, events, unit, scale, entry.mean, entry.description)

    def own_event(self, text: str) -> SeriesRequest:
        try:
            return resolve(self.target, text)
        except UncoreError as error:
            cause = str(error).removeprefix(f"cannot count {text}: ")
            obvious = cause == str(self.target.no_uncore())
            if (family := self.target.families.get(text.partition("/")[0])) and family.is_generic:
                cause = GENERIC_NOTE
            raise MissingError(cause if obvious else f"it needs {text}, and {cause}") from None

    def derived(self, entry: DerivedEntry, names: list[str], available: list[str]) -> Derived | None:
        """None where it has no formula for this chip, or one of its series is left out."""
        if not (value := for_chip(entry.formula, self.target.chip)):
            return None
        spelled = {name.lower(): name for name in (TIME, *names)}
        formula = parse_formula(rename_variables(value.text(), lambda name: spelled.get(name.lower(), name)))
        inputs = {name: name for name in formula.variables if name != TIME}
        for name in inputs:
            if name not in names:
                raise value.error(f"{name} is not a series.{nearest(name, names)}{choices(list(spelled.values()))}")
        if not formula.variables:
            raise value.error(f"the formula of {entry.name} uses no series.")
        inputs = inputs or {available[0]: available[0]}
        return Derived(entry.name, formula.text, entry.unit, inputs) if set(inputs) <= set(available) else None
