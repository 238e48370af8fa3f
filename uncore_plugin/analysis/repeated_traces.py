"""Reads a trace together with the repetitions that `record -r` has put beside it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from uncore_plugin.analysis.host_by_host import Asking, summarize
from uncore_plugin.analysis.repeats import Runs, runs_of
from uncore_plugin.analysis.selection import Part
from uncore_plugin.trace.format.draft import ANCHOR
from uncore_plugin.trace.format.repetition import ONE_OF_SEVERAL, PROPERTY, Repetition
from uncore_plugin.trace.read.files import traces_in
from uncore_plugin.trace.read.reader import Progress, TraceReader, no_progress


def _later_runs(path: Path) -> tuple[list[Path], int]:
    """Those that are there, and how many runs there should be."""
    if traces_in(path):
        return [], 1
    with TraceReader(path) as trace:
        first, folder = Repetition.parse(trace.own_property(PROPERTY)), trace.anchor.parent
    if not first or first.run > 1:
        return [], 1
    found = []
    for expected in (first._replace(run=run) for run in range(2, first.runs + 1)):
        if (anchor := expected.folder(folder) / ANCHOR).exists():
            with TraceReader(anchor) as trace:
                found += [anchor] * (Repetition.parse(trace.own_property(PROPERTY)) == expected)
    return found, first.runs


def read_runs(path: Path, part: Part, by: str | None, progress: Progress = no_progress) -> tuple[Runs, list[str]]:
    """Also gives warnings. One trace is in memory at a time."""
    later, expected = _later_runs(path)
    summaries = [replace(summarize(each, part, Asking(by=by), progress)(), regions=()) for each in (path, *later)]
    warnings = [each for summary in summaries for each in summary.warnings if not each.startswith(ONE_OF_SEVERAL)]
    if len(summaries) < expected:
        warnings.append(f"Only {len(summaries)} of the {expected} runs are there.")
    return runs_of(summaries), list(dict.fromkeys(warnings))
