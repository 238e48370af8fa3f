"""`uncore-trace record`"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.measuring import add_run_arguments, measure
from uncore_plugin.cli.options import add_output, add_selection, request_from, tell

if TYPE_CHECKING:
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.caller import Caller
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
    from uncore_plugin.trace.format.folder import expand_output

    folder = expand_output(arguments.output)
    if arguments.sample_addresses is None and arguments.sample_period is not None:
        raise UsageError("--sample-period has no effect without --sample-addresses.")
    if arguments.sample_addresses is not None and arguments.command in ([], ["--"]):
        raise UsageError("--sample-addresses needs a command, after --.")

    def prepare(plan: Plan, command: int, owner: Caller | None) -> Recording:
        from uncore_plugin.record.recording import Recording

        if arguments.sample_addresses is None:
            return Recording(plan, folder, force=arguments.force, command=command, owner=owner)
        from uncore_plugin.record.producers.addresses import ProfiledRecording, Profiler

        profiler = Profiler(plan, arguments.sample_addresses, arguments.sample_period)
        return ProfiledRecording(plan, profiler, folder, force=arguments.force, command=command, owner=owner)

    request = replace(request_from(arguments, arguments.interval), spin=arguments.spin)
    return measure(arguments, request, arguments.output, prepare, lambda *result: _conclude(folder, *result))


def _conclude(folder: Path, recording: Recording, status: Status) -> None:
    for warning in status.warnings:
        if warning not in recording.plan.notes:
            tell(warning)
    for lane, shares in zip(recording.header.lanes, status.coverage, strict=True):
        for member in (member for member, share in zip(lane.members, shares, strict=True) if share == 0):
            tell(f"{member.otf2_name} was not counted: it never got a counter.")
    losses = [f"{status.missed_ticks} ticks missed"] if status.missed_ticks else []
    losses += [f"{status.dropped_samples} samples dropped"] if status.dropped_samples else []
    remark = f" ({' and '.join(losses)}, which leaves the totals right)" if losses else ""
    tell(f"wrote {len(recording.plan.series)} series to {folder / 'traces.otf2'}{remark}")
