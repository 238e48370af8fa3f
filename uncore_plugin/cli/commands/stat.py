"""`uncore-trace stat`"""

from __future__ import annotations

import argparse
import os
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uncore_plugin._durations import format_duration
from uncore_plugin._errors import TraceNotBuilt, UncoreError, UsageError, reason
from uncore_plugin.cli.marking import Marking, add_marker_argument
from uncore_plugin.cli.measuring import add_repeat, add_run_arguments, job_from, runs_from
from uncore_plugin.cli.options import add_selection, request_from
from uncore_plugin.cli.printing import Printer
from uncore_plugin.cli.streams import told_not_raised
from uncore_plugin.cli.watching import Watching, add_watching_arguments

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from uncore_plugin.analysis.summary.summary import Summary
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.job.job import Job, Measurement
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.record.target import Target
    from uncore_plugin.trace.format.chunks import Status

    _OnTotals = Callable[[Summary, Plan], None]

_SHORTEST_INTERVAL_NS = 1_000_000
_MOST_REGIONS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--json", action="store_true", help="print the totals as `report --json` does")
    add_marker_argument(parser, "also print the regions that the command marks")
    add_repeat(parser)
    add_watching_arguments(parser)
    add_run_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    watching = Watching(arguments)
    request = request_from(arguments, watching.interval)
    if request.interval_ns < _SHORTEST_INTERVAL_NS:
        raise UsageError(f"stat takes intervals from {format_duration(_SHORTEST_INTERVAL_NS)}. Use record for shorter.")
    from uncore_plugin.record.job.job import repeat_job, run_job

    runs = runs_from(arguments)
    latest: list[tuple[Summary, Plan]] = []
    finished: list[tuple[Summary, Plan]] = []

    def on_totals(summary: Summary, plan: Plan) -> None:
        if runs > 1:
            latest.append((summary, plan))
        elif watching.prints_totals:
            _print_totals(watching.printer, [summary], plan, arguments.json)

    def on_finished() -> None:
        finished.extend(latest)
        latest.clear()

    with closing(watching.printer), closing(watching), ExitStack() as files:
        job = job_from(arguments, request)
        measurement: Measurement = _Totals(watching, on_totals)
        if arguments.markers:
            measurement = regions = _Regions(watching, files, job, on_totals)
            job = regions.job
        if runs == 1:
            return run_job(job, measurement)
        try:
            return repeat_job(job, [measurement] * runs, on_finished)
        finally:
            # A run that failed would spoil the means. It is shown only if there is no other.
            if shown := finished or latest:
                with told_not_raised():
                    _print_totals(watching.printer, [each for each, _ in shown], shown[0][1], arguments.json)


class _Totals:
    """The measurement that prints tables."""

    def __init__(self, watching: Watching, on_totals: _OnTotals) -> None:
        self.purpose = f"stat {watching.destinations}"
        self._watching = watching
        self._on_totals = on_totals

    def prepare(self, plan: Plan, target: Target) -> Recording:
        from uncore_plugin.record.producers.counters import CounterProducer
        from uncore_plugin.record.recording import Recording

        self._totals = self._watching.start(plan)
        return Recording(plan, [CounterProducer(plan, target)], sinks=[self._totals])

    def conclude(self, recording: Recording, status: Status) -> None:
        with self._watching.ending(status):
            self._on_totals(self._totals.total(status), recording.plan)

    def salvage(self, recording: Recording, failure: TraceNotBuilt) -> None:
        raise AssertionError("it writes no trace")


class _Regions:
    """The measurement that prints regions too. Dividing counts among them takes a whole trace, which is not kept."""

    def __init__(self, watching: Watching, files: ExitStack, job: Job, on_totals: _OnTotals) -> None:
        self.purpose = f"stat -m {watching.destinations}"
        self._on_totals = on_totals
        self._watching = watching
        self._files = files
        self._period_ns = job.request.interval_ns
        finer = replace(job, request=replace(job.request, interval_ns=_SHORTEST_INTERVAL_NS))
        self._marking = Marking(finer, self.purpose, asked=True)
        self.job = self._marking.job

    def prepare(self, plan: Plan, target: Target) -> Recording:
        from shutil import rmtree
        from tempfile import mkdtemp

        from uncore_plugin.record.producers.counters import CounterProducer
        from uncore_plugin.record.storage import Output

        try:
            folder = mkdtemp(prefix="uncore-trace-")
        except OSError as error:
            raise UncoreError(f"cannot make a folder for the markers: {reason(error)}. Set TMPDIR.") from error
        self._files.callback(rmtree, folder, ignore_errors=True)
        self._folder = Path(folder, "trace").absolute()
        totals = self._watching.start(plan, self._period_ns)
        sinks = [totals] if self._watching.wants_intervals else []
        return self._marking.recording(plan, [CounterProducer(plan, target)], Output(self._folder), sinks)

    def conclude(self, recording: Recording, status: Status) -> None:
        from uncore_plugin.analysis.hosts.results import Results
        from uncore_plugin.analysis.hosts.series_results import Settings
        from uncore_plugin.analysis.series.loading import load
        from uncore_plugin.analysis.series.selection import Part

        with self._watching.ending(status):
            summary = Results(
                load(recording.folder or self._folder, Part()), settings=Settings(peak=self._watching.peak)
            ).summary
            self._files.close()
            self._on_totals(summary, recording.plan)

    def salvage(self, recording: Recording, failure: TraceNotBuilt) -> None:
        """Prints the totals, which the journal gives without a trace, and keeps that for `recover`."""
        from uncore_plugin.analysis.live.intervals import LiveTotals
        from uncore_plugin.trace.format.journal import parse_journal

        self._files.pop_all()
        if caller := self.job.caller:
            for path in (self._folder.parent, *self._folder.parent.rglob("*"))[::-1]:
                with suppress(OSError):
                    os.chown(path, caller.user, caller.group, follow_symlinks=False)
        totals, status = LiveTotals(recording.plan, None, peak=self._watching.peak), recording.status()
        with failure.journal.open("rb") as journal:
            for chunk in parse_journal(journal)[1]:
                totals.write(chunk)
        status = replace(
            status, warnings=(*status.warnings, "The regions are left out, as there was no room for a trace.")
        )
        with self._watching.ending(status):
            self._on_totals(totals.total(status), recording.plan)


def _print_totals(printer: Printer, summaries: Sequence[Summary], plan: Plan, as_json: bool) -> None:
    from uncore_plugin.analysis.compare.repeats import mean_summary, repeats_as_json, runs_of
    from uncore_plugin.report.changes import spread_table
    from uncore_plugin.report.terminal.render import render, render_tables

    repeated = len(summaries) > 1
    summary = mean_summary(summaries) if repeated else summaries[0]
    if as_json:
        import json

        printer.text(json.dumps(summary.as_json() | (repeats_as_json(summaries) if repeated else {}), indent=2) + "\n")
    else:
        # The plan's notes were told at the start, on standard error. A file has not had them.
        warnings = [warning for warning in summary.warnings if warning not in plan.notes or not printer.stream]
        kind = f"means of {len(summaries)} runs" if repeated else "totals"
        title = f"{plan.machine.host}: {kind} of {summary.duration_s:.3f} s"
        printer.tables(render(replace(summary, warnings=warnings), title, _MOST_REGIONS))
        if repeated:
            printer.text("\n")
            printer.tables(render_tables([spread_table(runs_of(summaries), _MOST_REGIONS)]))
    printer.check()
