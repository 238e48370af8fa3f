"""Regions that are bound by memory bandwidth."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uncore_plugin._units import percent, quantity
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.profile.profile import Profile
from uncore_plugin.analysis.series.limits import NEAR, Place
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.series.windows import Windows, sum_of
from uncore_plugin.analysis.summary.ranking import Ranked, Ranking
from uncore_plugin.analysis.summary.records import Finding, Limit

_MUCH = 0.5
_NOTABLE = 0.02
"""Of all bytes."""
_OWN_PART = 0.5
"""Of an equal share of the traffic near the limit. A region with less only ran beside the cause."""
_SHORTEST_WINDOW_S = 1e-3
_ADVICE = (
    "More threads will not speed it up. Move fewer bytes: fuse or block loops so that data is reused in the cache, "
    "use smaller types, or stream stores."
)


@dataclass(frozen=True, eq=False)
class NearLimit:
    """When one package ran near its limit."""

    limit: Limit
    series: Sequence[int]
    times: Windows
    share: float
    """Of its bytes."""
    packages: Sequence[Limit]
    """The limits of all packages of its host. Empty unless each has one."""


def times_near_limit(data: TraceData, limits: Sequence[Limit], memory: Mapping[Place, list[int]]) -> list[NearLimit]:
    found = []
    for limit in limits:
        indices = [index for index in memory[limit.host, limit.package] if data.series[index].counted]
        if whole := sum_of(data.series[index] for index in indices):
            whole = whole.joined(_SHORTEST_WINDOW_S)
            if near := whole.where(whole.amount >= NEAR[limit.source] * limit.bandwidth * whole.length):
                packages = [each for each in limits if each.host == limit.host]
                packages *= len(packages) == sum(host == limit.host for host, _ in memory)
                found.append(NearLimit(limit, indices, near, float(near.amount.sum() / whole.amount.sum()), packages))
    return found


def _above(limit: Limit) -> str:
    return f"above {NEAR[limit.source]:.0%} of the {limit.source} limit of {quantity(limit.bandwidth, 'B/s')}"


def _evidence(near: NearLimit) -> str:
    rate = near.times.mean_rate
    return (
        f"for {quantity(float(near.times.length.sum()), 's')}, at a mean of {quantity(rate, 'B/s')} "
        f"({percent(rate / near.limit.bandwidth)})"
    )


def _own_rate(row: Ranked, near: NearLimit) -> str:
    """The tables show this share, which would seem to contradict the finding if it is lower than the threshold."""
    whole = sum(each.bandwidth for each in near.packages)
    if not (row.rate and whole) or row.rate >= NEAR[near.limit.source] * whole:
        return ""
    limit = f"the limit of all {len(near.packages)} packages" if near.packages[1:] else "the limit"
    return f" Its own traffic, over all its time, is {percent(row.rate / whole)} of {limit}."


def _moved_near_limit(profile: Profile, grouping: Grouping, near: Sequence[NearLimit]) -> dict[str, Floats]:
    """By row, with a column for each of `near`: its bytes in that time, and its equal share of the bytes then."""
    moved = np.zeros((len(grouping), 2, len(near)))
    for column, each in enumerate(near):
        for index in each.series:
            if found := profile.moved_within(index, each.times):
                moved[:, :, column] += np.transpose([grouping.exclusive(by_row) for by_row in found])
    return {name: table for name, table in zip(grouping.names, moved, strict=False) if table[1].any()}


def bound_regions(
    ranking: Ranking, profile: Profile, grouping: Grouping, near: Sequence[NearLimit]
) -> Iterator[Finding]:
    moved = _moved_near_limit(profile, grouping, near)
    for row in ranking.rows:
        if row.region is None or row.region not in moved or not row.exclusive or not row.low:
            continue
        own, equal = moved[row.region].sum(axis=1)
        at_least = own * row.low / row.exclusive
        if own >= _MUCH * row.exclusive and row.low >= _NOTABLE * ranking.total and at_least >= _OWN_PART * equal:
            main = near[int(moved[row.region][0].argmax())]
            text = (
                f"{row.region} is bound by memory bandwidth: it moved {own / row.exclusive:.0%} of its "
                f"{quantity(row.exclusive, 'B')} while its package ran {_above(main.limit)}. "
                f"Package {main.limit.package} did so {_evidence(main)}.{_own_rate(row, main)} {_ADVICE}"
            )
            yield Finding("bandwidth_bound", row.region, text)


def bound_run(near: Sequence[NearLimit], has_regions: bool) -> Iterator[Finding]:
    """For a run in which no region can be named."""
    worst = max(near, key=lambda each: each.share, default=None)
    if worst and worst.share >= _MUCH:
        which = "The data cannot tell which region is the cause" if has_regions else "`profile` names the functions"
        text = (
            f"The run is bound by memory bandwidth: package {worst.limit.package} of {worst.limit.host} moved "
            f"{worst.share:.0%} of its bytes {_above(worst.limit)}. It ran so {_evidence(worst)}. "
            f"{_ADVICE} {which}."
        )
        yield Finding("bandwidth_bound", None, text)
