"""`uncore-trace export`."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.options import tell
from uncore_plugin.cli.reading import add_force, add_trace, output_path, part_from, progress_bar, writing

if TYPE_CHECKING:
    from uncore_plugin.analysis.selection import Part
    from uncore_plugin.trace.read.reader import Progress

_DEFAULT_OUTPUTS = {
    "csv": "-",
    "folded": "-",
    "parquet": "uncore-trace-{DATE}.parquet",
    "perfetto": "uncore-trace-{DATE}.json",
}
_FORMATS = {
    ".csv": "csv",
    ".folded": "folded",
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
    ".json": "perfetto",
}
_WITHOUT_STACKS = "The call-stack samples are left out of this format. --format folded has them."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace(parser)
    parser.add_argument(
        "--format", type=str.lower, choices=_DEFAULT_OUTPUTS, help="(default: by FILE's ending, or csv)"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="- is standard output, which is the default for text")
    parser.add_argument("--by-time", action="store_true", help="weigh folded stacks by time, not by the first counter")
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin._units import printable

    by_ending = _FORMATS.get(os.path.splitext(arguments.output or "")[1].lower())
    kind = arguments.format or by_ending or "csv"
    if arguments.by_time and kind != "folded":
        raise UsageError("--by-time has no effect without --format folded.")
    part = part_from(arguments)
    output = _DEFAULT_OUTPUTS[kind] if arguments.output is None else arguments.output
    path = None if output == "-" else output_path(output, arguments.force)
    with progress_bar(quiet=path is None and sys.stdout.isatty()) as progress:
        if kind == "folded":
            messages = _fold(arguments, part, path, progress)
        else:
            messages = _stream(kind, arguments.trace, part, path, progress)
    for message in messages:
        tell(printable(message))
    if path:
        tell(f"wrote {path}" if kind == by_ending else f"wrote {path} in the format {kind}, whatever its name suggests")
    return 0


def _stream(kind: str, trace: Path, part: Part, path: Path | None, progress: Progress) -> list[str]:
    from uncore_plugin._units import SIMULATED
    from uncore_plugin.trace.read.notes import about_archive
    from uncore_plugin.trace.read.reader import TraceReader

    write = getattr(import_module(f"uncore_plugin.report.export.{kind}"), f"write_{kind}")
    with TraceReader(trace) as archive:
        part.check(archive)
        with writing(path) as out:
            write(archive, part, out, progress)
    left_out = [_WITHOUT_STACKS] if archive.definitions.rows["CallingContext"] else []
    return [*([SIMULATED] if archive.simulated else []), *about_archive(archive), *left_out]


def _fold(arguments: argparse.Namespace, part: Part, path: Path | None, progress: Progress) -> list[str]:
    from uncore_plugin._units import SIMULATED
    from uncore_plugin.analysis.loading import load
    from uncore_plugin.analysis.results import Results
    from uncore_plugin.report.export.folded import write_folded

    data = load(arguments.trace, part, progress)
    with writing(path) as out:
        messages = write_folded(Results(data, progress, "path", fitted=not arguments.by_time), out, arguments.by_time)
    return [*([SIMULATED] if data.simulated else []), *messages]
