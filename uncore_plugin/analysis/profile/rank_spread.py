"""The least, mean and most that a rank has of each row of a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from uncore_plugin.analysis.evidence.arrays import add_by, pieces
from uncore_plugin.analysis.profile.dimensions import Source
from uncore_plugin.analysis.profile.filters import rank_number
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.ranking import both_directions
from uncore_plugin.analysis.summary.records import RankSpread

_MOST_VALUES = 4_000_000
"""Of groups times ranks. A larger table gets no spread."""


def with_both_directions(tables: Mapping[str, Floats]) -> dict[str, Floats]:
    """The tables by series name, after those of reads plus writes."""
    both = {name: tables[reads] + tables[writes] for name, (reads, writes) in both_directions(tables).items()}
    return {**both, **tables}


class ByRank:
    """Divides a grouping further by the ranks of one host. Other processes, such as a launcher, are no ranks."""

    def __init__(self, grouping: Grouping) -> None:
        threads = grouping.rows.threads
        chosen = [each.process for each, kept in zip(threads, grouping.selection.threads, strict=True) if kept]
        self.ranks = [name for name in dict.fromkeys(chosen) if rank_number(name) is not None]
        if Source.THREAD in grouping.sources or len(self.ranks) * len(grouping) > _MOST_VALUES:
            self.ranks = []
        self._grouping, self._names, numbers = grouping, grouping.names, {name: n for n, name in enumerate(self.ranks)}
        self._rank_of_thread = np.array([numbers.get(each.process, len(self.ranks)) for each in threads], np.int32)

    def table(self, by_row: Floats) -> Floats:
        """By named group and rank."""
        grouping = self._grouping
        table = np.zeros((len(grouping), len(self.ranks) + 1))  # the last column is for other processes
        for piece in pieces(len(by_row)):
            rank = self._rank_of_thread.take(grouping.rows.thread[piece])
            add_by(grouping.group[piece].astype(np.int32) * table.shape[1] + rank, by_row[piece], table.reshape(-1))
        return table[:-1, :-1]

    def spreads(self, tables: Mapping[str, Floats]) -> Iterator[RankSpread]:
        """`tables` go by series name."""
        for series, table in with_both_directions(tables).items():
            figures = table.min(1), table.argmin(1), table.mean(1), table.max(1), table.argmax(1)
            for name, least, who, mean, most, whose in zip(self._names, *(e.tolist() for e in figures), strict=True):
                if most:
                    yield RankSpread(name, series, least, self.ranks[who], mean, most, self.ranks[whose])


class JoinedSpreads:
    """Joins hosts' spreads as they come. A rank on a host that lacks a row has none of it."""

    def __init__(self) -> None:
        self.ranks: list[str] = []
        self._spreads: dict[tuple[str, str], RankSpread] = {}

    def add(self, ranks: Sequence[str], spreads: Iterable[RankSpread]) -> None:
        if not ranks:
            return
        old, new = self._spreads, {(each.region, each.series): each for each in spreads}
        if self.ranks:
            for key in {**old, **new}:
                first, second = (
                    found.get(key) or RankSpread(*key, 0.0, names[0], 0.0, 0.0, names[0])
                    for found, names in ((old, self.ranks), (new, ranks))
                )
                low, high = (
                    first if first.least <= second.least else second,
                    first if first.most >= second.most else second,
                )
                mean = (first.mean * len(self.ranks) + second.mean * len(ranks)) / (len(self.ranks) + len(ranks))
                new[key] = RankSpread(*key, low.least, low.least_rank, mean, high.most, high.most_rank)
        self._spreads = new
        self.ranks += ranks

    def result(self) -> list[RankSpread]:
        """Empty unless there are several ranks."""
        return list(self._spreads.values()) if self.ranks[1:] else []
