"""`uncore-trace export`."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module

from uncore_plugin.cli.options import tell
from uncore_plugin.cli.reading import add_force, add_trace, output_path, part_from, progress_bar, writing

_DEFAULT_OUTPUTS = {"csv": "-", "parquet": "uncore-trace-{DATE}.parquet", "perfetto": "uncore-trace-{DATE}.json"}
_FORMATS = {".csv": "csv", ".parquet": "parquet", ".parq": "parquet", ".pq": "parquet", ".json": "perfetto"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace(parser)
    parser.add_argument(
        "--format", type=str.lower, choices=_DEFAULT_OUTPUTS, help="(default: by FILE's ending, or csv)"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="- is standard output, which is the default for CSV")
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.report.units import SIMULATED, printable
    from uncore_plugin.trace.read.notes import about_archive
    from uncore_plugin.trace.read.reader import TraceReader

    by_ending = _FORMATS.get(os.path.splitext(arguments.output or "")[1].lower())
    kind = arguments.format or by_ending or "csv"
    write = getattr(import_module(f"uncore_plugin.report.export.{kind}"), f"write_{kind}")
    part = part_from(arguments)
    output = _DEFAULT_OUTPUTS[kind] if arguments.output is None else arguments.output
    path = None if output == "-" else output_path(output, arguments.force)
    with TraceReader(arguments.trace) as archive:
        part.check(archive)
        with progress_bar(quiet=path is None and sys.stdout.isatty()) as progress, writing(path) as out:
            write(archive, part, out, progress)
    for message in [*([SIMULATED] if archive.simulated else []), *about_archive(archive)]:
        tell(printable(message))
    if path:
        tell(f"wrote {path}" if kind == by_ending else f"wrote {path} in the format {kind}, whatever its name suggests")
    return 0
