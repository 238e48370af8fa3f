"""`uncore-trace export`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uncore_plugin._errors import UsageError
from uncore_plugin.analysis.summary.query import Query
from uncore_plugin.cli.reading import (
    add_force,
    add_query,
    add_trace,
    output_path,
    part_from,
    progress_bar,
    query_from,
    writing,
)
from uncore_plugin.cli.streams import tell

if TYPE_CHECKING:
    from uncore_plugin.analysis.series.selection import Part
    from uncore_plugin.report.export.values import Rows
    from uncore_plugin.trace.read.reader import Progress

_DEFAULT_OUTPUTS = {
    "csv": "-",
    "folded": "-",
    "parquet": "uncore-trace-{DATE}.parquet",
    "perfetto": "uncore-trace-{DATE}.json",
    "pprof": "uncore-trace-{DATE}.pb.gz",
}
_FORMATS = {
    ".csv": "csv",
    ".folded": "folded",
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
    ".json": "perfetto",
    ".pb.gz": "pprof",
    ".pprof": "pprof",
}
_OF_STACKS = ("folded", "pprof")
_WITHOUT_STACKS = "The call-stack samples are left out of this format. --format folded and pprof have them."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace(parser)
    parser.add_argument(
        "--format", type=str.lower, choices=_DEFAULT_OUTPUTS, help="(default: by FILE's ending, or csv)"
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="- is standard output, which is the default for text")
    parser.add_argument("--by-time", action="store_true", help="weigh folded stacks by time, not by the first counter")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--rates", action="store_true", help="each interval's rate, not the total so far (csv, parquet)")
    add("--metrics", action="store_true", help="each interval's derived metrics, not the series (csv, parquet)")
    add_query(parser)
    add_force(parser)


def run(arguments: argparse.Namespace) -> int:
    from uncore_plugin._units import printable

    by_ending = next((kind for end, kind in _FORMATS.items() if (arguments.output or "").lower().endswith(end)), None)
    kind = arguments.format or by_ending or "csv"
    if arguments.by_time and kind != "folded":
        raise UsageError("--by-time has no effect without --format folded.")
    if (arguments.rates or arguments.metrics) and kind not in ("csv", "parquet"):
        flag = "--rates" if arguments.rates else "--metrics"
        raise UsageError(f"{flag} has no effect on the format {kind}. It is for csv and parquet.")
    part, query = part_from(arguments), query_from(arguments)
    _refuse_idle_flags(kind, arguments, query)
    output = _DEFAULT_OUTPUTS[kind] if arguments.output is None else arguments.output
    path = None if output == "-" else output_path(output, arguments.force)
    with progress_bar(quiet=path is None and sys.stdout.isatty()) as progress:
        if kind in _OF_STACKS:
            messages = _stacks(kind, arguments, part, query, path, progress)
        elif query.by:
            messages = _tabulate(kind, arguments.trace, part, query, path, progress)
        elif arguments.metrics:
            messages = _derive(kind, arguments.trace, part, path, progress)
        else:
            messages = _stream(kind, arguments, part, path, progress)
    for message in messages:
        tell(printable(message))
    if path:
        tell(f"wrote {path}" if kind == by_ending else f"wrote {path} in the format {kind}, whatever its name suggests")
    return 0


def _refuse_idle_flags(kind: str, arguments: argparse.Namespace, query: Query) -> None:
    if kind in _OF_STACKS:
        if query.by not in ((), ("path",)) or query.sort != Query().sort:
            raise UsageError(f"--by and --sort have no effect on the format {kind}, whose rows are call paths.")
    elif query.by and (kind == "perfetto" or arguments.rates or arguments.metrics):
        raise UsageError(
            "--by writes a table of estimates as csv or parquet, so it does not go with samples over time."
        )
    elif not query.by and query != Query():
        raise UsageError("--rank, --thread, --within, --sort and --attribution need --by, or --format folded or pprof.")


def _tabulate(kind: str, trace: Path, part: Part, query: Query, path: Path | None, progress: Progress) -> list[str]:
    from uncore_plugin._extras import need
    from uncore_plugin._units import SIMULATED
    from uncore_plugin.analysis.hosts.host_by_host import summarize
    from uncore_plugin.analysis.hosts.series_results import Settings
    from uncore_plugin.report.export.csv import write_table
    from uncore_plugin.report.export.tables import arrow_table, summary_columns

    summary = summarize(trace, part, Settings(query=query), progress)()
    if not summary.main.rows:
        raise UsageError(f"{trace} has no series that is divided among regions or functions. Record it with -g.")
    columns = summary_columns(summary, "regions")
    with writing(path) as out:
        if kind == "csv":
            write_table(columns, out)
        else:
            need("pyarrow.parquet", "tables").write_table(arrow_table(columns, summary.simulated), out)
    return [*([SIMULATED] if summary.simulated else []), *summary.warnings]


def _write_rows(kind: str, rows: Iterable[Rows], path: Path | None, simulated: bool) -> None:
    from uncore_plugin.report.export.csv import write_csv
    from uncore_plugin.report.export.parquet import write_parquet

    with writing(path) as out:
        if kind == "csv":
            write_csv(rows, out)
        else:
            write_parquet(rows, out, simulated)


def _stream(kind: str, arguments: argparse.Namespace, part: Part, path: Path | None, progress: Progress) -> list[str]:
    from uncore_plugin._units import SIMULATED
    from uncore_plugin.report.export import values
    from uncore_plugin.report.export.perfetto import write_perfetto
    from uncore_plugin.trace.read.notes import about_archive
    from uncore_plugin.trace.read.reader import TraceReader

    with TraceReader(arguments.trace) as archive:
        part.check(archive)
        if kind == "perfetto":
            with writing(path) as out:
                write_perfetto(archive, part, out, progress)
        else:
            rows = (values.rates if arguments.rates else values.totals)(archive, part, progress)
            _write_rows(kind, rows, path, archive.simulated)
    left_out = [_WITHOUT_STACKS] if archive.definitions.rows["CallingContext"] else []
    return [*([SIMULATED] if archive.simulated else []), *about_archive(archive), *left_out]


def _derive(kind: str, trace: Path, part: Part, path: Path | None, progress: Progress) -> list[str]:
    from uncore_plugin._units import SIMULATED
    from uncore_plugin.analysis.hosts.results import Results
    from uncore_plugin.analysis.series.loading import load
    from uncore_plugin.report.export import values

    data = load(trace, part, progress)
    _write_rows(kind, list(values.metrics(Results(data, progress))), path, data.simulated)
    return [*([SIMULATED] if data.simulated else []), *data.notes]


def _stacks(
    kind: str, arguments: argparse.Namespace, part: Part, query: Query, path: Path | None, progress: Progress
) -> list[str]:
    from uncore_plugin._units import SIMULATED
    from uncore_plugin.analysis.hosts.results import Results
    from uncore_plugin.analysis.hosts.series_results import Settings
    from uncore_plugin.analysis.series.loading import load
    from uncore_plugin.report.export.folded import write_folded

    data = load(arguments.trace, part, progress)
    settings = Settings(query=replace(query, by=(), fitted=query.fitted and not arguments.by_time))
    results = Results(data, progress, settings)
    with writing(path) as out:
        if kind == "pprof":
            from uncore_plugin.report.export.pprof import write_pprof

            return write_pprof(results, out)
        messages = write_folded(results, out, arguments.by_time)
    return [*([SIMULATED] if data.simulated else []), *messages]
