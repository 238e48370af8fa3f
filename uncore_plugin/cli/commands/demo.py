"""`uncore-trace demo`"""

from __future__ import annotations

import argparse

from uncore_plugin.cli.options import add_output
from uncore_plugin.cli.streams import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin.analysis.hosts.results import Results
    from uncore_plugin.analysis.series.loading import load
    from uncore_plugin.analysis.series.selection import Part
    from uncore_plugin.cli.demo_workload import record_workload
    from uncore_plugin.cli.reading import output_path, writing
    from uncore_plugin.report.html.page import write_html
    from uncore_plugin.report.terminal.render import render_report, show
    from uncore_plugin.trace.format.folder import expand_output
    from uncore_plugin.trace.format.page import PAGE, SIGNATURE

    folder = expand_output(arguments.output)
    page = output_path(str(folder / PAGE), arguments.force, SIGNATURE)
    tell("recording a made-up stencil solver on a simulated two-socket Haswell-EP")
    record_workload(folder, arguments.force)
    results = Results(load(folder, Part()))
    with writing(page) as stream:
        write_html(results, stream)
    show(render_report(results.summary, str(results.data.path)))
    print(flush=True)
    tell(f"wrote the trace to {folder}. Open {page} in a browser.")
    return 0
