"""`uncore-trace report`."""

from __future__ import annotations

import argparse
import json

from uncore_plugin._errors import UsageError
from uncore_plugin.cli.options import tell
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

VIEWS = ("region", "path", "rank", "thread", "function", "line", "module", "branch")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace(parser)
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.add_argument("--html", metavar="FILE", help="also write one offline page with timelines")
    parser.add_argument("--top", type=int, default=10, metavar="N", help="regions in each table (default: 10)")
    parser.add_argument(
        "--by", type=str.lower, choices=VIEWS, help="what the rows are (default: regions, functions, or both)"
    )
    parser.add_argument(
        "--attribution",
        type=str.lower,
        choices=("fitted", "equal"),
        default="fitted",
        help="equal shares each count equally among the threads, whatever they do",
    )
    add_peak(parser)
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.analysis.data import load
    from uncore_plugin.analysis.results import Results
    from uncore_plugin.report.html.page import SIGNATURE, write_html

    if arguments.top < 1:
        raise UsageError(f"--top needs a number of at least 1, not {arguments.top}.")
    page = None if arguments.html is None else output_path(arguments.html, arguments.force, SIGNATURE)
    peak = peak_from(arguments)
    with progress_bar() as progress:
        data = load(arguments.trace, part_from(arguments), progress)
        results = Results(data, progress, arguments.by, fitted=arguments.attribution == "fitted", peak=peak)
        summary = results.summary
        if page:
            with writing(page) as out:
                write_html(results, out)
    if arguments.json:
        print(json.dumps(summary.as_json(), indent=2))
    else:
        from uncore_plugin.report.terminal.render import render, show

        show(render(summary, str(results.data.path), arguments.top))
    if page:
        tell(f"wrote {page}")
    return 0
