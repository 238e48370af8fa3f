"""What `read` and `sample` return."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from uncore_plugin.analysis.series.metrics import Term, evaluate
from uncore_plugin.analysis.series.totals import Tally, add_up, scaled
from uncore_plugin.events.metrics.formula import TIME, parse_formula
from uncore_plugin.events.model import Derived
from uncore_plugin.trace.format.members import Member

_RATE = parse_formula(f"value / {TIME}")


class Count(NamedTuple):
    """One series."""

    name: str
    package: int | None
    box: str
    thread: str
    unit: str
    value: float | None
    """An exact integer unless the series has a fractional scale. None if it could not be read or was never counted."""
    seconds: float
    """For how long it counted."""


def count_of(member: Member, raw: int | None, nanoseconds: int, thread: str = "") -> Count:
    return Count(
        name=member.name,
        package=member.package,
        box=member.box,
        thread=thread,
        unit=member.unit,
        value=None if raw is None else scaled(raw, member.scale),
        seconds=nanoseconds / 1e9,
    )


class Reading(Mapping[str, float | None]):
    """Values by the name of a series or a derived metric, over all packages and threads."""

    def __init__(
        self, counts: Iterable[Count], derived: Iterable[Derived], means: frozenset[str], simulated: bool
    ) -> None:
        self.counts: tuple[Count, ...] = tuple(counts)
        self.simulated: bool = simulated
        self._means = means
        self._series: dict[str, list[Count]] = defaultdict(list)
        for count in self.counts:
            self._series[count.name].append(count)
        self._derived = {
            metric.name: metric for metric in derived if all(name in self._series for name in metric.inputs.values())
        }

    def __iter__(self) -> Iterator[str]:
        return iter({**self._series, **self._derived})

    def __len__(self) -> int:
        return len({*self._series, *self._derived})

    def __getitem__(self, name: str) -> float | None:
        if name not in self._series and name in self._derived:
            metric = self._derived[name]
            terms = {variable: self._term(series) for variable, series in metric.inputs.items()}
            return evaluate(parse_formula(metric.formula), terms)
        return add_up([count.value for count in self._counts(name)], name in self._means)

    def __repr__(self) -> str:
        return f"<Reading{', simulated' if self.simulated else ''}: {dict(self)}>"

    def where(self, *, package: int | None = None, box: str | None = None, thread: str | None = None) -> Reading:
        """Only the series of a package, a box or a thread."""
        counts = [
            count
            for count in self.counts
            if package in (None, count.package) and box in (None, count.box) and thread in (None, count.thread)
        ]
        return Reading(counts, self._derived.values(), self._means, self.simulated)

    def rate(self, name: str) -> float | None:
        """A series' value a second, over the time in which it counted."""
        return evaluate(_RATE, {"value": self._term(name)})

    def _counts(self, name: str) -> list[Count]:
        if name not in self._series:
            raise KeyError(f"{name!r} is not a series of this reading. It has: {', '.join(self) or 'nothing'}")
        return self._series[name]

    def _term(self, name: str) -> Term:
        counts = self._counts(name)
        return Term(
            [Tally(count.value, count.seconds) for count in counts], name in self._means, bool(counts[0].thread)
        )
