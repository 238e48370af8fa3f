"""`uncore-trace merge`."""

from __future__ import annotations

import argparse

from uncore_plugin.cli.options import add_output
from uncore_plugin.cli.reading import input_path, progress_bar
from uncore_plugin.cli.streams import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "traces",
        nargs="+",
        type=input_path,
        metavar="TRACE",
        help="recordings, or a folder of them, and at most one trace of Score-P or another tool",
    )
    add_output(parser)
    parser.add_argument(
        "--align",
        type=str.lower,
        choices=("clock", "start"),
        default="clock",
        help="place the traces by their clocks (the default), or line up their starts",
    )


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin._units import SIMULATED, printable
    from uncore_plugin.trace.format.draft import ANCHOR
    from uncore_plugin.trace.format.folder import expand_output
    from uncore_plugin.trace.merge.merge import merge

    output = expand_output(arguments.output)
    with progress_bar() as progress:
        by_start = arguments.align == "start"
        merged = merge(arguments.traces, output, force=arguments.force, by_start=by_start, progress=progress)
    for message in [*([SIMULATED] if merged.simulated else []), *merged.warnings, merged.statement]:
        tell(printable(message))
    tell(f"wrote {output / ANCHOR} (traces: {merged.traces}, hosts: {merged.hosts})")
    return 0
