"""Where each thread ran, as a table. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Sequence

from uncore_plugin._units import percent
from uncore_plugin._words import consecutive_runs, listing
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report.tables import Table, more_rows

_MOST_RANGES = 4


def _ranges(cpus: Sequence[int]) -> str:
    runs = consecutive_runs(cpus)
    return listing([f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs], _MOST_RANGES)


def placement_table(summary: Summary, top: int) -> Table:
    """Those that moved most between nodes come first."""
    placements = sorted(summary.placements, key=lambda each: (-(each.node_moves or 0), -each.cpu_s))
    several_hosts = len({each.host for each in placements}) > 1
    rows = [
        (
            each.thread,
            each.host * several_hosts,
            _ranges(each.cpus),
            ", ".join(f"{percent(share)} on {node}" for node, share in each.nodes.items()),
            f"{each.moves:,}",
            "" if each.node_moves is None else f"{each.node_moves:,}",
        )
        for each in placements[:top]
    ]
    headers = ("thread", "host", "CPUs", "NUMA nodes", ">moves", ">between nodes")
    notes = [more_rows(len(placements), top), "moves that were undone between two samples are not seen"]
    return Table("Where the threads ran", headers, rows, "; ".join(filter(None, notes)))
