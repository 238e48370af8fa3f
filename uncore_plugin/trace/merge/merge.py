"""Joins recordings, and at most one trace of another tool, into one archive. One recording is open at a time."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uncore_plugin import __version__
from uncore_plugin._errors import UncoreError, UsageError, reason
from uncore_plugin.trace.format.addresses import FILE_NAME as ADDRESSES
from uncore_plugin.trace.format.branches import FILE_NAME as BRANCHES
from uncore_plugin.trace.format.draft import discard_draft, install, new_draft
from uncore_plugin.trace.format.folder import check_folder, claim_folder, remove_journals
from uncore_plugin.trace.format.members import FORMAT_VERSION
from uncore_plugin.trace.format.run import Run, joined_run
from uncore_plugin.trace.merge.alignment import Base, Placement, Timing, among_themselves, describe, timing_of
from uncore_plugin.trace.merge.archive import MergedArchive
from uncore_plugin.trace.otf2.constants import PROPERTY_PREFIX, UNDEFINED_64
from uncore_plugin.trace.read.files import about_folder, about_others, find_anchor, traces_in
from uncore_plugin.trace.read.notes import about_jobs, run_of
from uncore_plugin.trace.read.reader import Progress, TraceReader, no_progress

_SUMMED = ("MISSED_TICKS", "TICKS", "DROPPED_SAMPLES")
_TRUE_IF_ANY = ("SIMULATED", "RECOVERED")
_KEPT_IF_EQUAL = ("BACKEND", "INTERVAL_NS", "FREEZE")
_OF_THE_WHOLE = ("FORMAT_VERSION", "WARNINGS", "TIME_AXIS")
_MOST_WARNINGS, _LONGEST_WARNING = 30, 1000
"""OTF2 keeps all properties in 256 KiB."""


@dataclass(frozen=True)
class Merged:
    traces: int
    hosts: int
    simulated: bool
    statement: str
    warnings: Sequence[str]


@dataclass
class _Survey:
    """What is known of the inputs before anything is written."""

    base: Path | None = None
    timings: list[Timing] = field(default_factory=list)
    hosts: set[str] = field(default_factory=set)
    properties: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    hosts_by_warning: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(default_factory=list)
    runs: list[tuple[str, Run | None]] = field(default_factory=list)

    def add(self, trace: TraceReader) -> None:
        locations = trace.definitions.locations.values()
        for location in locations:
            trace.count_events(location)
        hosts = list(dict.fromkeys(location.host for location in locations))
        if _is_recording(trace):
            self.timings.append(timing_of(trace))
            self.hosts.update(hosts)
            self.runs.append((hosts[0] if len(hosts) == 1 else "", run_of(trace)))
        elif self.base:
            raise UsageError(
                f"cannot merge {self.base} and {trace.anchor}: neither is a recording of uncore-trace alone. "
                "Recordings can be added to one trace of another tool, not to two."
            )
        else:
            self.base = trace.anchor
        for name in (*_SUMMED, *_TRUE_IF_ANY, *_KEPT_IF_EQUAL):
            self.properties[name].append(trace.simulated if name == "SIMULATED" else trace.own_property(name))
        stored = trace.own_property("WARNINGS")
        for warning in stored if isinstance(stored, list) else ():
            self.hosts_by_warning[str(warning)[:_LONGEST_WARNING]] += hosts if len(hosts) == 1 else []
        self.notes += [f"{trace.anchor}: {note}" for note in about_folder(trace.anchor)]
        if (trace.anchor.parent / ADDRESSES).exists():
            self.notes.append("Address profiles are not merged: they stay beside each recording.")
        if (trace.anchor.parent / BRANCHES).exists():
            self.notes.append("Branch profiles are not merged: they stay beside each recording.")

    def warnings(self) -> list[str]:
        found = list(dict.fromkeys(self.notes))
        for warning, named in self.hosts_by_warning.items():
            hosts = list(dict.fromkeys(named))
            others = f" and {len(hosts) - 1} more" if len(hosts) > 1 else ""
            found.append(f"On {hosts[0]}{others}: {warning}" if hosts else warning)
        if len(found) > _MOST_WARNINGS:
            found[_MOST_WARNINGS:] = [f"{len(found) - _MOST_WARNINGS} more warnings are in the nodes' own traces."]
        return found

    def merged_properties(self) -> dict[str, str]:
        found: dict[str, Any] = {"FORMAT_VERSION": FORMAT_VERSION, "VERSION": __version__, "WARNINGS": self.warnings()}
        found |= {name: sum(n for n in self.properties[name] if isinstance(n, int)) for name in _SUMMED}
        found |= {name: True in self.properties[name] for name in _TRUE_IF_ANY}
        for name in _KEPT_IF_EQUAL:
            values = [value for value in self.properties[name] if value is not None]
            if values and values.count(values[0]) == len(values):
                found[name] = values[0]
        found |= run.properties if (run := joined_run(self.runs)) else {}
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in found.items()}


def _is_recording(trace: TraceReader) -> bool:
    """Whether it holds nothing but what we write, so that it can be written again."""
    axis, clock = trace.own_property("TIME_AXIS"), trace.definitions
    return (
        trace.own_property("FORMAT_VERSION") is not None
        and not (isinstance(axis, dict) and axis.get("other_tool"))
        and clock.resolution == 10**9
        and clock.realtime_ns is not None
        and trace.definition_count == sum(map(len, clock.rows.values()))
    )


def _anchors(paths: Iterable[Path], output: Path) -> Iterator[Path]:
    """A folder that is no trace itself stands for the traces in it."""
    for path in paths:
        inner = [each for each in traces_in(path) if each.resolve() != output.resolve()]
        for anchor in map(find_anchor, inner or [path]):
            if output.resolve() == anchor.parent.resolve():
                raise UsageError(f"cannot merge into {output}, which holds one of the inputs. Choose another folder.")
            yield anchor


def _refuse_repeats(timings: Iterable[Timing]) -> None:
    seen: dict[tuple[object, ...], Path] = {}
    for each in timings:
        if (key := (each.hosts, each.start, each.date)) in seen:
            raise UsageError(f"{seen[key]} and {each.path} are the same recording. Name it once.")
        seen[key] = each.path


def _clock(survey: _Survey, placements: Sequence[Placement], base: TraceReader | None) -> tuple[int, int, int, int]:
    """Resolution, offset, length and date of an axis that spans everything."""
    spans = [(p(each.start), p(each.start + each.length)) for p, each in zip(placements, survey.timings, strict=True)]
    survey.notes += () if base else about_jobs(spans, [run for _, run in survey.runs])
    if base:
        spans.append((base.definitions.offset, base.definitions.offset + base.definitions.length))
    first, last = min(start for start, _ in spans), max(end for _, end in spans)
    if not 0 <= first <= last < UNDEFINED_64:
        raise UncoreError("cannot merge: a recording lies outside what the other's clock can show. Try --align start.")
    resolution = base.definitions.resolution if base else 10**9
    date = survey.timings[0].date - (spans[0][0] - first) * 10**9 // resolution if base else first
    if base and base.definitions.realtime_ns is not None:
        date = base.definitions.realtime_ns - (base.definitions.offset - first) * 10**9 // resolution
    return resolution, first, last - first, date


def merge(
    paths: Sequence[Path],
    output: Path,
    *,
    force: bool = False,
    by_start: bool = False,
    progress: Progress = no_progress,
) -> Merged:
    anchors = list(_anchors(paths, output))
    survey = _Survey(notes=[note for path in paths for note in about_others(path, but=output)])
    for done, anchor in enumerate(anchors):
        progress("Checking", done / len(anchors))
        with TraceReader(anchor) as trace:
            survey.add(trace)
    if not survey.timings:
        raise UsageError(f"{survey.base} is not a recording of uncore-trace alone, so there is nothing to add to it.")
    _refuse_repeats(survey.timings)
    with ExitStack() as stack:
        base = stack.enter_context(TraceReader(survey.base)) if survey.base else None
        axis = Base(base, survey.hosts) if base else None
        if axis:
            placements = [axis.place(timing, by_start) for timing in survey.timings]
            survey.notes += axis.notes()
            survey.hosts = {*axis.strangers, *(location.host for location in axis.clock.locations.values())}
        else:
            placements = among_themselves(survey.timings, by_start)
        clock = _clock(survey, placements, base)
        time_axis = {**describe(placements), "other_tool": base is not None}
        archive = MergedArchive(stack.enter_context(_replacing(output, force)), axis, clock)
        for done, (timing, placement) in enumerate(zip(survey.timings, placements, strict=True)):
            progress("Merging", done / len(placements))
            with TraceReader(timing.path) as trace:
                archive.add(trace, placement, _facts_of_host(trace))
        archive.finish({**survey.merged_properties(), "TIME_AXIS": json.dumps(time_axis)})
    simulated = True in survey.properties["SIMULATED"]
    return Merged(len(anchors), len(survey.hosts), simulated, time_axis["statement"], survey.warnings())


@contextmanager
def _replacing(output: Path, force: bool) -> Iterator[Path]:
    """The folder to write in. What `output` holds stays unless all goes well."""
    claim_folder(output, force)
    try:
        draft = new_draft(output)
        try:
            yield draft
            check_folder(output, force)  # a recording may have begun there meanwhile
            install(draft)
            remove_journals(output)
        finally:
            discard_draft(draft)
    except OSError as error:
        raise UncoreError(f"cannot write to {output}: {reason(error)}.") from error


def _facts_of_host(trace: TraceReader) -> dict[str, str]:
    """A recording's archive properties. In a trace that was merged before, its hosts have them already."""
    if trace.own_property("TIME_AXIS"):
        return {}
    return {
        name: value
        for name, value in trace.properties.items()
        if name.removeprefix(PROPERTY_PREFIX) not in _OF_THE_WHOLE
    }
