"""`uncore-trace plot`."""

from __future__ import annotations

import argparse

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.options import tell
from uncore_plugin.cli.reading import add_force, add_trace, output_path, part_from, progress_bar, writing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace(parser)
    parser.add_argument("-o", "--output", default="uncore-trace-{DATE}.png", metavar="FILE", help="a .png or .svg file")
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin._extras import need
    from uncore_plugin._units import printable
    from uncore_plugin.analysis.loading import load
    from uncore_plugin.analysis.results import Results
    from uncore_plugin.report.plot.figure import write_plot

    path = output_path(arguments.output, arguments.force)
    kind = path.suffix.lower().lstrip(".")
    if kind not in ("png", "svg"):
        raise UsageError(f"cannot tell what to draw from the name {path}. End it in .png or .svg.")
    need("matplotlib", "plot")
    with progress_bar() as progress:
        results = Results(load(arguments.trace, part_from(arguments), progress), progress)
        warnings = results.summary.warnings
        with writing(path) as out:
            left_out = write_plot(results, out, kind)
    for warning in warnings:
        tell(printable(warning))
    if left_out:
        tell(f"{left_out} more panels did not fit. Choose series with --series, or use report --html.")
    tell(f"wrote {path}")
    return 0
