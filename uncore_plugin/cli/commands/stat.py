"""`uncore-trace stat`"""

from __future__ import annotations

import argparse
import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from uncore_plugin._durations import format_duration
from uncore_plugin._errors import UsageError
from uncore_plugin.cli.measuring import add_run_arguments, job_from
from uncore_plugin.cli.options import add_selection, request_from

if TYPE_CHECKING:
    from collections.abc import Callable

    from uncore_plugin.analysis.summary import Summary
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.record.target import Target
    from uncore_plugin.trace.format.chunks import Status

_SHORTEST_INTERVAL_NS = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("-I", "--interval", metavar="TIME", help="also show a table for every interval, such as 1s")
    parser.add_argument("--json", action="store_true", help="print the totals as `report --json` does")
    add_run_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    request = request_from(arguments, arguments.interval or "100ms")
    if request.interval_ns < _SHORTEST_INTERVAL_NS:
        raise UsageError(f"stat takes intervals from {format_duration(_SHORTEST_INTERVAL_NS)}. Use record for shorter.")
    from uncore_plugin.record.job.job import run_job

    with ExitStack() as screen:
        return run_job(job_from(arguments, request), _Totals(arguments, screen))


class _Totals:
    """The measurement that prints tables."""

    purpose = "stat"

    def __init__(self, arguments: argparse.Namespace, screen: ExitStack) -> None:
        self._arguments = arguments
        self._screen = screen

    def prepare(self, plan: Plan, target: Target) -> Recording:
        from uncore_plugin.analysis.live import LiveTotals
        from uncore_plugin.record.producers.counters import CounterProducer
        from uncore_plugin.record.recording import Recording

        live = self._arguments.interval and not self._arguments.json
        display = _display(self._screen, in_place=sys.stdout.isatty() and not self._arguments.command) if live else None
        self._totals = LiveTotals(plan, display)
        return Recording(plan, [CounterProducer(plan, target)], sinks=[self._totals])

    def conclude(self, recording: Recording, status: Status) -> None:
        self._screen.close()
        summary = self._totals.total(status)
        if self._arguments.json:
            import json

            print(json.dumps(summary.as_json(), indent=2), flush=True)
        else:
            unsaid = [warning for warning in summary.warnings if warning not in recording.plan.notes]
            _print(
                replace(summary, warnings=unsaid),
                f"{recording.plan.machine.host}: totals of {summary.duration_s:.3f} s",
            )


def _print(summary: Summary, title: str) -> None:
    from uncore_plugin.report.terminal.render import render, show

    show(render(summary, title))
    sys.stdout.flush()


def _display(screen: ExitStack, in_place: bool) -> Callable[[Summary, float], None]:
    """A table redrawn in place would garble a command's own output, so then the tables follow one another."""
    from rich.live import Live

    from uncore_plugin.report.terminal.render import render

    live = screen.enter_context(Live(auto_refresh=False, transient=True)) if in_place else None

    def display(summary: Summary, seconds: float) -> None:
        title = f"The interval up to {seconds:.3f} s"
        if live:
            live.update(render(summary, title), refresh=True)
        else:
            _print(summary, title)
            print(flush=True)

    return display
