"""A trace's samples in pieces of bounded size, for the exports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.selection import Part
from uncore_plugin.analysis.series import Floats, running_total
from uncore_plugin.trace.read.reader import Progress, TraceReader
from uncore_plugin.trace.read.series_info import SeriesInfo


def totals_in_pieces(
    archive: TraceReader, part: Part, progress: Progress
) -> Iterator[tuple[SeriesInfo, Floats, NDArray[Any]]]:
    """Times and raw values. A series of increases is added up, so that every counter is a total."""
    carried: dict[SeriesInfo, Any] = {}
    for batch in archive.batches(part.wants, start=part.start, end=part.end, regions=False, progress=progress):
        for info, samples in batch.samples.items():
            mode, raw = part.mode_of(info) or info.mode, samples.raw
            if mode.is_delta and not (info.role and info.role.holds_lengths):
                before = carried.get(info, raw.dtype.type(0))
                carried[info] = before + np.nansum(raw)
                raw = running_total(raw, mode) + before
            yield info, samples.time, raw
