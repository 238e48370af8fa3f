"""A trace's samples in pieces of bounded size, for the exports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.modes import Course
from uncore_plugin.analysis.selection import Part
from uncore_plugin.analysis.series import Floats, running_total
from uncore_plugin.trace.read.reader import Batch, Progress, Samples, TraceReader, join_samples
from uncore_plugin.trace.read.series_info import Mode, SeriesInfo


def linked_batches(batches: Iterable[Batch]) -> Iterator[tuple[Batch, dict[SeriesInfo, Samples]]]:
    """Each batch's samples, led by the last sample of the batch before, so that no interval is lost."""
    lasts: dict[SeriesInfo, Samples] = {}
    for batch in batches:
        linked = {}
        for info, samples in batch.samples.items():
            linked[info] = join_samples([lasts[info], samples]) if info in lasts else samples
            lasts[info] = Samples(samples.time[-1:].copy(), samples.raw[-1:].copy(), samples.positions[-1:].copy())
        yield batch, linked


def modes_of(archive: TraceReader, part: Part, progress: Progress) -> dict[SeriesInfo, Mode]:
    """Of the series whose claim their values can overrule. That takes a pass of its own, if there are any."""
    courses: dict[SeriesInfo, Course] = defaultdict(Course)

    def is_open(info: SeriesInfo) -> bool:
        return not info.ours and not info.mode.is_gauge and not part.mode_of(info) and part.wants(info)

    if any(not info.ours for info in archive.members):
        with TraceReader(archive.anchor) as first:
            batches = first.batches(is_open, start=part.start, end=part.end, regions=False, progress=progress)
            for _, linked in linked_batches(batches):
                for info, samples in linked.items():
                    courses[info].add(samples.raw)
    return {info: course.mode_of(info) for info, course in courses.items()}


def totals_in_pieces(
    archive: TraceReader, part: Part, progress: Progress
) -> Iterator[tuple[SeriesInfo, Floats, NDArray[Any]]]:
    """Times and raw values. A series of increases is added up, so that every counter is a total."""
    modes = modes_of(archive, part, progress) if any(info.mode.is_delta for info in archive.members) else {}
    carried: dict[SeriesInfo, Any] = {}
    for batch in archive.batches(part.wants, start=part.start, end=part.end, regions=False, progress=progress):
        for info, samples in batch.samples.items():
            mode, raw = part.mode_of(info) or modes.get(info, info.mode), samples.raw
            if mode.is_delta and not (info.role and info.role.holds_lengths):
                before = carried.get(info, raw.dtype.type(0))
                carried[info] = before + np.nansum(raw)
                raw = running_total(raw, mode) + before
            yield info, samples.time, raw
