"""Each package's memory traffic beside its limit. Nothing here needs NumPy."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from uncore_plugin.analysis.series.totals import ratio
from uncore_plugin.analysis.summary.ranking import Ranking
from uncore_plugin.analysis.summary.records import Limit, SeriesSummary
from uncore_plugin.machine.limits import MEMORY_SERIES
from uncore_plugin.trace.read.series_info import SeriesInfo

Place = tuple[str, int | None]
"""A host and a package."""
_BOTH_WAYS = "memory reads plus writes"
NO_TRAFFIC = ("s", "ns", "J", "cycles")
"""Units of what a thread that waits uses up as one that works does. No bandwidth limits them."""
NEAR = {"measured": 0.8, "given": 0.8, "nominal": 0.7}
"""The share of a limit from which a package runs near it. No program attains a nominal one."""


def memory_series(series: Sequence[SeriesSummary], unaddable: Container[int] = ()) -> dict[Place, list[int]]:
    """Those that add up to each package's traffic. Where a trace has reads, writes and their sum, the first two."""
    names = {each.name for each in series}
    wanted = MEMORY_SERIES[:2] if names >= set(MEMORY_SERIES) else MEMORY_SERIES
    found = defaultdict(list)
    for index, each in enumerate(series):
        if each.name in wanted and each.kind == "counter" and index not in unaddable:
            found[each.host, each.package].append(index)
    return found


def memory_ranking(rankings: Sequence[Ranking]) -> Ranking | None:
    by_name = {each.name: each for each in rankings if each.kind == "counter"}
    return next((by_name[name] for name in (_BOTH_WAYS, *reversed(MEMORY_SERIES)) if name in by_name), None)


def _noted(info: SeriesInfo) -> Mapping[str, Any]:
    noted = info.details.get("limit")
    return noted if isinstance(noted, dict) else {}


def _rate(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 < value < 1e30 else None


def limits_of(
    infos: Sequence[SeriesInfo], series: Sequence[SeriesSummary], unaddable: Container[int], peak: float | None = None
) -> list[Limit]:
    """For the packages whose limit is known. `peak` is one package's, and goes before what the trace has noted."""
    limits = []
    for (host, package), indices in memory_series(series, unaddable).items():
        noted, rates = _noted(infos[indices[0]]), [series[index].mean_rate for index in indices]
        source = "given" if peak else str(noted.get("source"))
        if package is not None and source in NEAR and (bandwidth := peak or _rate(noted.get("bandwidth"))):
            rate = None if None in rates else math.fsum(filter(None, rates))
            limits.append(
                Limit(host, package, bandwidth, _rate(noted.get("flops")), source, rate, ratio(rate, bandwidth))
            )
    return limits


def with_limit(rankings: Sequence[Ranking], limits: Sequence[Limit], packages: int) -> list[Ranking]:
    """The ranking by memory traffic gets the sum of the limits, if all its `packages` have one."""
    memory = memory_ranking(rankings) if limits and len(limits) == packages else None
    return [
        replace(each, limit=sum(limit.bandwidth for limit in limits)) if each is memory else each for each in rankings
    ]


def about_limits(infos: Sequence[SeriesInfo], limits: Sequence[Limit], peak: float | None) -> Iterator[str]:
    if peak and not limits:
        yield f"--peak has no effect: the trace has no package's {', '.join(MEMORY_SERIES[:2])} or {MEMORY_SERIES[2]}."
    if not peak:
        yield from (str(warning) for info in infos if (warning := _noted(info).get("warning")))
    if over := [each for each in limits if (each.share or 0) > 1.2]:
        yield (
            f"Package {over[0].package} averaged {over[0].share:.0%} of its {over[0].source} limit, so that is too "
            "low. Run `uncore-trace calibrate` on an idle node, or give one package's limit with --peak."
        )


def leading_ranking(rankings: Sequence[Ranking]) -> Ranking | None:
    """The memory traffic, or else the first count that has moved something."""
    counters = [each for each in rankings if each.kind == "counter" and any(row.part for row in each.rows)]
    return memory_ranking(counters) or min(counters, key=lambda each: each.unit in NO_TRAFFIC, default=None)
