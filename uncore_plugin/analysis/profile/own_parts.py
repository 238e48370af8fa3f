"""Looks into the rows of own code: which library function did most of each, and a function's notable lines."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from uncore_plugin.analysis.evidence.arrays import Indices, numbered, sums_by
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.profile.rank_spread import with_both_directions
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.query import OWN_FUNCTION
from uncore_plugin.analysis.summary.records import OwnLine

_NOTABLE = 0.01
"""Of a series or of the time."""


class OwnParts:
    """A part is a combination of group, own line and library function. `tables` have amounts by part, for each name."""

    def __init__(self, grouping: Grouping) -> None:
        rows, self._grouping = grouping.rows, grouping
        self._own = own = rows.frames.own(grouping.selection.own)
        sizes = len(grouping) + 1, len(own.line.names) + 1, len(own.library.names) + 1
        frames = rows.frame_of_sampled
        places = (
            grouping.group[rows.first_sampled :].astype(np.int32),
            own.line.codes[frames],
            own.library.codes[frames],
        )
        distinct, self._part = numbered(np.asarray(np.ravel_multi_index([each + 1 for each in places], sizes)))
        self._group, self._line, self._library = (
            each.astype(np.int32) - 1 for each in np.unravel_index(distinct, sizes)
        )

    def table(self, by_row: Floats) -> Floats:
        return sums_by(self._part, by_row[self._grouping.rows.first_sampled :], len(self._group)) * (self._group >= 0)

    def libraries(self, table: Floats) -> Mapping[int, str]:
        """By group."""
        return self._most(self._group, table)

    def _most(self, owner: Indices, table: Floats) -> dict[int, str]:
        """For each owner of which libraries have over half, the function with the most."""
        names, size = self._own.library.names, int(owner.max(initial=0)) + 1
        is_mostly = sums_by(owner, table * (self._library >= 0), size) > sums_by(owner, table, size) / 2
        chosen = (self._library >= 0) & (owner >= 0) & is_mostly[owner]
        pairs, pair = numbered(owner[chosen].astype(np.int64) * len(names) + self._library[chosen])
        ordered = pairs[np.argsort(np.bincount(pair, table[chosen]), kind="stable")].tolist()
        return {each // len(names): names[each % len(names)] for each in ordered}

    def lines(self, tables: Mapping[str, Floats]) -> Iterator[OwnLine]:
        """Those that are notable in any table, with their amounts in each."""
        if self._grouping.by != (OWN_FUNCTION,):
            return
        tables, own = with_both_directions(tables), self._own
        sums = {name: sums_by(self._line, table, len(own.line.names)) for name, table in tables.items()}
        notable = np.flatnonzero(np.any([each > _NOTABLE * each.sum() for each in sums.values()], axis=0)).tolist()
        group = dict(zip(self._line[self._group >= 0].tolist(), self._group[self._group >= 0].tolist(), strict=True))
        for name, amounts in sums.items():
            libraries = self._most(self._line, tables[name])
            for line in notable:
                function, label = self._grouping.names[group[line]], own.line.names[line]
                if label != function:
                    yield OwnLine(function, label, name, float(amounts[line]), libraries.get(line))
