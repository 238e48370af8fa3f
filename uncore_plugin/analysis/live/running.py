"""A series' sums, kept up row by row while a recording runs. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from uncore_plugin.analysis.series.totals import SLIVER, Sums, scaled
from uncore_plugin.trace.format.chunks import ABSENT, ROW_AFTER_PAUSE, LaneLayout
from uncore_plugin.trace.format.members import Role


@dataclass
class _Interval:
    """From one value of a member to its next."""

    increase: int = 0
    length_ns: int = 0
    frozen_ns: int = 0
    gap: bool = False
    paused: bool = False


@dataclass
class _Stretch:
    """A member's intervals since some moment, in raw counts."""

    samples: int = 0
    increase: int = 0
    stray: int = 0
    covered_ns: int = 0
    frozen_ns: int = 0
    span_ns: int = 0
    peak_rate: float | None = None
    incomplete: bool = False

    def add(self, interval: _Interval, rate: float | None) -> None:
        self.samples += 1
        self.span_ns += interval.length_ns
        if interval.gap or interval.paused:
            self.stray += interval.increase
            return
        self.increase += interval.increase
        self.covered_ns += interval.length_ns
        self.frozen_ns += interval.frozen_ns
        if rate is not None:
            self.peak_rate = max(self.peak_rate or 0, rate)

    def sums(self, scale: Fraction) -> Sums:
        nothing = self.samples < 2 or (self.incomplete and not self.covered_ns and not self.stray)
        return Sums(
            samples=self.samples,
            total=None if nothing else scaled(self.increase + self.stray, scale),
            amount=scaled(self.increase, scale),
            stray=scaled(self.stray, scale),
            counted_s=(self.covered_ns - self.frozen_ns) / 1e9,
            covered_s=self.covered_ns / 1e9,
            span_s=self.span_ns / 1e9,
            peak_rate=None if self.peak_rate is None else scaled(self.peak_rate, scale),
            has_left_out=self.covered_ns < self.span_ns,
            incomplete=self.incomplete,
        )


class _RunningMember:
    def __init__(self, usual_ns: int) -> None:
        self._usual_ns = usual_ns
        self._value: int | None = None
        self._previous = _Interval()
        self.current = _Interval()
        self.whole = _Stretch()
        self.recent = _Stretch()

    def end_interval(self, value: int) -> None:
        interval, self.current = self.current, _Interval()
        if self._value is None:
            self.whole.samples = self.recent.samples = 1
        else:
            interval.increase = value - self._value
            rate = self._steady_rate(interval)
            self.whole.add(interval, rate)
            self.recent.add(interval, rate)
            self._previous = _Interval() if interval.gap or interval.paused else interval
        self._value = value

    def _steady_rate(self, interval: _Interval) -> float | None:
        """As `SeriesData.steady_rates`."""
        increase, counted_ns = interval.increase, interval.length_ns - interval.frozen_ns
        if interval.length_ns < SLIVER * self._usual_ns:
            increase += self._previous.increase
            counted_ns += self._previous.length_ns - self._previous.frozen_ns
        return increase * 1e9 / counted_ns if counted_ns >= SLIVER * self._usual_ns / 2 else None


class RunningSums:
    """Of one lane's series: since the start, and since the last call of `recent`."""

    def __init__(self, layout: LaneLayout, interval_ns: int) -> None:
        self._members = layout.members
        roles = [member.role for member in layout.members]
        self._frozen_column = 2 + roles.index(Role.FROZEN) if Role.FROZEN in roles else None
        self._running = {index: _RunningMember(interval_ns) for index, role in enumerate(roles) if role is None}
        self._before: Sequence[int] | None = None
        self.first_ns = self.last_ns = 0

    def add(self, row: Sequence[int]) -> None:
        before, self._before = self._before or row, row
        self.first_ns = self.first_ns or row[0]
        self.last_ns = row[0]
        frozen = row[self._frozen_column] - before[self._frozen_column] if self._frozen_column else 0
        gaps = 2 + len(self._members)
        for index, member in self._running.items():
            interval = member.current
            interval.length_ns += row[0] - before[0]
            interval.frozen_ns += frozen if self._members[index].details.get("frozen") else 0
            interval.paused |= bool(row[1] & ROW_AFTER_PAUSE)
            interval.gap |= bool(row[gaps + index // 64] >> index % 64 & 1)
            member.whole.incomplete |= interval.gap
            member.recent.incomplete |= interval.gap
            if row[2 + index] != ABSENT:
                member.end_interval(row[2 + index])

    def whole(self) -> dict[int, Sums]:
        """By member."""
        return {index: member.whole.sums(self._members[index].scale) for index, member in self._running.items()}

    def recent(self) -> dict[int, Sums]:
        found = {}
        for index, member in self._running.items():
            found[index] = member.recent.sums(self._members[index].scale)
            member.recent = _Stretch(samples=min(1, member.whole.samples))
        return found
