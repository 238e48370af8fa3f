"""A trace's samples in pieces of bounded size, for the exports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.series.marks import MarkIndex
from uncore_plugin.analysis.series.modes import Course
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.series.series_data import Floats, SeriesData, running_total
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


class SeriesPieces:
    """Earlier passes find pauses, gaps and each series' mode, so that each piece knows its rates."""

    def __init__(self, archive: TraceReader, part: Part, progress: Progress) -> None:
        self.archive = archive
        self.part = part
        self.progress = progress
        self.modes = modes_of(archive, part, progress)
        marks = defaultdict(list)
        series: set[SeriesInfo] = set()
        if any(info.role for info in archive.members):
            with TraceReader(archive.anchor) as first:
                for batch in self._batches(first, regions=False):
                    series.update(batch.samples)
                    for info, samples in batch.samples.items():
                        if info.role:
                            marks[info].append(Samples(*(array.copy() for array in vars(samples).values())))
        self.marks = {info: join_samples(pieces) for info, pieces in marks.items()}
        self.mark_index = MarkIndex(series, self.marks)

    def _batches(self, archive: TraceReader, regions: bool) -> Iterator[Batch]:
        part = self.part
        return archive.batches(part.wants, start=part.start, end=part.end, regions=regions, progress=self.progress)

    def _series(self, info: SeriesInfo, samples: Samples) -> SeriesData:
        mode = self.part.mode_of(info) or self.modes.get(info, info.mode)
        return SeriesData(info, samples, self.mark_index.of(info), mode)

    def read(self, regions: bool) -> Iterator[tuple[Batch, list[SeriesData]]]:
        for batch, linked in linked_batches(self._batches(self.archive, regions)):
            yield batch, [self._series(info, samples) for info, samples in linked.items() if not info.role]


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
