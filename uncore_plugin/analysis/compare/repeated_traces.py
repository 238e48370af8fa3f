"""Reads a trace together with the repetitions that `record -r` has put beside it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from uncore_plugin.analysis.compare.repeats import Runs, runs_of
from uncore_plugin.analysis.hosts.host_by_host import summarize, summarize_nodes
from uncore_plugin.analysis.hosts.series_results import Settings
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.summary.query import Query
from uncore_plugin.trace.format.draft import ANCHOR
from uncore_plugin.trace.format.repetition import MOST_RUNS, ONE_OF_SEVERAL, PROPERTY, Repetition
from uncore_plugin.trace.read.files import traces_in
from uncore_plugin.trace.read.reader import Progress, TraceReader, no_progress


def _runs_at(path: Path) -> tuple[dict[int, Path], int]:
    """The runs of one trace that are there, by number, and how many there should be."""
    with TraceReader(path) as trace:
        first, folder = Repetition.parse(trace.own_property(PROPERTY)), trace.anchor.parent
    found = {1: path}
    if not first or first.run > 1:
        return found, 1
    for expected in (first._replace(run=run) for run in range(2, first.runs + 1)):
        if (expected.folder(folder) / ANCHOR).exists():
            with TraceReader(expected.folder(folder)) as trace:
                if Repetition.parse(trace.own_property(PROPERTY)) == expected:
                    found[expected.run] = expected.folder(folder)
    return found, first.runs


def read_runs(
    path: Path, part: Part, query: Query, progress: Progress = no_progress, most: int = MOST_RUNS
) -> tuple[Runs, list[str]]:
    """Also gives warnings. One trace is in memory at a time. In a folder of nodes, a run counts if all have it."""
    nodes, settings = traces_in(path), Settings(query=query)
    found = [_runs_at(each) for each in nodes or [path]]
    expected = max(count for _, count in found)
    summaries = []
    for number in range(1, min(expected, most) + 1):
        if all(number in runs for runs, _ in found):
            traces = [runs[number] for runs, _ in found]
            if nodes:
                finish = summarize_nodes(path, traces, part, settings, progress)
            else:
                finish = summarize(traces[0], part, settings, progress)
            summary = finish()
            summaries.append(replace(summary, breakdowns=[replace(summary.main, rows=(), metrics=())]))
    runs = runs_of(summaries)
    warnings = [each for summary in summaries for each in summary.warnings if ONE_OF_SEVERAL not in each]
    if runs.count < expected:
        warnings.append(f"Only {runs.count} of the {expected} runs are used: the others are missing, or failed.")
    return runs, list(dict.fromkeys(warnings))
