"""Compares the hosts of a trace: each one's totals, their sum and their imbalance."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from uncore_plugin.analysis.series.metrics import addable
from uncore_plugin.analysis.series.totals import add_up
from uncore_plugin.analysis.summary.records import NodeComparison, NodeShare, SeriesSummary
from uncore_plugin.trace.read.series_info import SeriesInfo


def _combine(values: Sequence[float | None], averaged: bool) -> float | None:
    return add_up([value for value in values if value is not None], averaged)


def compare_nodes(infos: Sequence[SeriesInfo], series: Sequence[SeriesSummary]) -> list[NodeComparison]:
    hosts = list(dict.fromkeys(each.host for each in series))
    if len(hosts) < 2:
        return []
    seconds = [each.counted_s for each in series]
    found: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(dict)
    for index, each in enumerate(series):
        if each.kind == "counter":
            found[each.name, each.unit].setdefault(each.host, []).append(index)
    comparisons = []
    for (name, unit), by_host in found.items():
        if len(by_host) == 1 and len(hosts) > 2:
            continue
        averaged = any(infos[indices[0]].averaged for indices in by_host.values())
        shares, incomplete = [], False
        for host in hosts if 2 * len(by_host) >= len(hosts) else by_host:  # one that few have is not missing elsewhere
            parts = [series[index] for index in addable(infos, by_host.get(host, ()), seconds)]
            incomplete |= not parts or any(part.incomplete or part.total is None for part in parts)
            total = _combine([part.total for part in parts], averaged)
            shares.append(NodeShare(host, total, _combine([part.mean_rate for part in parts], averaged)))
        totals = [share.total for share in shares if share.total is not None]
        imbalance = max(totals) * len(totals) / sum(totals) - 1 if len(totals) > 1 and sum(totals) > 0 else None
        rate = _combine([share.mean_rate for share in shares], averaged)
        comparisons.append(
            NodeComparison(
                name=name,
                unit=unit,
                total=_combine(totals, averaged),
                mean_rate=rate,
                imbalance=imbalance,
                averaged=averaged,
                incomplete=incomplete,
                hosts=shares,
            )
        )
    return comparisons
