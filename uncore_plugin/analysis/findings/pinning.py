"""Where the threads ran, and whether they wander between NUMA nodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from uncore_plugin._units import percent
from uncore_plugin._words import counted
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.profile.activities import ThreadTimes
from uncore_plugin.analysis.profile.filters import rank_number
from uncore_plugin.analysis.summary.records import Finding, ThreadPlacement

_AWAY, _FEWEST_MOVES = 0.1, 3
"""A thread wanders if it spends this share of its time outside its main node. Fewer moves may be its own binding."""
_NOTABLE, _FEWEST_SAMPLES = 0.2, 100
"""Of the time of the threads that work: the wanderers' share, and what they must have in all."""


def placements_of(rows: Rows, times: ThreadTimes) -> dict[int, ThreadPlacement]:
    """By thread, for those that work for the program."""
    return {
        number: ThreadPlacement(
            rows.threads[number].label,
            rows.threads[number].locations[0].host,
            float(times.seconds[number].sum()),
            *each.placement,
        )
        for number, each in rows.sampling.items()
        if each.placement and times.works[number]
    }


def _away(placement: ThreadPlacement) -> float:
    return 1 - max(placement.nodes.values(), default=1.0)


def unpinned(rows: Rows, times: ThreadTimes, placements: Mapping[int, ThreadPlacement]) -> Iterator[Finding]:
    wanderers = {
        number: each
        for number, each in placements.items()
        if _away(each) >= _AWAY and (each.node_moves or 0) >= _FEWEST_MOVES
    }
    seconds = sum(each.cpu_s for each in wanderers.values())
    if not wanderers or seconds < max(
        _NOTABLE * sum(each.cpu_s for each in placements.values()), _FEWEST_SAMPLES * rows.period_s
    ):
        return
    remedies = []
    if any(rank_number(rows.threads[number].process) is not None for number in wanderers):
        remedies.append("start the ranks with `mpirun --bind-to numa` or `srun --cpu-bind=cores`")
    if times.in_team[list(wanderers)].any():
        remedies.append("set `OMP_PLACES=cores OMP_PROC_BIND=true`")
    remedy = ", and ".join(remedies) or "start it under `numactl --cpunodebind=0`, or have each thread set its affinity"
    away = sum(_away(each) * each.cpu_s for each in wanderers.values()) / seconds
    moves = sum(each.node_moves or 0 for each in wanderers.values())
    text = (
        f"Threads wander between NUMA nodes, while their pages stay behind: {len(wanderers):,} of "
        f"{counted(len(placements), 'thread')} moved at least {moves:,} times, and ran {percent(away)} of the time "
        f"away from their main node. To pin them, {remedy}. `report --by thread` shows where each ran."
    )
    yield Finding("unpinned", None, text)
