"""`uncore-trace stat`"""

from __future__ import annotations

import argparse
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uncore_plugin._durations import format_duration
from uncore_plugin._errors import UncoreError, UsageError, reason
from uncore_plugin.cli.marking import Marking, add_marker_argument
from uncore_plugin.cli.measuring import add_repeat, add_run_arguments, job_from, runs_from
from uncore_plugin.cli.options import add_selection, request_from

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from uncore_plugin.analysis.summary import Summary
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.job.job import Measurement
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.record.target import Target
    from uncore_plugin.trace.format.chunks import Status

    _OnTotals = Callable[[Summary, Plan], None]

_SHORTEST_INTERVAL_NS = 1_000_000
_MOST_REGIONS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("-I", "--interval", metavar="TIME", help="also show a table for every interval, such as 1s")
    parser.add_argument("--json", action="store_true", help="print the totals as `report --json` does")
    add_marker_argument(parser, "also print the regions that the command marks")
    add_repeat(parser)
    add_run_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    request = request_from(arguments, arguments.interval or "100ms")
    if request.interval_ns < _SHORTEST_INTERVAL_NS:
        raise UsageError(f"stat takes intervals from {format_duration(_SHORTEST_INTERVAL_NS)}. Use record for shorter.")
    from uncore_plugin.record.job.job import repeat_job, run_job

    runs, summaries = runs_from(arguments), list["Summary"]()

    def on_totals(summary: Summary, plan: Plan) -> None:
        summaries.append(summary)
        if len(summaries) == runs:
            _print_totals(summaries, plan, arguments.json)

    with ExitStack() as screen, ExitStack() as files:
        measurement: Measurement = _Totals(arguments, screen, on_totals)
        job = job_from(arguments, replace(request, interval_ns=_SHORTEST_INTERVAL_NS) if arguments.markers else request)
        if arguments.markers:
            marking = Marking(job, _Regions.purpose, asked=True)
            job, measurement = marking.job, _Regions(arguments, screen, files, marking, request.interval_ns, on_totals)
        return run_job(job, measurement) if runs == 1 else repeat_job(job, [measurement] * runs)


class _Totals:
    """The measurement that prints tables."""

    purpose = "stat"

    def __init__(self, arguments: argparse.Namespace, screen: ExitStack, on_totals: _OnTotals) -> None:
        self._arguments = arguments
        self._on_totals = on_totals
        self._screen = screen

    def prepare(self, plan: Plan, target: Target) -> Recording:
        from uncore_plugin.analysis.live import LiveTotals
        from uncore_plugin.record.producers.counters import CounterProducer
        from uncore_plugin.record.recording import Recording

        self._totals = LiveTotals(plan, _display(self._arguments, self._screen))
        return Recording(plan, [CounterProducer(plan, target)], sinks=[self._totals])

    def conclude(self, recording: Recording, status: Status) -> None:
        self._screen.close()
        self._on_totals(self._totals.total(status), recording.plan)


class _Regions:
    """The measurement that prints regions too. Dividing counts among them takes a whole trace, which is not kept."""

    purpose = "stat -m"

    def __init__(
        self,
        arguments: argparse.Namespace,
        screen: ExitStack,
        files: ExitStack,
        marking: Marking,
        period_ns: int,
        on_totals: _OnTotals,
    ) -> None:
        self._on_totals = on_totals
        self._arguments = arguments
        self._screen = screen
        self._files = files
        self._marking = marking
        self._period_ns = period_ns

    def prepare(self, plan: Plan, target: Target) -> Recording:
        from tempfile import TemporaryDirectory

        from uncore_plugin.analysis.live import LiveTotals
        from uncore_plugin.record.producers.counters import CounterProducer
        from uncore_plugin.record.storage import Output

        try:
            folder = self._files.enter_context(TemporaryDirectory(prefix="uncore-trace-", ignore_cleanup_errors=True))
        except OSError as error:
            raise UncoreError(f"cannot make a folder for the markers: {reason(error)}. Set TMPDIR.") from error
        self._folder = Path(folder, "trace").absolute()
        display = _display(self._arguments, self._screen)
        sinks = [LiveTotals(plan, display, self._period_ns)] if display else []
        return self._marking.recording(plan, [CounterProducer(plan, target)], Output(self._folder), sinks)

    def conclude(self, recording: Recording, status: Status) -> None:
        from uncore_plugin.analysis.loading import load
        from uncore_plugin.analysis.results import Results
        from uncore_plugin.analysis.selection import Part

        self._screen.close()
        summary = Results(load(recording.folder or self._folder, Part())).summary
        self._files.close()
        self._on_totals(summary, recording.plan)


def _print_totals(summaries: Sequence[Summary], plan: Plan, as_json: bool) -> None:
    from uncore_plugin.analysis.repeats import mean_summary, repeats_as_json, runs_of
    from uncore_plugin.report.changes import spread_table
    from uncore_plugin.report.terminal.render import render_tables, show

    repeated = len(summaries) > 1
    summary = mean_summary(summaries) if repeated else summaries[0]
    if as_json:
        import json

        print(json.dumps(summary.as_json() | (repeats_as_json(summaries) if repeated else {}), indent=2), flush=True)
        return
    unsaid = [warning for warning in summary.warnings if warning not in plan.notes]
    kind = f"means of {len(summaries)} runs" if repeated else "totals"
    _print(replace(summary, warnings=unsaid), f"{plan.machine.host}: {kind} of {summary.duration_s:.3f} s")
    if repeated:
        print()
        show(render_tables([spread_table(runs_of(summaries), _MOST_REGIONS)]))


def _print(summary: Summary, title: str) -> None:
    from uncore_plugin.report.terminal.render import render, show

    show(render(summary, title, _MOST_REGIONS))
    sys.stdout.flush()


def _display(arguments: argparse.Namespace, screen: ExitStack) -> Callable[[Summary, float], None] | None:
    """A table redrawn in place would garble a command's own output, so then the tables follow one another."""
    if not arguments.interval or arguments.json:
        return None
    from rich.live import Live

    from uncore_plugin.report.terminal.render import render

    in_place = sys.stdout.isatty() and not arguments.command
    live = screen.enter_context(Live(auto_refresh=False, transient=True)) if in_place else None

    def display(summary: Summary, seconds: float) -> None:
        title = f"The interval up to {seconds:.3f} s"
        if live:
            live.update(render(summary, title), refresh=True)
        else:
            _print(summary, title)
            print(flush=True)

    return display
