"""`uncore-trace record`"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.measuring import add_run_arguments, job_from
from uncore_plugin.cli.options import add_output, add_selection, request_from, tell

if TYPE_CHECKING:
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.job.job import Job
    from uncore_plugin.record.producers.producer import Producer
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.trace.format.chunks import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("-I", "--interval", default="10ms", metavar="TIME", help="us, ms or s (default: 10ms)")
    parser.add_argument("--spin", action="store_true", help="busy-wait for ticks: takes a CPU on each package")
    parser.add_argument(
        "--sample-addresses", nargs="?", const="auto", metavar="EVENT",
        help="also find the command's hottest addresses (default: on cycles, or else cpu-clock)",
    )  # fmt: skip
    parser.add_argument("--sample-period", type=int, metavar="N", help="take an address sample every N events")
    add_output(parser)
    add_run_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.record.job.job import run_job

    job = job_from(arguments, replace(request_from(arguments, arguments.interval), spin=arguments.spin))
    if arguments.sample_addresses is None and arguments.sample_period is not None:
        raise UsageError("--sample-period has no effect without --sample-addresses.")
    if arguments.sample_addresses is not None and not job.words:
        raise UsageError("--sample-addresses needs a command, after --.")
    job = replace(job, samples_addresses=arguments.sample_addresses is not None)
    return run_job(job, Tracing(arguments, job))


class Tracing:
    """The measurement that writes a trace."""

    def __init__(self, arguments: argparse.Namespace, job: Job) -> None:
        from uncore_plugin.trace.format.folder import WorkingFolderGone, expand_name, expand_output, spare_folder

        self._arguments = arguments
        self._job = job
        self.purpose: str = arguments.output
        self._diverted = False
        try:
            self.folder = expand_output(arguments.output)
        except WorkingFolderGone:
            self.folder, self._diverted = spare_folder(Path(expand_name(arguments.output)).name), True
        self._absolute = self.folder.absolute()

    def prepare(self, plan: Plan, command: int) -> Recording:
        from uncore_plugin.record.producers.counters import CounterProducer
        from uncore_plugin.record.recording import Recording
        from uncore_plugin.record.storage import Output

        arguments = self._arguments
        if self._diverted:
            tell(f"the working folder was deleted, so the trace goes to {self.folder}.")
        self._counters = CounterProducer(plan, command)
        producers: list[Producer] = [self._counters]
        if arguments.sample_addresses is not None:
            from uncore_plugin.record.producers.addresses import AddressProducer

            producers.append(
                AddressProducer(plan, arguments.sample_addresses, arguments.sample_period, command=command)
            )
        return Recording(plan, producers, Output(self._absolute, arguments.force, self._job.caller))

    def conclude(self, recording: Recording, status: Status) -> None:
        for warning in status.warnings:
            if warning not in recording.plan.notes:
                tell(warning)
        for lane, shares in zip(self._counters.layouts, status.coverage, strict=True):
            for member in (member for member, share in zip(lane.members, shares, strict=True) if share == 0):
                tell(f"{member.otf2_name} was not counted: it never got a counter.")
        losses = [f"{status.missed_ticks} ticks missed"] if status.missed_ticks else []
        losses += [f"{status.dropped_samples} samples dropped"] if status.dropped_samples else []
        remark = f" ({' and '.join(losses)}, which leaves the totals right)" if losses else ""
        folder = recording.folder if recording.folder and recording.folder != self._absolute else self.folder
        tell(f"wrote {len(recording.plan.series)} series to {folder / 'traces.otf2'}{remark}")
