"""A thread's calls for a timeline. Where they are too many, short ones are summarised as mixes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Flags, Indices, numbered
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.report.activity import Calls

MOST_DEPTHS = 5
OTHERS = -1
"""Stands for the regions of a mix that are not among its largest."""
_DEEPEST_DRAWN = 64
_NAMED_PARTS = 4
_COST_OF_A_PART = 2
"""A part of a mix takes about the room of so many calls."""


class Entries(NamedTuple):
    """An entry is one call, or one region's part of a mix.

    A mix stands for the short calls of one depth in a stretch of time. Its parts follow each other, in the
    order of their regions, and all have the stretch's start and end.
    """

    start: Floats
    end: Floats
    region: Indices
    depth: Indices
    is_mixed: Flags
    calls: NDArray[np.int64]
    share: Floats
    """Of the time from `start` to `end`."""
    offset: Floats
    """The sum of the shares of the parts before it."""


@dataclass(frozen=True)
class Track:
    label: str
    rows: int
    entries: Entries
    """The shallow ones first, and then in order of time."""


def _single(start: Floats, end: Floats, region: Indices, depth: int) -> Entries:
    size = len(start)
    depths, calls = np.full(size, depth, np.int32), np.ones(size, np.int64)
    return Entries(start, end, region, depths, np.zeros(size, bool), calls, np.ones(size), np.zeros(size))


def _mixed(start: Floats, end: Floats, region: Indices, depth: int, width: float) -> Entries:
    """Calls shorter than `width` form a mix with their neighbours that start in the same multiple of it."""
    length = end - start
    is_long, bucket = length >= width, np.floor(start / width)
    is_head = np.append(True, is_long[1:] | is_long[:-1] | (bucket[1:] != bucket[:-1]))
    heads, regions = np.flatnonzero(is_head), int(region.max()) + 1
    sizes = np.diff(heads, append=len(start))
    pairs, pair_of_call = numbered((np.cumsum(is_head) - 1) * regions + region)
    seconds, calls = np.bincount(pair_of_call, length), np.bincount(pair_of_call)
    order = np.lexsort((-seconds, pairs // regions))
    block, named = np.divmod(pairs[order], regions)
    place = np.arange(len(block)) - np.searchsorted(block, block)
    parts = np.flatnonzero(place <= _NAMED_PARTS)  # a block's last part takes in all that follow it
    seconds, calls = (np.add.reduceat(each[order], parts) for each in (seconds, calls))
    block, named = block[parts], np.where(place[parts] < _NAMED_PARTS, named[parts], OTHERS).astype(np.int32)
    order = np.lexsort((named, block))
    seconds, calls, named = seconds[order], calls[order], named[order]
    first, last = start[heads][block], end[heads + sizes - 1][block]
    share = np.divide(seconds, last - first, out=calls / sizes[block], where=last > first)
    before = np.cumsum(share) - share
    offset = before - before[np.searchsorted(block, block)]
    return Entries(first, last, named, np.full(len(block), depth, np.int32), sizes[block] > 1, calls, share, offset)


def track_of(label: str, found: Calls, span: float, room: int, rows: int) -> Track:
    """With about `room` entries at most. A depth that needs less than its share leaves the rest to the others."""
    levels = min(int(found.depth.max(initial=0)) + 1, _DEEPEST_DRAWN)
    places = [np.flatnonzero(found.depth == level) for level in range(levels)]
    entries: dict[int, Entries] = {}
    for level in sorted(range(levels), key=lambda level: len(places[level])):
        at = places[level]
        start, end, region = found.start[at], found.end[at], found.region[at]
        share = max(_NAMED_PARTS + 1, room // (levels - len(entries)))
        if len(start) <= share:
            entries[level] = _single(start, end, region, level)
        else:
            parts = min(_NAMED_PARTS + 1, int(np.count_nonzero(np.bincount(region))))
            entries[level] = _mixed(start, end, region, level, (span or 1) * parts * _COST_OF_A_PART / share)
        room -= len(entries[level].start)
    columns: list[Any] = [np.concatenate(each) for each in zip(*map(entries.__getitem__, range(levels)), strict=True)]
    return Track(label, min(levels, rows), Entries(*columns))
