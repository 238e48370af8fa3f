"""One thread's time, cut where it changes from one row of the profile to another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Indices
from uncore_plugin.analysis.series.series_data import Floats


@dataclass(frozen=True, eq=False)
class Segments:
    """Segment `k` lasts from `time[k]` to `time[k + 1]`. Its `row` is -1 where nothing is known, as in the last."""

    time: Floats
    row: Indices
    density: NDArray[np.float32] | None = None
    """Each segment's units of evidence a second. None stands for 1, where the evidence is the time itself."""

    @property
    def seconds(self) -> Floats:
        return np.diff(self.time, append=self.time[-1])

    def row_at(self, moments: Floats) -> Indices:
        return self.row[np.searchsorted(self.time, moments, "right") - 1]  # before the first, that is the last: -1
