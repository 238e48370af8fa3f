"""Pauses, gaps and frozen time: the members that describe series."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.trace.reader import Samples
from uncore_plugin.trace.sources import Source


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


class Marker:
    """Finds a series' pauses, gaps and frozen time.

    They lie on the series' own location, or, as Score-P gives each member a location, on one without series.
    """

    def __init__(self, sources: Iterable[Source], found: Mapping[Source, Samples]) -> None:
        with_series = {source.recorder for source in sources if not source.role}
        self.marks: dict[tuple[object, ...], list[Samples]] = defaultdict(list)
        for source, samples in found.items():
            if source.role:
                own = source.recorder in with_series
                place = source.recorder if own else (source.host, source.package, source.location)
                subject = (str(source.details.get("of")), source.box) if source.role == "gap" else None
                package = source.package if source.role != "pause" else None
                self.marks[place, source.role, subject, package].append(samples)

    def of(self, source: Source) -> Marks:
        def find(role: str, subject: object, package: int | None) -> tuple[Samples, ...]:
            places = source.recorder, (source.host, source.package, source.location)
            return next((tuple(m) for place in places if (m := self.marks.get((place, role, subject, package)))), ())

        frozen = find("frozen", None, source.package) if source.details.get("frozen") else ()
        gaps = find("gap", (source.name, source.box), source.package)
        return Marks(find("pause", None, None), gaps, frozen[0] if frozen else None)
