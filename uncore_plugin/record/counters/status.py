"""What went wrong in a recording so far, in numbers and in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncore_plugin._native.sources import Failure
from uncore_plugin.record.counters.wiring import WiredLane
from uncore_plugin.trace.format.chunks import LaneLayout, Status

_FAILURES = {
    Failure.READ_FAILED: "could not be read",
    Failure.ALL_ONES: "read all ones",
    Failure.JUMPED: "fell or jumped",
    Failure.STOPPED: "stopped counting, as when a CPU goes offline",
    Failure.REPROGRAMMED: "was reprogrammed by another tool, up to a second before that was noticed",
    Failure.MAY_HAVE_WRAPPED: "was not read for so long that it may have wrapped",
    Failure.SATURATED: "has reached its highest value, where this kernel leaves it until counting starts anew",
    Failure.DETACHED: "ran a program that may not be counted",
}
_FULL_COVERAGE = 0.9999
_MOST_WARNINGS = 40


def status_of(layouts: Sequence[LaneLayout], lanes: Sequence[WiredLane], so_far: Status) -> Status:
    coverage, warnings = [], list(so_far.warnings)
    for layout, lane in zip(layouts, lanes, strict=True):
        findings = [(1.0, "")] * len(layout.members)
        if not all(source.flawless for source in lane.sources):
            findings = list(_findings(layout, lane))
        coverage.append(tuple(share for share, _ in findings))
        warnings += (warning for _, warning in findings if warning)
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"{len(warnings) - _MOST_WARNINGS} more series have warnings like these."]
    dropped = so_far.dropped_samples + sum(lane.native.dropped for lane in lanes)
    missed = sum(lane.native.missed for lane in lanes)
    taken = sum(lane.native.samples + lane.native.dropped for lane in lanes)
    return replace(
        so_far,
        missed_ticks=missed,
        ticks=missed + taken if missed else 0,  # a status that stays the same need not be stored again
        dropped_samples=dropped,
        coverage=tuple(coverage),
        warnings=tuple(warnings),
    )


def _findings(layout: LaneLayout, lane: WiredLane) -> Iterator[tuple[float, str]]:
    """Each member's coverage, which is that of its worst counter, and its warning."""
    for member, terms in zip(layout.members, lane.terms, strict=True):
        share, warning = 1.0, ""
        for term in terms:
            failure, enabled, running = lane.sources[term.source].state(term.tally)
            if running < enabled * _FULL_COVERAGE:
                share = min(share, running / enabled)
            if failure and not warning:
                warning = f"{member.otf2_name} is incomplete: {term.where} {_FAILURES[failure]}."
        yield share, warning
