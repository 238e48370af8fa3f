"""A sampled trace as a tree of calls with a weight for each measure, and each function's source lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from uncore_plugin.analysis.attribution.sampled import LINE_SEPARATOR
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.summary.ranking import Ranked, total_times
from uncore_plugin.analysis.summary.summary import CallPath

TIME = "time"


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    own: Mapping[str, float]
    """By row."""
    rows: Mapping[str, Ranked]
    """Empty for the time."""


def measures_of(results: Results) -> list[Measure]:
    """The counters that add up and have moved something, reads plus writes first, and then the time."""
    measures = []
    for ranking in results.summary.rankings:
        rows = {row.region: row for row in ranking.rows if row.region is not None and row.estimate_part is not None}
        own = {name: row.estimate or 0.0 for name, row in rows.items()}
        if any(own.values()):
            measures.append(Measure(ranking.name, ranking.unit, own, rows))
    times = total_times(results.summary.region_times)
    return [*measures, Measure(TIME, "s", {each.region: each.exclusive_s for each in times}, {})]


def call_paths(results: Results) -> tuple[Sequence[CallPath], list[Measure], Results]:
    """Callers first. The results are those by path."""
    by_path = results if results.by == "path" else replace(results, by="path")
    return by_path.summary.paths, measures_of(by_path), by_path


def source_lines(results: Results) -> tuple[Mapping[str, list[str]], list[Measure]]:
    """The rows of each function's lines."""
    by_line = results if results.by == "line" else replace(results, by="line")
    lines = defaultdict(list)
    for name in by_line.region_set.names:
        lines[name.rpartition(LINE_SEPARATOR)[0]].append(name)
    return lines, measures_of(by_line)
