"""Which thread was in which region, in which interval. After this step nothing cares where a region came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.occupancy import PresenceSweep, Timeline
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.trace.read.reader import Events


class Sense(IntEnum):
    """The ways in which a region takes part of an interval. cython/analysis/presence.pxd defines them."""

    INNERMOST = 0
    OPEN = 1
    ACTIVE = 2
    ALONE = 3


class ThreadGroup:
    """The threads that share a series, and the time of each region among them. The arrays go by region."""

    def __init__(self, threads: Sequence[Events], regions: int) -> None:
        self.regions = regions
        self.timeline = Timeline(list(threads))
        self.calls, outer_calls, self.inclusive_s, self.exclusive_s = self.timeline.times(regions)
        self.mean_call_s = self.inclusive_s / np.maximum(outer_calls, 1)
        self.entered: list[int] = np.flatnonzero((self.calls > 0) | (self.inclusive_s > 0)).tolist()
        first = min((float(events["time"][0]) for events in threads), default=0.0)
        last = max((float(events["time"][-1]) for events in threads), default=0.0)
        everything = Occupancy(self, np.array([first, last]), np.array([0, sum(map(len, threads))]))
        seconds = np.zeros((regions + 1, len(Sense)))
        for rows in everything.presence():
            seconds[rows["region"]] = rows["parts"] * (last - first)
        self.active_s = seconds[:, Sense.ACTIVE]
        self.alone_s = seconds[:, Sense.ALONE]


@dataclass(frozen=True)
class Occupancy:
    """A group's threads, in the intervals between some samples."""

    group: ThreadGroup
    edges: Floats
    before: NDArray[np.int64] | None = None
    """How many events precede each edge. On a series' own thread that settles equal time stamps."""

    def presence(self, squared: bool = False) -> Iterator[NDArray[np.void]]:
        """Blocks of rows with an `interval`, a `region` ("no region" is the last) and its `parts`, by sense."""
        return PresenceSweep(self.group.timeline, self.group.regions, self.edges, self.before, squared)
