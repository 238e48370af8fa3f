"""Pauses, gaps and frozen time: the members that describe series."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.trace.format.members import Role
from uncore_plugin.trace.read.reader import Samples
from uncore_plugin.trace.read.series_info import SeriesInfo


@dataclass(frozen=True)
class Marks:
    """The samples of the members that describe a series."""

    pauses: tuple[Samples, ...] = ()
    gaps: tuple[Samples, ...] = ()
    frozen: Samples | None = None


def mark_spans(marks: Samples) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    return marks.time - marks.raw * 1e-9, marks.time


def touched(time: NDArray[np.float64], marks: tuple[Samples, ...]) -> NDArray[np.bool_]:
    """The intervals that pauses or gaps cover. Going by midpoints forgives the rounding of another tool's clock."""
    hit = np.zeros(len(time) - 1, bool)
    for starts, ends in map(mark_spans, marks):
        middles = (time[:-1] + time[1:]) / 2
        begun = np.searchsorted(np.sort(starts), middles)
        hit |= begun > np.searchsorted(ends, middles, "right")
        holders = np.searchsorted(time, ((starts + ends) / 2)[ends > starts]) - 1
        hit[holders[(holders >= 0) & (holders < len(hit))]] = True
    return hit


class MarkIndex:
    """Finds a series' pauses, gaps and frozen time.

    They lie on the series' own location, or, as Score-P gives each member a location, on one without series.
    """

    def __init__(self, infos: Iterable[SeriesInfo], found: Mapping[SeriesInfo, Samples]) -> None:
        with_series = {info.recorder for info in infos if not info.role}
        self.marks: dict[tuple[object, ...], list[Samples]] = defaultdict(list)
        for info, samples in found.items():
            if info.role:
                own = info.recorder in with_series
                place = info.recorder if own else (info.host, info.package, info.location)
                subject = (str(info.details.get("of")), info.box) if info.role is Role.GAP else None
                package = info.package if info.role is not Role.PAUSE else None
                self.marks[place, info.role, subject, package].append(samples)

    def of(self, info: SeriesInfo) -> Marks:
        def find(role: Role, subject: object, package: int | None) -> tuple[Samples, ...]:
            places = info.recorder, (info.host, info.package, info.location)
            return next((tuple(m) for place in places if (m := self.marks.get((place, role, subject, package)))), ())

        frozen = find(Role.FROZEN, None, info.package) if info.details.get("frozen") else ()
        gaps = find(Role.GAP, (info.name, info.box), info.package)
        return Marks(find(Role.PAUSE, None, None), gaps, frozen[0] if frozen else None)
