"""The equal split: at each moment, the threads that are inside regions share a series' increase equally."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uncore_plugin._native.equal_split import add_shares
from uncore_plugin.analysis.attribution.occupancy import Occupancy, Sense
from uncore_plugin.analysis.series.series_data import Floats, Intervals, SeriesData
from uncore_plugin.trace.read.series_info import Mode

_BLOCK_VALUES = 8_000_000
"""How many increases one sweep is given. It bounds the memory that wide traces need."""


@dataclass(frozen=True, kw_only=True)
class Shares:
    """Each region's part of one series' `Intervals`. The arrays go by region, "no region" last, then by sense."""

    amount: Floats
    seconds: Floats
    covered: Floats
    length: Floats
    stray: float


def split_equally(occupancy: Occupancy, all_series: Sequence[SeriesData]) -> Iterator[Shares]:
    """The series have the occupancy's time axis, so they go through the sweep together."""
    length = np.diff(occupancy.edges)
    width = max(1, _BLOCK_VALUES // len(occupancy.edges))
    for first in range(0, len(all_series), width):
        clocks, amounts, pending = [length], [], []
        for series in all_series[first : first + width]:
            intervals = series.intervals()
            amounts.append(intervals.amount)
            places = _index(clocks, intervals.seconds), _index(clocks, intervals.covered)
            pending.append((*places, intervals.stray, _ramp(occupancy, series, intervals)))
        totals = _divide(occupancy, [*clocks, *amounts])
        for column, (seconds, covered, stray, ramp) in enumerate(pending, len(clocks)):
            yield Shares(
                amount=totals[..., column] + ramp,
                seconds=totals[..., seconds],
                covered=totals[..., covered],
                length=totals[..., 0],
                stray=stray,
            )


def _divide(occupancy: Occupancy, columns: list[Floats], squared: bool = False) -> Floats:
    increases = np.column_stack(columns)
    totals = np.zeros((occupancy.group.regions + 1, len(Sense), len(columns)))
    for rows in occupancy.presence(squared):
        add_shares(rows, increases, totals)
    return totals


def _index(columns: list[Floats], column: Floats) -> int:
    for index, known in enumerate(columns[:4]):
        if np.array_equal(known, column):
            return index
    columns.append(column)
    return len(columns) - 1


def _ramp(occupancy: Occupancy, series: SeriesData, intervals: Intervals) -> Floats | float:
    """What a gauge's slope within each interval adds to the interval's mean."""
    if series.mode is not Mode.LEVEL:
        return 0.0
    rise = [np.where(intervals.left_out, 0, np.diff(series.values)) * intervals.covered / 2]
    return (_divide(occupancy, rise, squared=True) - _divide(occupancy, rise))[..., 0]
