"""Filters a profile's rows and groups them by one or two dimensions. Every table is such a grouping."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.call_paths import add_to_parents, outermost_labels
from uncore_plugin.analysis.evidence.arrays import Flags, Indices, compact, numbered, pieces, smallest_type, sums_by
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.profile.dimensions import DIMENSIONS, Dimension, Source
from uncore_plugin.analysis.profile.filters import Selection
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.records import CPU, WALL, CallPath, Keys
from uncore_plugin.analysis.summary.summary import KEY_SEPARATOR, key_text


class Tree:
    """Adds the rows' figures up by group, with or without what they called."""

    def __init__(self, parent: Indices, group: Indices, size: int) -> None:
        self.parent, self._group, self._size = parent, group, size
        outermost = outermost_labels(parent, group.astype(np.int32, copy=False), size)
        outermost[outermost == size - 1] = -1
        self.outermost = outermost.astype(group.dtype)
        """Each named row's group, unless a row above it has the same. Else -1."""

    def inclusive(self, amounts: Floats) -> Floats:
        """This uses `amounts` up. The group without a name includes nothing but itself."""
        amounts[self._group < 0] = 0
        unnamed = float(amounts.sum(where=self._group == self._size - 1))
        add_to_parents(self.parent, amounts)
        return np.append(sums_by(self.outermost, amounts, self._size - 1), unnamed)


class Grouping:
    """Results go by group. After the named groups comes one for the rows that have no label in any dimension.

    Example: by rank and function, a sample of rank 0 in `main > solve` is exclusively in the group `rank 0 / solve`,
    and inclusively in `rank 0 / main` too.
    """

    def __init__(self, rows: Rows, by: Sequence[str], selection: Selection) -> None:
        self.rows, self.by, self.selection = rows, tuple(by), selection
        self._dimensions = [DIMENSIONS[name](rows, selection) for name in by]
        self.sources = {each.source for each in self._dimensions}
        self.divides_calls = Source.FRAME in self.sources or selection.by_frames
        """Whether it tells sampled stacks apart."""
        self.needs_callers = selection.by_frames or any(each.needs_callers for each in self._dimensions)
        is_sampled = self.divides_calls or (Source.CALL not in self.sources and bool(rows.sampled))
        self.clock = CPU if is_sampled or not rows.marked else WALL
        self.group, self.keys = _groups(self.by, self._dimensions, selection.rows)
        """Each row's group, or -1 if it is filtered out. Each group's keys."""
        self.names = [KEY_SEPARATOR.join(key_text(*key) for key in keys.items()) for keys in self.keys[:-1]]
        self.notes = [note for each in self._dimensions for note in each.notes]

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def paths(self) -> list[CallPath]:
        """For a grouping by path alone. Where a filter has left a caller out, its callees are roots."""
        known = set(self.names) if len(self.by) == 1 else set()
        paths = (path for path in self._dimensions[0].paths if path.region in known)
        return [path if path.parent in known else replace(path, parent=None) for path in paths]

    @cached_property
    def calling(self) -> Tree:
        """Inclusive amounts follow the stacks if a dimension is about them, and else the marked calls.

        They also follow a fork from one thread to another, unless the two are in different groups for that reason.
        """
        parent = self.rows.parent
        if Source.FRAME in self.sources:
            parent = np.where(parent < self.rows.first_sampled, np.int32(-1), parent)
        for each in self._dimensions:
            if each.is_root is not None:
                parent = np.where(each.is_root, np.int32(-1), parent)
            if each.is_flat:
                parent = np.where(each.labels.codes[parent] == each.labels.codes, parent, np.int32(-1))
        return Tree(parent, self.group, len(self))

    @cached_property
    def timing(self) -> Tree:
        """As `calling`, but a thread's wall time counts only for its own calls."""
        parent, thread = self.calling.parent, self.rows.thread
        if self.clock == CPU:
            return self.calling
        is_fork = np.concatenate([thread[parent[each]] != thread[each] for each in pieces(len(parent))]) & (parent >= 0)
        if not is_fork.any():
            return self.calling
        return Tree(np.where(is_fork, np.int32(-1), parent), self.group, len(self))

    @property
    def segments(self) -> Mapping[int, Segments]:
        """By thread, those that give the grouping's times."""
        return self.rows.segments_on(self.clock)

    @property
    def seconds(self) -> Floats:
        """Each row's own time on the grouping's clock."""
        return self.rows.seconds(self.segments.values())

    def exclusive(self, amounts: Floats) -> Floats:
        return sums_by(self.group, amounts, len(self))

    def calls(self, chosen: Flags | None) -> tuple[Floats, Floats]:
        """Of the chosen rows: all calls, and those that are not inside another of their group. Samples have none."""
        if self.clock == CPU:
            return np.zeros(len(self)), np.zeros(len(self))
        marked = slice(self.rows.first_sampled)
        calls = self.rows.calls if chosen is None else self.rows.calls * chosen[marked]
        outer = sums_by(self.timing.outermost[marked], calls, len(self))
        return sums_by(self.group[marked], calls, len(self)) if "region" in self.by else outer, outer

    def code(self) -> NDArray[np.int64]:
        """A number for each row that differs where the grouping tells the rows' code apart, whatever their threads."""
        code = np.zeros(len(self.rows), np.int64)
        for each in self._dimensions:
            if each.source is not Source.THREAD:
                code = code * (len(each.labels.names) + 1) + each.labels.codes + 1
        if self.selection.by_frames and self.selection.rows is not None:
            code = 2 * code + self.selection.rows
        return code


def _groups(by: Sequence[str], dimensions: Sequence[Dimension], chosen: Flags | None) -> tuple[Indices, list[Keys]]:
    """Number the combinations of labels that occur."""
    sizes = [len(each.labels.names) + 1 for each in dimensions]
    combined: NDArray[Any] = np.zeros(
        len(dimensions[0].labels.codes), smallest_type(sizes[0]) if len(by) == 1 else np.int64
    )
    for each, size in zip(dimensions, sizes, strict=True):
        combined *= size
        combined += each.labels.codes + 1
    combined -= 1  # so that a row without any label has -1
    if chosen is not None:
        combined[~chosen] = -1
    distinct, group = numbered(combined)
    group[group < 0] = len(distinct)
    if chosen is not None:
        group[~chosen] = -1
    places = np.unravel_index(np.append(distinct + 1, 0), sizes)
    labels = [
        [None if place == 0 else each.labels.names[place - 1] for place in found.tolist()]
        for each, found in zip(dimensions, places, strict=True)
    ]
    return compact(group), [dict(zip(by, keys, strict=True)) for keys in zip(*labels, strict=True)]
