"""What `record` and `stat` share: the flags for the command, and running a recording around it."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from uncore_plugin._durations import parse_duration
from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.cli.options import tell

if TYPE_CHECKING:
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.plan.request import Request
    from uncore_plugin.record.caller import Caller
    from uncore_plugin.record.job.command import Command
    from uncore_plugin.record.job.election import Collector
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.trace.format.chunks import Status

Prepare = Callable[["Plan", int, "Caller | None"], "Recording"]
"""Makes the recording from the plan, the command's process id and the owner of the output."""
Conclude = Callable[["Recording", "Status"], None]


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--duration", metavar="TIME", help="stop counting after this long; a command runs on")
    add("-D", "--delay", metavar="TIME", help="start paused and resume after this long; -1 waits for SIGUSR2")
    add("--command-only", action="store_true", help="count software events in the command only, not on all CPUs")
    add("--as-root", action="store_true", help="under sudo, keep the command and the output root's")
    add("command", nargs=argparse.REMAINDER, metavar="-- CMD", help="the command to measure")
    parser.epilog = "SIGUSR1 pauses and SIGUSR2 resumes. With a command, the exit status is the command's."


def measure(arguments: argparse.Namespace, request: Request, purpose: str, prepare: Prepare, conclude: Conclude) -> int:
    """Ranks of one node with the same `purpose` share one recording."""
    from uncore_plugin.record.job import command as commands
    from uncore_plugin.record.caller import sudo_caller
    from uncore_plugin.record.job.launchers import find_launch

    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    duration = None if arguments.duration is None else parse_duration(arguments.duration) / 1e9
    delay = None if arguments.delay == "-1" else parse_duration(arguments.delay or "0", "delay") / 1e9
    if arguments.command_only and not words:
        raise UsageError("--command-only needs a command, after --.")
    if words and not commands.exists(words[0]):
        tell(f"cannot run {words[0]}: command not found.")
        return commands.NOT_FOUND
    caller, collector = None if arguments.as_root else sudo_caller(), None
    if launch := find_launch(os.environ):
        from uncore_plugin.record.job.election import elect

        elected = elect(launch, repr((purpose, request)))
        if isinstance(elected, int):
            return commands.become(words, caller) if words and elected == 0 else elected
        collector = elected
    if words and not collector:  # a collector stands for all ranks of its node, so it counts on all CPUs
        request = replace(request, follow=("core", "cpu") if arguments.command_only else ("core",))
    elif arguments.command_only:
        request = replace(request, follow=("core", "cpu"))
    run = _Run(commands.Command(words, caller) if words else None, collector)
    run.start(request, lambda plan, pid: prepare(plan, pid, caller), paused=delay != 0, open_ended=duration is None)
    return run.finish(delay, duration, conclude)


class _Run:
    def __init__(self, command: Command | None, collector: Collector | None) -> None:
        self._command, self._collector = command, collector

    def start(
        self, request: Request, prepare: Callable[[Plan, int], Recording], paused: bool, open_ended: bool
    ) -> None:
        from uncore_plugin.plan.planner import make_plan
        from uncore_plugin.record.job.supervision import Supervisor, block_signals

        try:
            plan = make_plan(request)
            signals = block_signals()
            recording = prepare(plan, self._command.pid if self._command else 0)
            recording.start(paused)
        except BaseException as error:
            self._call_off(2 if isinstance(error, UsageError) else 1)
            raise
        self._supervisor = Supervisor(recording, self._command, signals)
        if self._collector:
            self._collector.announce()
        if plan.machine.simulated and plan.machine.chip:
            tell(f"simulating {plan.machine.chip.name}: the uncore counts are invented.")
        for note in plan.notes:
            tell(note)
        if self._command:
            self._command.release()
        elif open_ended:
            tell("counting until Ctrl-C or SIGTERM.")

    def _call_off(self, status: int) -> None:
        if self._command:
            self._command.cancel()
        if self._collector:
            self._collector.announce(status)
            while not self._collector.all_have_ended():
                time.sleep(0.01)

    def finish(self, delay: float | None, duration: float | None, conclude: Conclude) -> int:
        supervisor, recording = self._supervisor, self._supervisor.recording
        others = self._collector.all_have_ended if self._collector else lambda: True
        try:
            try:
                if delay and supervisor.wait(delay, others):
                    recording.resume()
                supervisor.wait(duration, others)
            finally:
                status = recording.stop()
            conclude(recording, status)
        except UncoreError as error:
            if not self._command:
                raise
            tell(str(error))  # the exit status stays the command's
        if not self._command:
            return 0
        supervisor.wait(None, others)
        return self._command.status or 0
