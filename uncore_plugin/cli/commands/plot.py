"""`uncore-trace plot`."""

from __future__ import annotations

import argparse
import re

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.reading import (
    add_force,
    add_peak,
    add_trace,
    output_path,
    part_from,
    peak_from,
    progress_bar,
    writing,
)
from uncore_plugin.cli.streams import tell

_SIZE = re.compile(r"(\d*\.?\d+) *[x\N{MULTIPLICATION SIGN}] *(\d*\.?\d+) *(in|cm|mm|px|)")
_SMALLEST_INCHES, _LARGEST_INCHES = 1.5, 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace(parser)
    parser.add_argument(
        "-o", "--output", default="uncore-trace-{DATE}.png", metavar="FILE", help="a .png, .svg or .pdf file"
    )
    parser.add_argument("--size", metavar="WxH", help="such as 8x5 (inches), 20x12cm, 180x90mm or 1600x900px")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--metrics", action="store_true", help="draw the derived metrics, not the series' rates")
    add("--roofline", action="store_true", help="draw each region's flop rate over its arithmetic intensity")
    add_peak(parser)
    add_force(parser)


def _inches(text: str, dots_per_inch: int) -> tuple[float, float]:
    if not (found := _SIZE.fullmatch(text.strip().lower())):
        raise UsageError(
            f"cannot read --size {text!r}. Write width and height, as in 8x5 (inches), 20x12cm or 1600x900px."
        )
    unit = found[3] or "in"
    per_inch = {"in": 1, "cm": 2.54, "mm": 25.4, "px": dots_per_inch}[unit]
    size = float(found[1]) / per_inch, float(found[2]) / per_inch
    if min(size) < _SMALLEST_INCHES or max(size) > _LARGEST_INCHES:
        raise UsageError(
            f"cannot draw at --size {text}: each side must be {_SMALLEST_INCHES * per_inch:g} to "
            f"{_LARGEST_INCHES * per_inch:g} {unit}. The units are in, cm, mm and px."
        )
    return size


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin._extras import need
    from uncore_plugin._units import printable
    from uncore_plugin.analysis.hosts.results import Results
    from uncore_plugin.analysis.hosts.series_results import Settings
    from uncore_plugin.analysis.series.loading import load
    from uncore_plugin.report.implied_units import with_implied_units
    from uncore_plugin.report.plot.figure import DOTS_PER_INCH, write_plot
    from uncore_plugin.report.plot.roofline import write_roofline

    path = output_path(arguments.output, arguments.force)
    kind = path.suffix.lower().lstrip(".")
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(f"cannot tell what to draw from the name {path}. End it in .pdf, .png or .svg.")
    size = None if arguments.size is None else _inches(arguments.size, DOTS_PER_INCH)
    if (peak := peak_from(arguments)) and not arguments.roofline:
        raise UsageError("--peak has no effect without --roofline.")
    need("matplotlib", "plot")
    with progress_bar() as progress:
        data = load(arguments.trace, part_from(arguments), progress)
        results = with_implied_units(Results(data, progress, Settings(peak=peak, every_row=False)))
        warnings, left_out = list(results.summary.warnings), 0
        with writing(path) as out:
            if arguments.roofline:
                warnings.append(write_roofline(results, out, kind, size))
            else:
                left_out = write_plot(results, out, kind, size, arguments.metrics)
    for warning in filter(None, warnings):
        tell(printable(warning))
    if left_out:
        larger = " a larger --size," if size else ""
        tell(f"{left_out} more panels did not fit. Choose series with --series,{larger} or use report --html.")
    tell(f"wrote {path}")
    return 0
