"""What `record` and `profile` share: their flags, and the measurement that writes a trace."""

from __future__ import annotations

import argparse
import os
import re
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
from uncore_plugin.record.stacks.settings import StackSettings
from uncore_plugin.trace.format.repetition import Repetition
from uncore_plugin.trace.format.ticks import missed_share

if TYPE_CHECKING:
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.job.job import Job
    from uncore_plugin.record.producers.producer import Producer
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.record.target import Target
    from uncore_plugin.trace.format.chunks import Status

_STACK_BYTES, _MOST_STACK_BYTES = 8192, 65528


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
    add("-b", "--branch-any", dest="branches", action="store_true", help="also sample the CPU's branch stack")
    add(
        "--sample-addresses", nargs="?", const="auto", metavar="EVENT",
        help="also find the command's hottest addresses (default: on cycles, or else cpu-clock)",
    )  # fmt: skip
    add("--sample-period", type=int, metavar="N", help="take an address sample every N events")
    add_output(parser)
    parser.set_defaults(output=default_output(os.environ))


def _stack_bytes(call_graph: str) -> int:
    found = re.fullmatch(r"fp|(dwarf)(?:, *([0-9]{1,9}))?", call_graph.strip().lower())
    if not found:
        raise UsageError(f"--call-graph takes fp, dwarf or dwarf,BYTES, not {call_graph!r}.")
    size = int(found[2] or _STACK_BYTES) if found[1] else 0
    if found[1] and not 0 < size <= _MOST_STACK_BYTES:
        raise UsageError(f"--call-graph dwarf copies from 1 to {_MOST_STACK_BYTES} bytes of a stack, not {size}.")
    return -(-size // 8) * 8


def _stack_settings(arguments: argparse.Namespace) -> StackSettings | None:
    if not (arguments.stacks or arguments.branches or arguments.call_graph is not None or arguments.freq is not None):
        return None
    if arguments.freq is not None and arguments.freq < 1:
        raise UsageError(f"-F needs a rate of at least 1, not {arguments.freq}.")
    size = 0 if arguments.call_graph is None else _stack_bytes(arguments.call_graph)
    return StackSettings(hertz=arguments.freq, stack_bytes=size, branches=arguments.branches)


def tracing_from(arguments: argparse.Namespace, *, any_markers: bool = False) -> Tracing:
    """`any_markers` collects them without -m too, where that is possible."""
    job = job_from(arguments, replace(request_from(arguments, arguments.interval), spin=arguments.spin))
    stacks = _stack_settings(arguments)
    if arguments.sample_addresses is None and arguments.sample_period is not None:
        raise UsageError("--sample-period has no effect without --sample-addresses.")
    if arguments.sample_addresses is not None and job.processes:
        raise UsageError("--sample-addresses cannot follow a running process. Use -g, and report --by line.")
    if arguments.sample_addresses is not None and not job.words:
        raise UsageError("--sample-addresses needs a command, after --.")
    if stacks and not (job.words or job.processes):
        raise UsageError("sampling call stacks needs a command after --, or a running process with -p.")
    job = replace(job, samples_addresses=arguments.sample_addresses is not None, samples_stacks=bool(stacks))
    takes_markers = arguments.markers or (any_markers and can_take_markers(job))
    marking = Marking(job, arguments.output, asked=arguments.markers) if takes_markers else None
    return Tracing(arguments, marking.job if marking else job, stacks, marking)


class Tracing:
    """The measurement that writes a trace."""

    def __init__(
        self, arguments: argparse.Namespace, job: Job, stacks: StackSettings | None, marking: Marking | None
    ) -> None:
        from uncore_plugin.trace.format.folder import WorkingFolderGone, expand_name, expand_output, spare_folder

        self._arguments = arguments
        self.job = job
        self._stacks = stacks
        self._marking = marking
        self.tells_warnings = True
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
        self._counters = CounterProducer(plan, target)
        producers: list[Producer] = [self._counters]
        if arguments.sample_addresses is not None:
            from uncore_plugin.record.producers.addresses import AddressProducer

            producers.append(
                AddressProducer(plan, arguments.sample_addresses, arguments.sample_period, command=target.command)
            )
        if self._stacks:
            from uncore_plugin.record.producers.stacks import StackProducer

            producers.append(stacks := StackProducer(plan.machine, self._stacks, target))
        output = Output(self._absolute, arguments.force, self.job.caller, self._properties)
        if not (marking := self._marking):
            return Recording(plan, producers, output)
        recording = marking.recording(plan, producers, output)
        if self._stacks:
            recording.warn_of(lambda: marking.about_libraries(stacks.mapped_files))
        return recording

    def salvage(self, recording: Recording, failure: TraceNotBuilt) -> None:
        """The journal stays in the trace's folder, as the failure says."""
        self.has_begun = True

    def conclude(self, recording: Recording, status: Status) -> None:
        self.has_begun = True
        for warning in status.warnings if self.tells_warnings else ():
            if warning not in recording.plan.notes:
                tell(warning)
        for lane, shares in zip(self._counters.layouts, status.coverage, strict=True):
            for member in (member for member, share in zip(lane.members, shares, strict=True) if share == 0):
                tell(f"{member.otf2_name} was not counted: it never got a counter.")
        losses = [missed_share(status.missed_ticks, status.ticks)] if status.missed_ticks else []
        losses += [f"{status.dropped_samples:,} samples dropped"] if status.dropped_samples else []
        remark = f" ({'; '.join(losses)}: the totals are right, but coarser in time)" if losses else ""
        folder = recording.folder if recording.folder and recording.folder != self._absolute else self.folder
        self.written = folder
        stacks = " and the call stacks" if self._stacks else ""
        tell(f"wrote {len(recording.plan.series)} series{stacks} to {folder / 'traces.otf2'}{remark}")
