"""Warns where the data cannot tell what a reader takes from a table: which row has the most."""

from __future__ import annotations

from collections.abc import Iterator, Set

from uncore_plugin._words import listing
from uncore_plugin.analysis.series.limits import leading_ranking
from uncore_plugin.analysis.summary.query import OBJECT
from uncore_plugin.analysis.summary.ranking import Ranking
from uncore_plugin.analysis.summary.records import CPU, EVENTS
from uncore_plugin.analysis.summary.summary import Breakdown, is_unexplained

_WIDE = 0.25
"""Bounds that span more than this share of the total are wide."""
_NOTABLE = 0.05
"""Of the total. A row with less is not what a reader acts on."""
_FEWEST_EVENTS = 1000
"""A counter with fewer, such as the context switches of a quiet run, shows no hot spot."""


def about_breakdown(
    breakdown: Breakdown, fitted: bool, at_limit: Set[str], is_marked: bool, lacks_room: bool
) -> Iterator[str]:
    """Only the leading series is judged: the memory traffic, or else the first count. The others show their bounds.

    `lacks_room` says that full buffers have cost many samples, or their callers.
    """
    leading = leading_ranking(
        [each for each in breakdown.rankings if each.unit != "events" or each.total >= _FEWEST_EVENTS]
    )
    if OBJECT in breakdown.by:  # its rows are no code, and its tables say what they rest on
        return
    if leading and fitted:
        yield from _about_unexplained(leading, breakdown)
        is_at_limit = bool(at_limit & {leading.name, *leading.series})
        yield from _about_bounds(leading, breakdown, is_at_limit, is_marked, lacks_room)
    elif leading:
        short = [row.region for row in leading.rows if row.region and row.short and (row.part or 0) >= _NOTABLE]
        if short:
            yield (
                "These regions are short beside the sampling interval, so their shares are interpolated more than "
                f"measured: {listing(short, 8)}. Record with a shorter interval to tell them apart."
            )


def _about_unexplained(ranking: Ranking, breakdown: Breakdown) -> Iterator[str]:
    share = next((row.part for row in ranking.rows if row.region is None), None)
    if share and share > _NOTABLE and is_unexplained(ranking, breakdown):
        cause = (
            "another job, " + "a device's DMA, " * (ranking.unit == "B") + "the kernel or the recorder itself"
            if ranking.counted == "node"
            else "threads that ended before their first sample, or samples that were lost"
        )
        yield f"No sampled thread's events explain {share:.0%} of {ranking.name}. That is {cause}."


def _about_bounds(
    ranking: Ranking, breakdown: Breakdown, is_at_limit: bool, is_marked: bool, lacks_room: bool
) -> Iterator[str]:
    """Wide bounds matter unless one row is sure to have the most."""
    rows = [(row.region, row.low, row.high) for row in ranking.rows if row.low is not None and row.high is not None]
    wide = [name for name, low, high in rows if name and high - low > _WIDE * ranking.total]
    leader = max(rows, key=lambda row: row[1], default=None)
    if not wide or not leader or all(row is leader or row[2] <= leader[1] for row in rows):
        return
    if is_at_limit:
        doubt = f"tell how much is due to {listing(wide, 4)}: at its limit, the counter is level whatever runs"
        remedy = "a run with fewer threads on each package"
    elif EVENTS in ranking.bases and lacks_room:
        doubt = f"tell how much is due to {listing(wide, 4)}: their samples came faster than the buffers were emptied"
        remedy = "a longer period for -c, or a higher `ulimit -l`"
    elif EVENTS in ranking.bases and breakdown.clock == CPU:
        doubt = (
            f"tell how much is due to {listing(wide, 4)}: they have few samples, or the threads' events see only a part"
        )
        remedy = "a longer run, or a shorter -c or interval" + ", or marked regions" * (not is_marked)
    elif len(wide) > 1:
        doubt = f"separate {listing(wide, 4)}: they run together or always in the same mix"
        remedy = "a shorter interval, or a run in which they overlap differently"
        if breakdown.clock == CPU:
            remedy = f"a higher -F with {remedy}" + ", or marked regions" * (not is_marked)
    else:
        doubt = f"tell {wide[0]} from the other rows or from the background"
        remedy = "a longer run, a shorter interval, or some idle time in the recording"
    yield f"The data cannot {doubt}, so the bounds for {ranking.name} are wide. What would help: {remedy}."
