"""`uncore-trace record`"""

from __future__ import annotations

import argparse

from uncore_plugin.cli.measuring import add_run_arguments
from uncore_plugin.cli.tracing import add_tracing_arguments, tracing_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tracing_arguments(parser, interval="10ms", call_graph="fp")
    add_run_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.record.job.job import run_job

    tracing = tracing_from(arguments)
    return run_job(tracing.job, tracing)
