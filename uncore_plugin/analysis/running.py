"""Totals that are kept up while a recording runs, for `stat`. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from uncore_plugin.analysis.totals import Count
from uncore_plugin.trace.format.members import Member
from uncore_plugin.trace.format.chunks import ABSENT, ROW_AFTER_PAUSE, LaneLayout


@dataclass
class _Stretch:
    """A member's figures since some moment. The clean ones leave out intervals with a gap."""

    increase: int = 0
    clean_increase: int = 0
    clean_ns: int = 0
    frozen_ns: int = 0
    samples: int = 0
    peak_rate: float | None = None
    incomplete: bool = False

    def count(self, member: Member, coverage: float) -> Count:
        seconds = self.clean_ns / 1e9
        if self.incomplete and self.clean_increase:  # so that the mean rate is that of the clean intervals
            seconds *= self.increase / self.clean_increase
        increase = self.increase if self.clean_ns or self.increase else None
        return Count(
            member, increase, seconds, self.samples, self.peak_rate, coverage, self.frozen_ns / 1e9, self.incomplete
        )


@dataclass
class _Progress:
    """Since the member last had a value."""

    value: int | None = None
    counting_ns: int = 0
    frozen_ns: int = 0
    gap: bool = False


class RunningTotals:
    """Of one lane: since the start, and since the last call of `recent`."""

    def __init__(self, layout: LaneLayout, interval_ns: int) -> None:
        self._layout, self._interval_ns = layout, interval_ns
        roles = [member.details.get("role") for member in layout.members]
        self._frozen_column = 2 + roles.index("frozen") if "frozen" in roles else None
        self._series = [index for index, role in enumerate(roles) if role is None]
        self._progress = {index: _Progress() for index in self._series}
        self._whole = {index: _Stretch() for index in self._series}
        self._recent = {index: _Stretch() for index in self._series}
        self._before: Sequence[int] | None = None
        self.first_ns = self.last_ns = 0

    def add(self, row: Sequence[int]) -> None:
        before, self._before = self._before or row, row
        self.first_ns, self.last_ns = self.first_ns or row[0], row[0]
        elapsed = 0 if row[1] & ROW_AFTER_PAUSE else row[0] - before[0]
        frozen = row[self._frozen_column] - before[self._frozen_column] if self._frozen_column else 0
        gaps = 2 + len(self._layout.members)
        for index in self._series:
            progress, value = self._progress[index], row[2 + index]
            own_frozen = frozen if self._layout.members[index].details.get("frozen") else 0
            progress.counting_ns += elapsed - own_frozen
            progress.frozen_ns += own_frozen
            progress.gap |= bool(row[gaps + index // 64] >> index % 64 & 1)
            for stretch in (self._whole[index], self._recent[index]):
                stretch.incomplete |= progress.gap
                if value != ABSENT:
                    self._extend(stretch, progress, value)
            if value != ABSENT:
                self._progress[index] = _Progress(value)

    def _extend(self, stretch: _Stretch, progress: _Progress, value: int) -> None:
        increase = value - (progress.value or 0)
        stretch.samples += 1
        stretch.increase += increase
        stretch.frozen_ns += progress.frozen_ns
        if not progress.gap:
            stretch.clean_increase += increase
            stretch.clean_ns += progress.counting_ns
            if 2 * progress.counting_ns >= self._interval_ns:  # a sliver of an interval shows no peak
                stretch.peak_rate = max(stretch.peak_rate or 0, increase * 1e9 / progress.counting_ns)

    def whole(self, coverage: Sequence[float]) -> list[Count]:
        for stretch in self._whole.values():
            if stretch.clean_ns > 0:
                stretch.peak_rate = max(stretch.peak_rate or 0, stretch.clean_increase * 1e9 / stretch.clean_ns)
        return [self._whole[index].count(self._layout.members[index], coverage[index]) for index in self._series]

    def recent(self, coverage: Sequence[float]) -> list[Count]:
        recent, self._recent = self._recent, {index: _Stretch() for index in self._series}
        for stretch in recent.values():
            stretch.peak_rate = None
        return [recent[index].count(self._layout.members[index], coverage[index]) for index in self._series]
