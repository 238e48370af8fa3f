"""What `record` and `profile` share: their flags, and the measurement that writes a trace."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uncore_plugin._errors import TraceNotBuilt, UsageError
from uncore_plugin.cli.marking import Marking, add_marker_argument, can_take_markers
from uncore_plugin.cli.measuring import job_from
from uncore_plugin.cli.options import add_output, add_selection, request_from
from uncore_plugin.cli.streams import tell
from uncore_plugin.record.launchers import default_output
from uncore_plugin.record.stacks import python
from uncore_plugin.record.stacks.settings import (
    LEAST_OBJECT_BYTES,
    USUAL_OBJECT_BYTES,
    SamplerSettings,
    check_period,
    stack_bytes_of,
)
from uncore_plugin.trace.format.repetition import Repetition
from uncore_plugin.trace.format.ticks import missed_share

if TYPE_CHECKING:
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.job.job import Job
    from uncore_plugin.record.producers.producer import Producer
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.record.target import Target
    from uncore_plugin.trace.format.chunks import Status


def add_tracing_arguments(parser: argparse.ArgumentParser, *, interval: str, call_graph: str) -> None:
    add_selection(parser)
    add = parser.add_argument
    add("-I", "--interval", default=interval, metavar="TIME", help="us, ms or s (default: %(default)s)")
    add("--spin", action="store_true", help="busy-wait for ticks: takes a CPU on each package")
    add_marker_argument(parser, "collect the regions that the command marks, also where profile sees no sign of them")
    add("-g", dest="stacks", action="store_true", help="sample call stacks, for figures by function and line")
    add(
        "--call-graph", metavar="fp|dwarf",
        help=f"follow frame pointers, or unwind; dwarf,N copies N bytes of stack (default: {call_graph})",
    )  # fmt: skip
    add("-F", "--freq", type=int, metavar="HZ", help="call stacks a second, of each thread (default: 997)")
    add(
        "--sample-on", action="append", default=[], metavar="EVENT",
        help="also sample by count of this, or with `time` of nothing (default: memory reads and the selected events)",
    )  # fmt: skip
    add("-c", "--count", type=int, metavar="N", help="a sample by count every N events (default: adapts to the rate)")
    add("--objects", action="store_true", help="also record allocations and data addresses, for figures by array")
    add(
        "--objects-from", type=int, metavar="BYTES",
        help=f"the size from which an allocation is an object (default: {USUAL_OBJECT_BYTES})",
    )  # fmt: skip
    add("-b", "--branch-any", dest="branches", action="store_true", help="also sample the CPU's branch stack")
    add(
        "--sample-addresses", nargs="?", const="auto", metavar="EVENT",
        help="also find the command's hottest addresses (default: on cpu-clock)",
    )  # fmt: skip
    add("--sample-period", type=int, metavar="N", help="take an address sample every N events")
    add_output(parser)
    parser.set_defaults(output=default_output(os.environ))


def _objects_from(arguments: argparse.Namespace) -> int | None:
    least: int | None = arguments.objects_from
    if least is not None and not LEAST_OBJECT_BYTES <= least < 2**60:
        raise UsageError(f"--objects-from needs a size of at least {LEAST_OBJECT_BYTES} bytes, not {least}.")
    return least or (USUAL_OBJECT_BYTES if arguments.objects else None)


def _sampler_settings(arguments: argparse.Namespace) -> SamplerSettings | None:
    objects_from = _objects_from(arguments)
    call_graph = "dwarf" if objects_from and arguments.call_graph is None else arguments.call_graph
    options = (call_graph, arguments.freq, arguments.count)
    stacks = bool(arguments.stacks or arguments.branches or arguments.sample_on) or options != (None, None, None)
    if arguments.sample_addresses is None and arguments.sample_period is not None:
        raise UsageError("--sample-period has no effect without --sample-addresses. For call stacks, use -c.")
    if not stacks and arguments.sample_addresses is None:
        return None
    if arguments.freq is not None and arguments.freq < 1:
        raise UsageError(f"-F needs a rate of at least 1, not {arguments.freq}.")
    check_period(arguments.count)
    check_period(arguments.sample_period)
    return SamplerSettings(
        stacks=stacks,
        hertz=arguments.freq,
        stack_bytes=0 if call_graph is None else stack_bytes_of(call_graph, "--call-graph"),
        branches=arguments.branches,
        sample_on=tuple(arguments.sample_on),
        period=arguments.count,
        addresses=arguments.sample_addresses,
        address_period=arguments.sample_period,
        objects_from=objects_from,
    )


def tracing_from(arguments: argparse.Namespace, *, any_markers: bool = False, tells_notes: bool = True) -> Tracing:
    """`any_markers` collects them without -m too, where that is possible."""
    job = job_from(arguments, replace(request_from(arguments, arguments.interval), spin=arguments.spin))
    sampling = _sampler_settings(arguments)
    has_objects = bool(sampling and sampling.objects_from)
    if has_objects and not can_take_markers(job):
        raise UsageError("--objects needs a command after --, as allocations are intercepted from a program's start.")
    if sampling and not (job.words or job.processes):
        what = "call stacks" if sampling.stacks else "addresses"
        raise UsageError(f"sampling {what} needs a command after --, or a running process with -p.")
    if sampling and sampling.stacks and not job.processes and python.should_ask(job.words, os.environ):
        job, sampling = replace(job, variables={python.VARIABLE: "1"}), sampling._replace(has_asked_python=True)
    job = replace(job, sampling=sampling, tells_notes=tells_notes)
    takes_markers = arguments.markers or has_objects or (any_markers and can_take_markers(job))
    marking = Marking(job, arguments.output, asked=arguments.markers) if takes_markers else None
    return Tracing(arguments, marking.job if marking else job, marking)


class Tracing:
    """The measurement that writes a trace."""

    def __init__(self, arguments: argparse.Namespace, job: Job, marking: Marking | None) -> None:
        from uncore_plugin.trace.format.folder import WorkingFolderGone, expand_name, expand_output, spare_folder

        self._arguments = arguments
        self.job = job
        self._marking = marking
        self.has_begun = False
        self.written: Path | None = None
        """The trace's folder, once it is complete."""
        self.purpose: str = arguments.output
        self._diverted = False
        try:
            self.folder = expand_output(arguments.output)
        except WorkingFolderGone:
            self.folder, self._diverted = spare_folder(Path(expand_name(arguments.output)).name), True
        self._absolute = self.folder.absolute()
        self._properties: Mapping[str, str] = {}

    def repeated(self, runs: int) -> list[Tracing]:
        """A measurement for each run. A folder that is taken is refused now, and not after some runs."""
        from uncore_plugin.trace.format.folder import check_folder

        name, copies = os.urandom(8).hex(), [copy(self) for _ in range(runs)]
        for run, each in enumerate(copies, 1):
            each.set_repetition(Repetition(name, run, runs))
            check_folder(each.folder, self._arguments.force)
        return copies

    def set_repetition(self, repetition: Repetition) -> None:
        self.folder, self._absolute = repetition.folder(self.folder), repetition.folder(self._absolute)
        self._properties = repetition.properties

    def prepare(self, plan: Plan, target: Target) -> Recording:
        from uncore_plugin.record.producers.counters import CounterProducer
        from uncore_plugin.record.recording import Recording
        from uncore_plugin.record.storage import Output

        arguments = self._arguments
        if self._diverted:
            tell(f"the working folder was deleted, so the trace goes to {self.folder}.")
        producers: list[Producer] = [CounterProducer(plan, target)]
        if self.job.sampling:
            from uncore_plugin.record.producers.stacks import SampleProducer

            producers.append(stacks := SampleProducer(plan, self.job.sampling, target))
        output = Output(self._absolute, arguments.force, self.job.caller, self._properties)
        if not (marking := self._marking):
            return Recording(plan, producers, output)
        recording = marking.recording(plan, producers, output, objects=stacks.objects if self.job.sampling else None)
        if self.job.sampling:
            recording.warn_of(lambda: marking.about_libraries(stacks.mapped_files))
        return recording

    def salvage(self, recording: Recording, failure: TraceNotBuilt) -> None:
        """The journal stays in the trace's folder, as the failure says."""
        self.has_begun = True

    def conclude(self, recording: Recording, status: Status) -> None:
        from uncore_plugin.trace.format.header import lanes_of

        self.has_begun = True
        for warning in status.warnings if self.job.tells_notes else ():
            if warning not in recording.plan.notes:
                tell(warning)
        lanes = zip(lanes_of(recording.plan), status.coverage, strict=True)
        members = [
            pair for lane, shares in lanes for pair in zip(lane.members, shares, strict=True) if not pair[0].role
        ]
        members = [(member, share) for member, share in members if share or not member.details.get("optional")]
        for member in (member for member, share in members if share == 0):
            tell(f"{member.otf2_name} was not counted: it never got a counter.")
        losses = [missed_share(status.missed_ticks, status.ticks)] if status.missed_ticks else []
        losses += [f"{status.dropped_samples:,} samples dropped"] if status.dropped_samples else []
        remark = f" ({'; '.join(losses)}: the totals are right, but coarser in time)" if losses else ""
        folder = recording.folder if recording.folder and recording.folder != self._absolute else self.folder
        self.written = folder
        has_stacks = bool(self.job.sampling and self.job.sampling.stacks)
        parts = [f"{len(members)} series"] * bool(members or not has_stacks) + ["the call stacks"] * has_stacks
        tell(f"wrote {' and '.join(parts)} to {folder / 'traces.otf2'}{remark}")
