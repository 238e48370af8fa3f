"""A summary from totals alone, for `stat`, which writes no trace. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from uncore_plugin.analysis.metrics import bind, metrics_of
from uncore_plugin.analysis.summary import SeriesSummary, Summary, ratio, scaled
from uncore_plugin.trace.format.members import Member
from uncore_plugin.trace.read.series_info import SeriesInfo


@dataclass(frozen=True)
class Count:
    member: Member
    increase: int | None
    """In raw counts. None is "not counted"."""
    seconds: float
    """The time in which it counted: without pauses, gaps and frozen time."""
    samples: int
    peak_rate: float | None = None
    """In raw counts a second."""
    coverage: float = 1.0
    frozen_s: float = 0.0
    incomplete: bool = False


def summarize_counts(
    host: str, counts: Sequence[Count], duration_s: float, *, simulated: bool, warnings: Sequence[str] = ()
) -> Summary:
    infos, series, notes = [], [], list(warnings)
    for count in counts:
        member = count.member
        infos.append(SeriesInfo(member.name, host, member.package, member.box, details=member.details))
        total = None if count.increase is None or not count.coverage else scaled(count.increase, member.scale)
        series.append(
            SeriesSummary(
                member.name,
                host,
                member.package,
                member.box,
                "",
                member.unit,
                count.samples,
                total,
                ratio(total, count.seconds),
                None if count.peak_rate is None or total is None else scaled(count.peak_rate, member.scale),
                counted_s=count.seconds,
                counted_fraction=0.0 if total is None else count.coverage,
                frozen_s=count.frozen_s,
                incomplete=count.incomplete,
                averaged=infos[-1].averaged,
            )
        )
    bindings = bind(infos, [count.seconds for count in counts], notes)
    return Summary(simulated, series, metrics_of(bindings, series), warnings=notes, duration_s=duration_s)
