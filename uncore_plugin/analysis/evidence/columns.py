"""Chooses the columns of the design matrix. The rows of one column are taken to have one intensity."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.call_paths import merge_paths
from uncore_plugin.analysis.evidence.arrays import Indices, looked_up, numbered, sums_by
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.series.series_data import Floats

MOST_COLUMNS = 256
"""Of one kind of evidence. The fit's time grows with the square of their number."""
FEWEST_SAMPLES = 12
"""A function with fewer samples has a time that is uncertain by over 30%, so it shares a column."""
_MAJOR_SHARE, _MAJOR_SAMPLES = 0.015, 50
"""A call path or a line gets a column beside its function's with this share of the evidence, and so many samples."""


class Columns(NamedTuple):
    names: Sequence[str]
    of_row: NDArray[np.int16]
    """-1 for a row of which this evidence says nothing."""
    pooled: NDArray[np.bool_]
    """By column, whether it stands for several regions or lines, whose intensities may be far apart."""
    encloses: NDArray[np.bool_]
    """By column, whether its own time is the gaps between marked calls inside it."""


class _Chooser:
    """Gives columns to items, in rounds from the finest grouping to the coarsest."""

    def __init__(self, amounts: Floats) -> None:
        self._amounts = amounts
        self.column = np.full(len(amounts), -1, np.int16)
        self.names: list[str] = []

    def take(self, keys: Indices, least: float, name_of: Callable[[int], str]) -> None:
        """Of the items that have no column yet, those with one key get one if they have `least` together."""
        sums = sums_by(keys, self._amounts * (self.column < 0), int(keys.max(initial=-1)) + 1)
        largest = np.argsort(-sums, kind="stable")[: MOST_COLUMNS - 1 - len(self.names)]
        largest = largest[sums[largest] >= max(least, 1e-12)]
        of_key = np.full(len(sums), -1, np.int16)
        of_key[largest] = len(self.names) + np.arange(len(largest))
        self.names += [name_of(int(np.argmax(keys == key))) for key in largest.tolist()]
        self.column = np.where(self.column < 0, of_key[keys], self.column)

    def join_largest(self, keys: Indices) -> None:
        """The items that have no column yet join the column of the largest item with their key, if that has one."""
        taken = np.flatnonzero(self.column >= 0)
        taken = taken[np.argsort(self._amounts[taken], kind="stable")]
        of_key = np.full(int(keys.max(initial=-1)) + 1, -1, np.int16)
        of_key[keys[taken]] = self.column[taken]
        self.column = np.where(self.column < 0, of_key[keys], self.column)

    def finish(self, rest: str, code: Indices) -> NDArray[np.bool_]:
        """Give the remaining items the column `rest`. Return which columns hold evidence of more than one `code`."""
        if self._amounts[self.column < 0].any() or not self.names:
            self.column[self.column < 0] = len(self.names)
            self.names.append(rest)
        used = self._amounts > 0
        pairs = np.unique(code[used].astype(np.int64) * MOST_COLUMNS + self.column[used])
        return np.bincount(pairs % MOST_COLUMNS, minlength=len(self.names)) > 1


def region_columns(rows: Rows, amounts: Floats) -> Columns:
    """Each region has its own, but those with the least share one if there are too many. `amounts` go by row."""
    regions = np.arange(len(rows.region_names), dtype=np.int32)
    chooser = _Chooser(sums_by(rows.region_of_call, amounts[: rows.first_sampled], len(regions)))
    chooser.take(regions, 0, rows.region_names.__getitem__)
    pooled = chooser.finish("(other regions)", regions)
    of_row = looked_up(chooser.column, rows.of_calls(rows.region_of_call))
    calls_inside = sums_by(looked_up(of_row, rows.parent[: rows.first_sampled]), rows.calls, len(pooled))
    return Columns(chooser.names, of_row, pooled, calls_inside > 0)


def frame_columns(rows: Rows, amounts: Floats, period: float) -> Columns:
    """Each function has its own. So have its major call paths and lines, as `memcpy` differs from caller to caller.

    `amounts` go by row. They are seconds or events, of which a sample stands for `period`.
    """
    frames = rows.frames
    of_frame = sums_by(rows.frame_of_sampled, amounts[rows.first_sampled :], len(frames))
    major = max(_MAJOR_SHARE * of_frame.sum(), _MAJOR_SAMPLES * period)
    function, line = frames.function.codes, frames.line.codes

    def function_of(frame: int) -> str:
        return frames.function.names[int(function[frame])]

    def line_of(frame: int) -> str:
        return frames.line.names[int(line[frame])]

    def caller_of(frame: int) -> str:
        return f" from {function_of(frames.parent[frame])}" if frames.parent[frame] >= 0 else ""

    path = merge_paths(frames.parent, function)[0]
    line_in_path = numbered(path.astype(np.int64) * len(frames) + line)[1]
    chooser = _Chooser(of_frame)
    chooser.take(line_in_path, major, lambda frame: line_of(frame) + caller_of(frame))
    chooser.take(path, major, lambda frame: function_of(frame) + caller_of(frame))
    chooser.take(line, major, line_of)
    chooser.take(function, FEWEST_SAMPLES * period, function_of)
    chooser.join_largest(function)
    pooled = chooser.finish("(other functions)", line)
    return Columns(chooser.names, rows.of_frames(chooser.column), pooled, np.zeros(len(pooled), bool))
