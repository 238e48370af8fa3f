"""`uncore-trace record`"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from uncore_plugin.cli.measuring import add_repeat, add_run_arguments, runs_from
from uncore_plugin.cli.streams import told_not_raised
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
    repeated, finished = tracing.repeated(runs), list[None]()
    try:
        return repeat_job(tracing.job, repeated, lambda: finished.append(None))
    finally:
        if len(finished) > 1 and all(each.written for each in repeated[: len(finished)]):
            with told_not_raised():
                _tell_spread(repeated[0].written or tracing.folder, len(finished))


def _tell_spread(folder: Path, finished: int) -> None:
    from uncore_plugin.analysis.compare.repeated_traces import read_runs
    from uncore_plugin.analysis.series.selection import Part
    from uncore_plugin.analysis.summary.query import Query
    from uncore_plugin.report.changes import spread_table
    from uncore_plugin.report.terminal.render import render_tables, show

    show(render_tables([spread_table(read_runs(folder, Part(), Query(), most=finished)[0], top=5)]), sys.stderr)
