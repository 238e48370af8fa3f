"""`uncore-trace export`."""

from __future__ import annotations

import argparse
import sys
from importlib import import_module

from uncore_plugin.cli.options import tell
from uncore_plugin.cli.reading import add_force, add_trace, output_path, part_from, progress_bar, writing

_DEFAULT_OUTPUTS = {"csv": "-", "parquet": "uncore-trace-{DATE}.parquet", "perfetto": "uncore-trace-{DATE}.json"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace(parser)
    parser.add_argument("--format", type=str.lower, choices=_DEFAULT_OUTPUTS, default="csv", help="(default: csv)")
    parser.add_argument("-o", "--output", metavar="FILE", help="- is standard output, which is the default for CSV")
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.report.units import SIMULATED, printable
    from uncore_plugin.trace.read.notes import about_archive
    from uncore_plugin.trace.read.reader import TraceReader

    write = getattr(import_module(f"uncore_plugin.report.export.{arguments.format}"), f"write_{arguments.format}")
    part = part_from(arguments)
    output = _DEFAULT_OUTPUTS[arguments.format] if arguments.output is None else arguments.output
    path = None if output == "-" else output_path(output, arguments.force)
    with TraceReader(arguments.trace) as archive:
        part.check(archive)
        with progress_bar(quiet=path is None and sys.stdout.isatty()) as progress, writing(path) as out:
            write(archive, part, out, progress)
    for message in [*([SIMULATED] if archive.simulated else []), *about_archive(archive)]:
        tell(printable(message))
    if path:
        tell(f"wrote {path}")
    return 0
