"""`uncore-trace record`"""

from __future__ import annotations

import argparse
from pathlib import Path

from uncore_plugin._errors import UncoreError
from uncore_plugin.cli.measuring import add_repeat, add_run_arguments, runs_from
from uncore_plugin.cli.streams import tell
from uncore_plugin.cli.tracing import add_tracing_arguments, tracing_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tracing_arguments(parser, interval="10ms", call_graph="fp")
    add_repeat(parser)
    add_run_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.record.job.job import repeat_job, run_job

    tracing, runs = tracing_from(arguments), runs_from(arguments)
    if runs == 1:
        return run_job(tracing.job, tracing)
    repeated = tracing.repeated(runs)
    status = repeat_job(tracing.job, repeated)
    if not status and all(each.written for each in repeated):
        _tell_spread(repeated[0].written or tracing.folder)
    return status


def _tell_spread(folder: Path) -> None:
    from uncore_plugin.analysis.repeated_traces import read_runs
    from uncore_plugin.analysis.selection import Part
    from uncore_plugin.report.changes import spread_table
    from uncore_plugin.report.terminal.render import render_tables, show

    try:
        show(render_tables([spread_table(read_runs(folder, Part(), None)[0], top=5)]), stderr=True)
    except UncoreError as error:
        tell(str(error))  # the exit status stays the command's
