"""Divides a series by the threads' own events, where there are some that go with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uncore_plugin.analysis.evidence.arrays import looked_up, sums_by
from uncore_plugin.analysis.evidence.design import Design
from uncore_plugin.analysis.evidence.events import OwnEvents
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.fit.common_ratio import Comparison, compare
from uncore_plugin.analysis.fit.ratio_uncertainty import ratio_uncertainty
from uncore_plugin.analysis.fit.ratios import RatioFit, fit_ratios
from uncore_plugin.analysis.fit.uncertainty import Uncertainty
from uncore_plugin.analysis.fit.uneven_calls import fit_uneven_calls
from uncore_plugin.analysis.series.limits import NO_TRAFFIC
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.windows import Windows
from uncore_plugin.machine.limits import MEMORY_SERIES, THREAD_READS, THREAD_SERIES, THREAD_WRITES
from uncore_plugin.trace.read.series_info import SeriesInfo

_LINE_BYTES = 64
_COUNTERPARTS = {THREAD_READS: MEMORY_SERIES[0], THREAD_WRITES: MEMORY_SERIES[1]}
_SMALL_SHORTFALL = 0.02
"""If the samples lack no more than this share of their own series, they are scaled up to it."""
_WITHIN_NOISE = 0.01
"""Of the series. If one ratio leaves no more than this outside the noise, no function has a ratio of its own."""
_LIKE_TIME = 0.03
"""Events that divide the code as time does, but for this share, tell nothing more. The fit by time knows of limits."""
_UNRELATED = 0.25
"""Of the series. Events whose fitted ratios leave more than this outside the noise may have nothing to do with it."""
_SAME_RATIO = 0.005
"""Of the series, beyond the unfinished periods. A smaller excess is too little to call foreign."""


@dataclass(frozen=True, eq=False, kw_only=True)
class EventModel:
    """A series of all the packages of a host, or of one place."""

    events: OwnEvents
    threads: Floats
    """1 for those that count in the series, and else 0."""
    total: float
    ratio: Floats | float
    """What one event stands for: in each row, or in all."""
    unplaced: float = 0.0
    """What any row may have beyond its estimate."""
    spread: float = 0.0
    """The share of each estimate that its own events do not cover, and that may be another row's."""
    by_time: Floats | float = 0.0
    """By row, what it has moved without any event."""
    design: Design | None = None
    uncertainty: Uncertainty | None = None
    """Both are there if the ratios were fitted."""

    def amounts(self) -> Floats:
        """By row."""
        return self.events.by_row(self.threads) * self.ratio + self.by_time


def fit_events(
    info: SeriesInfo,
    series: Windows,
    threads: Floats,
    sources: Sequence[OwnEvents],
    by_time: Design,
    *,
    is_ours: bool,
    reads: EventModel | None,
) -> EventModel | None:
    """None if the threads' time tells more than any of the `sources`.

    The data decide. Only if the trace `is_ours` do names say something too: equal names are one event, the cores'
    memory events are related to the memory's series, and reads are not writes. For the memory's writes, `reads` is
    the model of its reads.
    """
    if same := next((each for each in sources if is_ours and each.is_sampled and each.name == info.name), None):
        return _same_event(same, info, series, threads)
    found = sorted(filter(None, (compare(each, threads, series) for each in sources)), key=lambda each: each.misfit)
    units = dict.fromkeys([float(info.scale), 1.0, *[_LINE_BYTES] * (info.unit == "B")])
    is_memory = is_ours and info.name in MEMORY_SERIES
    for comparison in found:
        for worth in _units_of_same_count(comparison.events, info, list(units), is_memory):
            if comparison.is_same_count(worth):
                return _following(comparison, comparison.overall_ratio, worth, threads)
    alike = [
        (comparison, unit)
        for comparison in found
        if not (
            is_memory
            and comparison.events.name in THREAD_SERIES
            and _COUNTERPARTS.get(comparison.events.name) != info.name
        )
        if (unit := comparison.unit_among(list(units)))
    ]
    for comparison, unit in sorted(alike, key=lambda each: each[0].misfit + abs(_ratio(*each) / each[1] - 1)):
        if _has_one_ratio(comparison, unit, threads, by_time):
            return _following(comparison, _ratio(comparison, unit), unit, threads)
    if info.unit in NO_TRAFFIC:
        return None
    known = [each for each in found if is_memory and each.events.name in _COUNTERPARTS]
    others = (each for each in found if not _is_like_time(each.events, threads, by_time.rows))
    best = known[0] if known else next(others, None)
    if not best or (not known and _is_unrelated(best, threads, by_time)):
        return None
    are_all_reads = reads is not None and reads.events is best.events and not reads.design
    usual_most = float(np.max(reads.ratio)) if reads and are_all_reads else np.inf
    return _related(best.events, fit_ratios(best, threads, series, by_time), threads, series, usual_most)


def _units_of_same_count(
    events: OwnEvents, info: SeriesInfo, units: Sequence[float], is_memory: bool
) -> Sequence[float]:
    """With which of these units agreeing sums are enough to show that the series counts the events.

    Single windows cannot refute that for a counter that is read at entries and exits, as it does not say when in a call
    its events came. Writes are left out, since they can add up to the reads by the program's design.
    """
    if is_memory and _COUNTERPARTS.get(events.name) == info.name:
        return [_LINE_BYTES]
    return [] if events.is_sampled or info.name == MEMORY_SERIES[1] else units


