"""`uncore-trace diff`"""

from __future__ import annotations

import argparse
import json
import re

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._words import listing
from uncore_plugin.cli.reading import (
    add_force,
    add_part,
    add_query,
    input_path,
    output_path,
    part_from,
    progress_bar,
    query_from,
    writing,
)
from uncore_plugin.cli.streams import tell

FAILED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", type=input_path, metavar="A", help="the trace before the change, with its repetitions")
    add("after", type=input_path, metavar="B", help="the trace after it")
    add("--fail-above", metavar="PERCENT", help=f"exit with {FAILED} if a total or a region grew by more, such as 15%%")
    add("--json", action="store_true", help="print every figure as JSON")
    add("--html", metavar="FILE", help="also write one offline page")
    add("--top", type=int, default=10, metavar="N", help="rows in each table (default: 10)")
    add_query(parser)
    add_force(parser)
    add_part(parser)


def _share(text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"\+?(\d{1,9}\.?\d*|\.\d+) *%", text.strip())):
        raise UsageError(f"--fail-above takes a percentage with its sign, such as 15%, not {text!r}.")
    return float(found[1]) / 100


def run(arguments: argparse.Namespace) -> int:
    from dataclasses import replace

    from uncore_plugin._units import SIMULATED, printable
    from uncore_plugin.analysis.compare.difference import compare
    from uncore_plugin.analysis.compare.repeated_traces import read_runs
    from uncore_plugin.report.changes import difference_tables, lone_regions, preamble
    from uncore_plugin.report.extent import extent
    from uncore_plugin.report.html.difference import SIGNATURE, write_difference
    from uncore_plugin.report.terminal.render import render_tables, show

    if arguments.top < 1:
        raise UsageError(f"--top needs a number of at least 1, not {arguments.top}.")
    fail_above, part, paths = _share(arguments.fail_above), part_from(arguments), (arguments.before, arguments.after)
    query = query_from(arguments)
    page = None if arguments.html is None else output_path(arguments.html, arguments.force, SIGNATURE)
    with progress_bar() as progress:
        (before, of_before), (after, of_after) = (read_runs(path, part, query, progress) for path in paths)
    difference = compare(before, after, fail_above)
    notes = [
        f"In {'both' if note in of_before and note in of_after else paths[note in of_after]}: {note}"
        for note in dict.fromkeys([*of_before, *of_after])
    ]
    difference = replace(difference, warnings=[*difference.warnings, *notes], extent=extent(part) * part.is_window)
    if page:
        with writing(page) as out:
            write_difference(difference, "{} to {}".format(*paths), out)
        tell(f"wrote {page}")
    if arguments.json:
        print(json.dumps(difference.as_json(), indent=2))
    else:
        warnings = [*[SIMULATED] * difference.simulated, *lone_regions(difference), *difference.warnings]
        if lines := preamble(difference):
            print(*map(printable, lines), "", sep="\n")
        show(render_tables(difference_tables(difference, arguments.top), warnings))
    if fail_above is not None and difference.obstacles:
        raise UncoreError("\n".join(["--fail-above gives no verdict on these runs.", *difference.obstacles]))
    failures = [f"the total of {each.series}" for each in difference.totals if each.failed]
    failures += [
        f"{each.region or difference.rows.unnamed} in {each.series}" for each in difference.regions if each.failed
    ]
    if failures:
        tell(f"grew by more than {arguments.fail_above}: {listing(failures)}.")
    return FAILED if failures else 0
