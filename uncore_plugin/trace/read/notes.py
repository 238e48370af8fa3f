"""What a reader of a trace must be told about the archive itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from uncore_plugin._words import counted, listing
from uncore_plugin.trace.format import run
from uncore_plugin.trace.format.repetition import ONE_OF_SEVERAL, PROPERTY, Repetition
from uncore_plugin.trace.format.ticks import about_missed_ticks
from uncore_plugin.trace.read.files import about_folder
from uncore_plugin.trace.read.reader import TraceReader

_NO_METRICS = (
    "The trace has no metrics. If Score-P wrote it: profiling, which is on by default, drops asynchronous metrics. "
    "Run with SCOREP_ENABLE_PROFILING=false SCOREP_ENABLE_TRACING=true, as `uncore-trace env` sets them."
)


def run_of(archive: TraceReader) -> run.Run | None:
    """None if the trace does not say what ran. Of a recovered one it is at least known that it did not finish."""
    stored = run.Run.parse(archive.own_property(run.PROPERTY))
    return stored or (run.Run() if archive.own_property("RECOVERED") is True else None)


def have_a_common_moment(spans: Sequence[tuple[float, float]]) -> bool:
    return not spans or max(start for start, _ in spans) <= min(end for _, end in spans)


def about_jobs(spans: Sequence[tuple[float, float]], runs: Sequence[run.Run | None]) -> list[str]:
    """A warning if recordings that are to be added up, with these starts and ends, may not be of one job."""
    jobs = list(dict.fromkeys(each.job for each in runs if each and each.job))
    programs = list(dict.fromkeys(each.program for each in runs if each and each.program))
    found = []
    if not have_a_common_moment(spans):
        found.append("The recordings have no moment in common: they are of different runs, or the clocks differ.")
    if len(jobs) > 1:
        found.append(f"The recordings are of different jobs, which are added up: {listing(jobs, 5)}.")
    if len(programs) > 1:
        found.append(f"The recordings are of different programs, which are added up: {listing(programs, 5)}.")
    return found


def about_archive(archive: TraceReader) -> Iterator[str]:
    """To be asked after the events were read."""
    yield from about_folder(archive.anchor)
    stored = archive.own_property("WARNINGS")
    yield from map(str, stored if isinstance(stored, list) else ())
    if archive.own_property("RECOVERED") is True:
        yield "The recording did not finish. This trace was recovered from its journal, and may lack its last second."
    if (repetition := Repetition.parse(archive.own_property(PROPERTY))) and repetition.run == 1:
        yield f"{ONE_OF_SEVERAL}, the first of {repetition.runs}. The others are in run-N. `diff` uses them all."
    dropped = archive.own_property("DROPPED_SAMPLES")
    if isinstance(dropped, int) and dropped > 0:
        yield f"{counted(dropped, 'sample')} could not be stored. Totals are right, but peaks may be flattened."
    yield from about_missed_ticks(archive.own_property("MISSED_TICKS"), archive.own_property("TICKS"))
    if archive.skipped_s:
        yield f"The trace claims to start {archive.skipped_s:,.0f} s before its first record. Times count from there."
    if archive.lacks_metrics and not archive.own_property("FORMAT_VERSION"):
        yield _NO_METRICS
    if count := archive.oddities["open"]:
        yield (
            f"Unmatched Enter events: {counted(count, 'region entry', 'region entries')} had no Leave. Each ends with "
            "the region around it, or at its thread's last region event or sample."
        )
    if count := archive.oddities["unentered"]:
        yield f"Unmatched Leave events: {counted(count, 'region exit')} had no Enter, and counted for nothing."
    if count := archive.oddities["late"]:
        yield f"Regions overlap without nesting. {counted(count, 'call')} had to end early, with the region around."
    if count := archive.oddities["unknown"]:
        yield f"Skipped {counted(count, 'event')} of an unknown kind: the trace is damaged, or from a newer OTF2."
