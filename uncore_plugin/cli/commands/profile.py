"""`uncore-trace profile`"""

from __future__ import annotations

import argparse
import io
import signal
import sys
from pathlib import Path

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.analysis.summary.query import Query, query_of
from uncore_plugin.cli.measuring import add_run_arguments
from uncore_plugin.cli.reading import add_own, add_source, check_output, output_path
from uncore_plugin.cli.streams import tell
from uncore_plugin.cli.tracing import Tracing, add_tracing_arguments, tracing_from
from uncore_plugin.trace.format.page import PAGE, SIGNATURE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tracing_arguments(parser, interval="1ms", call_graph="dwarf")
    parser.add_argument("--html", metavar="FILE", help=f"the page (default: {PAGE} in the trace's folder)")
    add_source(parser)
    parser.add_argument("--top", type=int, metavar="N", help="functions in the table (default: one screen)")
    add_own(parser.add_argument)
    add_run_arguments(parser)
    parser.set_defaults(stacks=True)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.record.job.job import run_job

    if arguments.top is not None and arguments.top < 1:
        raise UsageError(f"--top needs a number of at least 1, not {arguments.top}.")
    query = query_of(own=arguments.own).for_people
    if arguments.call_graph is None:
        arguments.call_graph = _best_call_graph()
    tracing = tracing_from(arguments, any_markers=True, tells_notes=False)
    page = None if arguments.html is None else output_path(arguments.html, arguments.force, SIGNATURE)
    check_output(page or tracing.folder / PAGE, arguments.force, SIGNATURE)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    status = run_job(tracing.job, tracing)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    try:
        if tracing.written:
            _report(tracing, tracing.written, page, query, arguments)
    except UncoreError as error:
        if not tracing.job.words:
            raise
        tell(str(error))  # the exit status stays the command's
    return status


def _best_call_graph() -> str:
    """Most programs are built without frame pointers. If unwinding is impossible, the report says what is missing."""
    from uncore_plugin.symbols.unwinding import stack_walker

    try:
        stack_walker()
    except UncoreError as error:
        tell(f"following frame pointers, as it {str(error).splitlines()[0]}")
        return "fp"
    return "dwarf"


def _report(tracing: Tracing, folder: Path, page: Path | None, query: Query, arguments: argparse.Namespace) -> None:
    from uncore_plugin.analysis.hosts.results import Results
    from uncore_plugin.analysis.hosts.series_results import Settings
    from uncore_plugin.analysis.series.loading import load
    from uncore_plugin.analysis.series.selection import Part
    from uncore_plugin.cli.reading import progress_bar, writing
    from uncore_plugin.report.html.page import write_html
    from uncore_plugin.report.terminal.render import render_report, show

    with progress_bar() as progress:
        results = Results(load(folder, Part(), progress), progress, Settings(query=query, every_row=False))
        summary = results.summary
    show(render_report(summary, str(results.data.path), arguments.top), sys.stderr if tracing.job.words else sys.stdout)
    content = io.BytesIO()
    write_html(results, content, with_source=arguments.source)
    page = page or folder / PAGE
    if tracing.job.caller:
        tracing.job.caller.write_files()
    check_output(page, arguments.force, SIGNATURE)  # the command may have written one
    with writing(page) as out:
        out.write(content.getvalue())
    tell(f"wrote {page}")
