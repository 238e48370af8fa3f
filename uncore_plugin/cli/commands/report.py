"""`uncore-trace report`."""

from __future__ import annotations

import argparse
import gc
import json
import traceback
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.analysis.summary.query import BRANCH, CALLER, DIMENSIONS, SOURCE
from uncore_plugin.cli.reading import (
    add_force,
    add_peak,
    add_query,
    add_source,
    add_trace,
    output_path,
    part_from,
    peak_from,
    progress_bar,
    query_from,
    writing,
)
from uncore_plugin.cli.streams import tell

if TYPE_CHECKING:
    from uncore_plugin.analysis.hosts.series_results import Settings
    from uncore_plugin.analysis.hosts.workers import Ranks
    from uncore_plugin.analysis.series.selection import Part
    from uncore_plugin.analysis.summary.summary import Summary
    from uncore_plugin.trace.read.reader import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace(parser)
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.add_argument("--html", metavar="FILE", help="also write one offline page with timelines")
    add_source(parser)
    parser.add_argument("--top", type=int, metavar="N", help="rows in each table (default: one screen, or else 10)")
    parser.add_argument("--all", action="store_true", help="print every table, and not just one screen")
    about_one = parser.add_mutually_exclusive_group().add_argument
    about_one("--callers", metavar="NAME", help="who called this function, with the lines of the calls")
    about_one("--annotate", metavar="NAME", help="this function's source, with the figures of each line")
    add_query(parser, (*DIMENSIONS, BRANCH))
    parser.add_argument("--mpi", action="store_true", help="under mpirun, share the nodes among the ranks")
    add_peak(parser)
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.top is not None and arguments.top < 1:
        raise UsageError(f"--top needs a number of at least 1, not {arguments.top}.")
    if arguments.source and arguments.html is None:
        raise UsageError("--source has no effect without --html. --annotate NAME prints a function's source.")
    if not arguments.mpi:
        return _report(arguments, None)
    if arguments.html is not None:
        raise UsageError("--mpi does not go with --html, as the page needs all timelines in one process.")
    from uncore_plugin.analysis.hosts.workers import Ranks

    ranks = Ranks()
    try:
        return _report(arguments, ranks)
    except UncoreError as error:
        tell(str(error))
        status = 2 if isinstance(error, UsageError) else 1
        ranks.abort(status)
        return status
    except Exception:
        traceback.print_exc()
        ranks.abort(1)
        return 1


def _report(arguments: argparse.Namespace, ranks: Ranks | None) -> int:
    from uncore_plugin.analysis.hosts.host_by_host import summarize
    from uncore_plugin.analysis.hosts.series_results import Settings
    from uncore_plugin.analysis.hosts.workers import on_all_cores

    part, query = part_from(arguments), query_from(arguments, has_branches=True)
    for dimension, function in ((CALLER, arguments.callers), (SOURCE, arguments.annotate)):
        query = query if function is None else query.about(dimension, function)
    is_for_people = not arguments.json or arguments.html is not None
    settings = Settings(
        query=query.for_people if is_for_people else query, peak=peak_from(arguments), every_row=arguments.json
    )
    with progress_bar() as progress:
        if arguments.html is not None:
            summary, page = _with_page(arguments, part, settings, progress)
        else:
            finish = summarize(arguments.trace, part, settings, progress, ranks or on_all_cores)
            if ranks and not ranks.is_first:
                return 0
            summary, page = finish(), None
    if arguments.json:
        print(json.dumps(summary.as_json(), indent=2))
    else:
        from uncore_plugin.report.terminal.render import render_report, show
        from uncore_plugin.trace.read.files import find_anchor, traces_in

        title = arguments.trace if traces_in(arguments.trace) else find_anchor(arguments.trace)
        show(render_report(summary, str(title), arguments.top, all_tables=arguments.all))
    if page:
        tell(f"wrote {page}")
    gc.freeze()  # spares the last collection, at the exit
    return 0


def _with_page(
    arguments: argparse.Namespace, part: Part, settings: Settings, progress: Progress
) -> tuple[Summary, Path]:
    """The page's timelines need one time axis, so a folder of traces is merged for it."""
    from tempfile import TemporaryDirectory

    from uncore_plugin.analysis.hosts.results import Results
    from uncore_plugin.analysis.series.loading import load
    from uncore_plugin.report.html.page import write_html
    from uncore_plugin.trace.format.page import SIGNATURE
    from uncore_plugin.trace.read.files import traces_in

    page, trace = output_path(arguments.html, arguments.force, SIGNATURE), arguments.trace
    with ExitStack() as cleanup:
        if traces_in(trace):
            from uncore_plugin.trace.merge.merge import merge

            trace = Path(cleanup.enter_context(TemporaryDirectory(prefix="uncore-trace-")), trace.resolve().name)
            merge([arguments.trace], trace, progress=progress)
        results = Results(load(trace, part, progress), progress, settings)
    with writing(page) as out:
        write_html(results, out, with_source=arguments.source)
    return results.ask(replace(settings.query, lead="function")) if arguments.json else results.summary, page
