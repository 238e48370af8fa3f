"""`uncore-trace export`."""

from __future__ import annotations

import argparse

from uncore_plugin.cli.options import tell
from uncore_plugin.cli.reading import add_force, add_trace, output_path, part_from, progress_bar, writing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace(parser)
    parser.add_argument("--format", type=str.lower, choices=("csv",), default="csv")
    parser.add_argument("-o", "--output", metavar="FILE", help="CSV goes to standard output by default")
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.analysis import cautions
    from uncore_plugin.report.csv import write_csv
    from uncore_plugin.trace.reader import TraceReader

    part = part_from(arguments)
    path = output_path(arguments.output, arguments.force) if arguments.output else None
    with TraceReader(arguments.trace) as archive:
        part.check(archive)
        with progress_bar() as progress, writing(path) as out:
            write_csv(archive, part, out, progress)
    for message in [*([cautions.SIMULATED] if archive.simulated else []), *cautions.about_archive(archive)]:
        tell(message)
    return 0
