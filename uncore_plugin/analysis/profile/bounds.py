"""Bounds for the groups of a grouping, from the uncertainty of the design's columns. docs/method.md has the terms."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Flags, numbered, pieces, sums_by
from uncore_plugin.analysis.evidence.design import BACKGROUND, Design
from uncore_plugin.analysis.fit.uncertainty import Uncertainty
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.series.series_data import Floats

UNEVEN = 0.3
"""The threads or the callers of one column may differ by this share of its intensity without the series showing it."""
_SAMPLE_DEVIATIONS = 2
"""Of the number of samples that a group has in a column."""
_ABOVE_PEAK, _UNSEEN_SAMPLES = 2, 3
"""A row without an intensity of its own has at most so many times the peak rate, for its time and so many samples."""
_BLOCK_VALUES = 200_000
"""Bounds the memory that projecting a matrix on the groups takes."""


class Parts(NamedTuple):
    """Which part of which column each group has. The arrays go by pair of a group and a column."""

    group: NDArray[np.int64]
    column: NDArray[np.int64]
    exposure: Floats
    share: Floats
    """Of the column's exposure."""
    groups: int

    def summed(self, values: Floats) -> Floats:
        return sums_by(self.group, values, self.groups)

    def projected(self, matrix: Floats) -> Floats:
        """Turn figures by line and column into figures by line and group."""
        found = np.zeros((len(matrix), self.groups))
        firsts = np.flatnonzero(np.diff(self.group, prepend=-1))
        step = max(1, _BLOCK_VALUES // max(1, len(self.group)))
        for line in range(0, len(matrix) if len(firsts) else 0, step):
            by_pair = matrix[line : line + step, self.column] * self.share
            found[line : line + step, self.group[firsts]] = np.add.reduceat(by_pair, firsts, axis=1)
        return found


class Bounds:
    def __init__(self, design: Design, grouping: Grouping) -> None:
        self._design, self._grouping = design, grouping
        self._parts: dict[bytes, Parts] = {}

    @cached_property
    def _mixed(self) -> Flags:
        """By column: whether it pools code that the grouping tells apart. The fit says nothing of each one's part."""
        mixed = np.array([column.pooled for column in self._design.columns])
        if mixed.any():
            code, used = self._grouping.code(), self._design.rows.seconds() > 0
            least, most = np.full(len(mixed) + 1, np.iinfo(np.int64).max), np.full(len(mixed) + 1, -1)
            for column in self._design.column_of_row:
                np.minimum.at(least, column[used], code[used])
                np.maximum.at(most, column[used], code[used])
            mixed &= (least < most)[:-1]
        return mixed

    def parts_of(self, weights: Floats) -> Parts:
        """For the series in which the threads have those weights."""
        if weights.tobytes() not in self._parts:
            self._parts[weights.tobytes()] = self._find_parts(weights)
        return self._parts[weights.tobytes()]

    def _find_parts(self, weights: Floats) -> Parts:
        grouping, size = self._grouping, len(self._design.columns)
        pairs, exposures, whole = [np.empty(0, np.int64)], [np.empty(0)], np.zeros(size)
        for column, exposure in zip(self._design.column_of_row, self._design.exposures(weights), strict=True):
            whole += sums_by(column, exposure, size)
            for piece in pieces(len(column)):
                keys = grouping.group[piece].astype(np.int64) * size + column[piece]
                keys[(grouping.group[piece] < 0) | (column[piece] < 0) | (exposure[piece] == 0)] = -1
                found, places = numbered(keys)
                pairs.append(found)
                exposures.append(sums_by(places, exposure[piece], len(found)))
        if grouping.selection.rows is None:
            pairs.append(np.array([(len(grouping) - 1) * size + BACKGROUND]))
            exposures.append(np.ones(1))
            whole[BACKGROUND] = 1
        found, places = numbered(np.concatenate(pairs))
        (groups, columns), own = np.divmod(found, size), sums_by(places, np.concatenate(exposures), len(found))
        return Parts(groups, columns, own, np.minimum(own / whole[columns], 1), len(grouping))

    def around(
        self, amounts: Floats, total: float, weights: Floats, uncertainty: Uncertainty, peak_rate: float
    ) -> tuple[Floats, Floats]:
        """The bounds hold the groups' `amounts`, and lie within the series' `total`."""
        parts, share = self.parts_of(weights), amounts / total
        modelled_parts = parts.share * uncertainty.shares[parts.column]
        modelled = parts.summed(modelled_parts)
        # How far a group consists of whole columns. Only of those does the fit know the amount.
        whole = np.divide(
            parts.summed(modelled_parts * parts.share), modelled, out=np.ones(len(share)), where=modelled > 0
        )
        uneven = (1 - whole) * (np.abs(share - modelled) / 2 + UNEVEN * share)
        margin = np.hypot(uneven, self._by_chance(parts, modelled_parts))
        less, more = margins(uncertainty, parts.projected, share, whole * (modelled - share))
        less[-1], more[-1] = (each[-1] + uncertainty.relative * share[:-1].sum() for each in (less, more))
        low, high = share - less - margin, share + more + margin

        columns = self._design.columns
        is_unseen = (uncertainty.exposure == 0)[parts.column]  # thinning has left out all its windows
        is_loose = self._mixed[parts.column] | is_unseen
        if is_loose.any():
            of_column = uncertainty.shares + margins(uncertainty, np.asarray, uncertainty.shares, 0.0)[1]
            period = np.array([column.period_s for column in columns])[parts.column]
            at_peak = _ABOVE_PEAK * peak_rate * (parts.exposure + _UNSEEN_SAMPLES * period) / total
            most = np.minimum(np.where(is_unseen, 1, of_column[parts.column]), at_peak)
            size = modelled_parts + 1e-12 * parts.exposure
            low -= share * parts.summed(size * is_loose) / np.maximum(parts.summed(size), 1e-300)
            high += parts.summed(np.maximum(most - modelled_parts, 0) * is_loose)
        low = np.clip(low * total, 0, amounts)
        high[:-1] *= (parts.summed(parts.exposure) > 0)[:-1]  # a caller that never ran itself has moved nothing
        return low, np.clip(high * total, amounts, np.maximum(total - low.sum() + low, amounts))

    def _by_chance(self, parts: Parts, modelled_parts: Floats) -> Floats:
        """Where samples divide a column among groups, a group's n of them vary as a binomial count does."""
        period = np.array([column.period_s for column in self._design.columns])[parts.column]
        if self._grouping.divides_calls:
            period[:] = self._design.rows.period_s
        variance = modelled_parts**2 * period * (1 - parts.share) / parts.exposure
        return _SAMPLE_DEVIATIONS * np.sqrt(parts.summed(variance))


def margins(
    uncertainty: Uncertainty, project: Callable[[Floats], Floats], share: Floats, offset: Floats | float
) -> tuple[Floats, Floats]:
    """How much less and how much more than `share` may be true. The alternatives lie around `share + offset`."""
    random = np.max([np.zeros(len(share)), *(np.linalg.norm(project(root), axis=0) for root in uncertainty.roots)], 0)
    random += uncertainty.relative * share + uncertainty.least
    shifts, alternatives = project(uncertainty.shifts), project(uncertainty.alternatives) + offset
    less, more = (
        np.max(sign * alternatives, axis=0, initial=0)
        + np.hypot(random, np.linalg.norm(np.maximum(sign * shifts, 0), axis=0))
        for sign in (-1, 1)
    )
    return less, more