def _is_unrelated(comparison: Comparison, threads: Floats, by_time: Design) -> bool:
    """Whether the threads' time says more about the series.

    Time often follows a series more closely than samples of a related event do, and still divides it worse. So it
    takes more than that: the events must miss much of the series' course, or be absent from the code that causes it.
    """
    fitted = fit_ratios(comparison, threads, comparison.windows, by_time, finds_bursts=False)
    windows, amounts = fitted.problem.windows, fitted.fit.intensity * fitted.problem.exposure
    if amounts[fitted.is_time].sum() > amounts.sum() / 2:
        return True
    tolerance = comparison.windows.amount_in(windows, comparison.tolerance(comparison.overall_ratio))
    beyond_noise = np.maximum(np.abs(windows.amount - fitted.fit.predicted) - tolerance, 0).sum()
    is_far_off = not comparison.events.is_sampled or beyond_noise > _UNRELATED * windows.amount.sum()
    return bool(is_far_off) and fitted.is_beaten_by_time


def _is_like_time(events: OwnEvents, threads: Floats, rows: Rows) -> bool:
    """Whether each function or region has the same share of the events as of the time, as with cycles."""
    code = rows.of_frames(rows.frames.function.codes) if events.is_sampled else rows.of_calls(rows.region_of_call)
    clock = rows.sampled if events.is_sampled else rows.marked
    seconds = rows.seconds(each for thread, each in clock.items() if threads[thread])
    counted, timed = (sums_by(code, each, int(code.max()) + 1) for each in (events.by_row(threads), seconds))
    return bool(timed.any()) and np.abs(counted / (counted.sum() or 1) - timed / timed.sum()).sum() / 2 < _LIKE_TIME


def _same_event(events: OwnEvents, info: SeriesInfo, series: Windows, threads: Floats) -> EventModel:
    """A package's series also has other programs' events. The command's own has only ours, sampled or not."""
    total, scale = float(series.amount.sum()), float(info.scale)
    sampled = scale * float(events.by_row(threads).sum())
    unfinished = scale * sum(each.amount.max() - 1 for each in events.of(threads))
    lacking = max(total - sampled, 0)
    if info.package is not None:
        lacking = min(lacking, sampled * events.lost / max(1 - events.lost, 1e-9))
    is_scaled = sampled > total or (info.package is None and lacking <= max(_SMALL_SHORTFALL * total, unfinished))
    if not (is_scaled and sampled and total):
        return EventModel(events=events, threads=threads, total=total, ratio=scale * bool(total), unplaced=lacking)
    ratio, spread = scale * total / sampled, abs(1 - sampled / total)
    return EventModel(events=events, threads=threads, total=total, ratio=ratio, spread=spread)


def _has_one_ratio(comparison: Comparison, unit: float, threads: Floats, by_time: Design) -> bool:
    """What the series has beyond the events is another program's, unless it follows what the threads do."""
    ratio, windows = _ratio(comparison, unit), comparison.windows
    beyond_noise = np.maximum(np.abs(comparison.excess - ratio * comparison.counts) - comparison.tolerance(ratio), 0)
    if beyond_noise.sum() < _WITHIN_NOISE * windows.amount.sum():
        return True
    return not fit_ratios(comparison, threads, windows, by_time, finds_bursts=False).is_clearly_uneven


def _ratio(comparison: Comparison, unit: float) -> float:
    calm = comparison.undisturbed(unit)
    ratio = float(comparison.excess[calm].sum() / comparison.counts[calm].sum())
    return min(ratio if calm.all() else max(ratio, unit), comparison.overall_ratio)


def _following(comparison: Comparison, ratio: float, unit: float, threads: Floats) -> EventModel:
    events, total = comparison.events, float(comparison.windows.amount.sum())
    counted = float(comparison.counts.sum())
    ratio *= counted / _all_events(events, threads)
    lost = min(total - ratio * counted, ratio * counted * events.lost / max(1 - events.lost, 1e-9))
    spread = abs(1 - unit / ratio) + _SAME_RATIO
    return EventModel(events=events, threads=threads, total=total, ratio=ratio, unplaced=max(lost, 0), spread=spread)


def _all_events(events: OwnEvents, threads: Floats) -> float:
    return sum(float(each.amount.sum()) for each in events.of(threads))


def _related(events: OwnEvents, fitted: RatioFit, threads: Floats, series: Windows, usual_most: float) -> EventModel:
    """The fit may have had only some of the windows, so its columns are scaled to their share of the whole."""
    design, total = fitted.design, float(series.amount.sum())
    intensity, uncertainty = ratio_uncertainty(fitted, events.usual_gap_s(threads), usual_most)
    if not events.is_sampled:  # such a counter does not say when in a call its events came
        problem = replace(fitted.problem, upper=fitted.problem.upper.copy())
        problem.upper[fitted.is_time & ~fitted.lacks_events] = 0
        if uneven := fit_uneven_calls(design, threads, problem, fitted.fit):
            intensity = uneven.intensity if uneven.replaces(uncertainty) else intensity
            uncertainty = uneven.uncertainty(uncertainty)
    ratio, rate = (looked_up(intensity, column, 0) for column in design.column_of_row)
    counted, seconds = design.exposures(threads)
    own = float(uncertainty.shares[1:].sum()) * _inside_rows(fitted, events, threads, series)
    scale = own / (float(ratio @ counted + rate @ seconds) or 1)
    return EventModel(
        events=events,
        threads=threads,
        total=total,
        ratio=scale * ratio,
        by_time=scale * rate * seconds if rate.any() else 0.0,
        unplaced=events.lost * own,
        design=design,
        uncertainty=uncertainty,
    )


def _inside_rows(fitted: RatioFit, events: OwnEvents, threads: Floats, series: Windows) -> float:
    """The series without what a thread's counter has outside all regions."""
    outside = sum(float(each.amount[each.row < 0].sum()) for each in events.of(threads))
    return max(float(series.amount.sum()) - outside * float(fitted.problem.prior_mean[1]), 0.0)
