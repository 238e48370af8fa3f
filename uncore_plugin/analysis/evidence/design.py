"""The design matrix: how much of each kind of evidence there is in each window of time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.overlaps import add_evidence
from uncore_plugin._native.presence import Sweep
from uncore_plugin.analysis.evidence.arrays import Flags, add_by, sums_by
from uncore_plugin.analysis.evidence.columns import Columns, frame_columns, region_columns
from uncore_plugin.analysis.evidence.events import OwnEvents
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows

BACKGROUND = 0
"""The column for what happens whatever the threads do. Its evidence is the window's length."""
_SAMPLES_A_WINDOW = 8
"""A window must hold so many of a thread's samples to say which functions ran in it."""
_MEASURED_SEGMENTS = 2000
"""A thread's usual segment is estimated from about so many."""


def background_mask(columns: int) -> Flags:
    """By column, whether it is the background's."""
    mask: Flags = np.arange(columns) == BACKGROUND
    return mask


@dataclass(frozen=True, eq=False)
class Evidence:
    """One kind of knowledge of what the threads did."""

    kind: str
    unit: str
    segments: Mapping[int, Segments]
    """By thread."""
    columns: Columns
    period_s: float = 0.0
    """The time between the samples by time that the segments come from, or else 0."""
    events: OwnEvents | None = None
    """What the segments come from, if they are not about time."""

    @cached_property
    def usual_segment_s(self) -> float:
        """The length of the segment that a random moment falls into, as a geometric mean."""
        total = weighted = 0.0
        for each in self.segments.values():
            step = 2 * (len(each.time) // (2 * _MEASURED_SEGMENTS)) + 1  # odd, as entries and exits often alternate
            picked = np.arange(0, len(each.time) - 1, step)
            lengths = (each.time[picked + 1] - each.time[picked])[each.row[picked] >= 0]
            lengths = lengths[lengths > 0]
            total += step * float(lengths.sum())
            weighted += step * float(lengths @ np.log(lengths))
        return float(np.exp(weighted / total)) if total else 0.0


class Column(NamedTuple):
    kind: str
    name: str
    unit: str
    pooled: bool
    encloses: bool
    period_s: float


class Track(NamedTuple):
    """One thread's segments of one kind of evidence."""

    thread: int
    segments: Segments
    column_of_row: NDArray[np.int16]
    period_s: float


class Design:
    """Where a thread has several kinds of evidence, its demand is the sum of what each says."""

    def __init__(self, rows: Rows, evidence: Sequence[Evidence]) -> None:
        self.rows = rows
        self.evidence = evidence
        self.columns = [Column("background", "(background)", "s", False, False, 0.0)]
        self.column_of_row: list[NDArray[np.int16]] = []
        """For each kind of evidence, each row's column or -1."""
        self.tracks: list[Track] = []
        for each in evidence:
            of_row = each.columns.of_row + np.int16(len(self.columns))
            of_row[each.columns.of_row < 0] = -1
            self.column_of_row.append(of_row)
            self.tracks += [Track(n, own, of_row, each.period_s) for n, own in each.segments.items()]
            names, _, pooled, encloses = each.columns
            for name, is_pool, is_around in zip(names, pooled.tolist(), encloses.tolist(), strict=True):
                self.columns.append(Column(each.kind, name, each.unit, is_pool, is_around, each.period_s))

    @classmethod
    def of(cls, rows: Rows) -> Design:
        """From the threads' time."""
        evidence, seconds = [], rows.seconds()
        if rows.marked:
            evidence.append(Evidence("marked regions", "s", rows.marked, region_columns(rows, seconds)))
        if rows.sampled:
            columns = frame_columns(rows, seconds, rows.period_s)
            evidence.append(Evidence("samples by time", "s", rows.sampled, columns, rows.period_s))
        return cls(rows, evidence)

    @property
    def is_exact(self) -> bool:
        return not any(each.period_s for each in self.evidence)

    @cached_property
    def calls_and_seconds(self) -> tuple[Floats, Floats]:
        """By column, of all threads. Only marked regions have calls."""
        rows, size, by_row = self.rows, len(self.columns), self.rows.seconds()
        calls = [sums_by(column[: rows.first_sampled], rows.calls, size) for column in self.column_of_row]
        return np.sum(calls, axis=0), np.sum([sums_by(column, by_row, size) for column in self.column_of_row], axis=0)

    def resolves(self, windows: Windows) -> bool:
        """Whether the evidence is exact, and its usual segment is longer than a window."""
        return self.is_exact and self.usual_segment_s > windows.usual_length

    @property
    def usual_segment_s(self) -> float:
        return min(each.usual_segment_s for each in self.evidence)

    @property
    def window_s(self) -> float:
        """What a window should last: long enough for samples, unless that would blur short marked regions."""
        for_samples = max(_SAMPLES_A_WINDOW * each.period_s for each in self.evidence)
        return min([for_samples, *(each.usual_segment_s / 2 for each in self.evidence if not each.period_s)])

    def windows_to_fit(self, windows: Windows, most: int) -> Windows:
        """If there are too many, they are joined as far as that hides no segment, and then thinned."""
        needed = windows.usual_length * len(windows) / most
        return windows.joined(min(needed, self.usual_segment_s / 2)).thinned(most)

    def tracks_of(self, weights: Floats) -> Iterator[tuple[Track, float]]:
        """`weights` are, by thread, the parts of the threads that count in a series."""
        return ((track, float(weights[track.thread])) for track in self.tracks if weights[track.thread])

    def matrix(self, weights: Floats, windows: Windows) -> NDArray[np.float32]:
        matrix = np.zeros((len(windows), len(self.columns)), np.float32)
        for track, weight in self.tracks_of(weights):
            own = track.segments
            add_evidence(
                own.time, own.row, track.column_of_row, own.density, weight, windows.starts, windows.ends, matrix
            )
        matrix[:, BACKGROUND] = windows.length
        return matrix

    def sampling_noise(self, weights: Floats, windows: Windows, window_weights: Floats) -> Floats:
        """The most that the noise of sampling adds to X'WX, where X is the matrix and W has the `window_weights`.

        The worst case is that no sample says anything about the next. Each change from column i to column j then adds
        period**2 / 2 * (e_i - e_j)(e_i - e_j)'.
        """
        size = len(self.columns)
        changes = np.zeros(size * size)
        for track, weight in self.tracks_of(weights):
            if track.period_s:
                moment, row = track.segments.time, track.segments.row
                column = np.where(row < 0, BACKGROUND, track.column_of_row[row]).astype(np.intp)
                window = np.maximum(np.searchsorted(windows.starts, moment, "right") - 1, 0)
                inside = (moment >= windows.starts[window]) & (moment < windows.ends[window])
                variance = (weight * track.period_s) ** 2 / 2 * window_weights[window] * inside
                np.add.at(changes, np.roll(column, 1) * size + column, variance)
        both_ways = changes.reshape(size, size) + changes.reshape(size, size).T
        noise: Floats = np.diag(both_ways.sum(axis=0)) - both_ways
        noise[BACKGROUND] = noise[:, BACKGROUND] = 0  # it stood for "off the CPU", and a window's length is exact
        return noise

    def concurrency(self, weights: Floats, chosen: Flags) -> Floats:
        """For the chosen columns, the threads' summed weights in one, on average while any is in it.

        It is never less than the largest weight, which is what the other columns get.
        """
        found = np.full(len(self.columns), weights.max() or 1.0)
        for each, column in zip(self.evidence, self.column_of_row, strict=True) if chosen.any() else ():
            threads = [(own.time, own.row) for thread, own in each.segments.items() if weights[thread]]
            if threads[1:]:
                group = np.where(chosen[column], column, -1).astype(np.int32)
                sweep = Sweep(threads, len(found), np.zeros(2), np.zeros((2, 1)))
                active_s = sweep.run(np.full(len(group), -1, np.int32), group)[0][:-1]
                seconds = sums_by(group, self.rows.seconds() * weights[self.rows.thread], len(found))
                found = np.maximum(found, np.divide(seconds, active_s, out=np.zeros(len(found)), where=active_s > 0))
        return found

    def exposures(self, weights: Floats) -> Iterator[Floats]:
        """For each kind of evidence, how much of it each row has in a series with those weights."""
        for each in self.evidence:
            if each.events:
                yield each.events.by_row(weights)
                continue
            amounts = np.zeros(len(self.rows))
            for thread, own in each.segments.items():
                if weights[thread]:
                    add_by(own.row, own.seconds * weights[thread], amounts)
            if self.rows.marked and self.rows.sampled:
                self.rows.hand_to_stacks(amounts, self.rows.seconds() * weights[self.rows.thread])
            yield amounts
