"""What a reader must know to trust a trace's numbers, as sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from uncore_plugin.analysis.series import Series
from uncore_plugin.analysis.summary import RegionRow, SeriesSummary, listing
from uncore_plugin.trace.read.reader import TraceReader

_NO_METRICS = (
    "The trace has no metrics. If Score-P wrote it: profiling, which is on by default, drops asynchronous metrics. "
    "Run with SCOREP_ENABLE_PROFILING=false SCOREP_ENABLE_TRACING=true, as `uncore-trace env` sets them."
)


def _count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def about_archive(archive: TraceReader) -> Iterator[str]:
    """To be asked after the events were read."""
    stored = archive.own_property("WARNINGS")
    yield from map(str, stored if isinstance(stored, list) else ())
    if archive.own_property("RECOVERED") is True:
        yield "The recording did not finish. This trace was recovered from its journal, and may lack its last second."
    dropped = archive.own_property("DROPPED_SAMPLES")
    if isinstance(dropped, int) and dropped > 0:
        yield f"{_count(dropped, 'sample')} could not be stored. Totals are right, but peaks may be flattened."
    if archive.lacks_metrics and not archive.own_property("FORMAT_VERSION"):
        yield _NO_METRICS
    if count := archive.oddities["open"]:
        yield (
            f"Unmatched Enter events: {_count(count, 'region entry', 'region entries')} had no Leave. Each ends with "
            "the region around it, or at its thread's last region event or sample."
        )
    if count := archive.oddities["unentered"]:
        yield f"Unmatched Leave events: {_count(count, 'region exit')} had no Enter, and counted for nothing."
    if count := archive.oddities["late"]:
        yield f"Regions overlap without nesting. {_count(count, 'call')} had to end early, with the region around."
    if count := archive.oddities["unknown"]:
        yield f"Skipped {_count(count, 'event')} of an unknown kind: the trace is damaged, or from a newer OTF2."


def about_series(series: Sequence[Series], summaries: Sequence[SeriesSummary], resets: Sequence[int]) -> Iterator[str]:
    rows = list(zip(series, summaries, resets, strict=True))
    several_hosts = len({each.host for each in series}) > 1

    def names(chosen: Sequence[Series]) -> str:
        return listing([each._info.label + f" on {each.host}" * several_hosts for each in chosen])

    if found := [each for each in series if each._mode is not each._info.mode and not each._asked_mode]:
        yield (
            f"Read as gauges, because they claim to accumulate but decrease ({len(found)} series; override with "
            f"--mode NAME=counter): {names(found)}."
        )
    if found := [each for each, _, falls in rows if falls]:
        yield (
            "An interval in which a counter decreases is left out, so these totals are incomplete "
            f"(override with --mode NAME=gauge): {names(found)}."
        )
    if found := [each for each, summary, falls in rows if summary.incomplete and not falls]:
        yield f"Some readings failed. The gaps are left out of rates and regions; these are incomplete: {names(found)}."
    if found := [each for each in series if not each._info.coverage]:
        yield f"Not counted, because they never had a counter: {names(found)}."
    if found := [each for each, s, _ in rows if each._info.coverage and not each._counted and s.mean is None]:
        yield f"Not counted, because they have fewer than two samples: {names(found)}."
    if found := [each for each in series if 0 < each._info.coverage < 1]:
        least = min(each._info.coverage for each in found)
        yield f"Estimates, scaled up from as little as {least:.1%} of the time on a shared counter: {names(found)}."
    pauses = {id(marks): marks for each in series for marks in each._marks.pauses if len(marks.time)}
    if pauses:
        longest = max(pauses.values(), key=lambda marks: int(marks.raw.sum()))
        yield (
            f"Counting was paused for {longest.raw.sum() / 1e9:.3g} s in {_count(len(longest.raw), 'pause')}. "
            "Pauses are left out of rates and regions."
        )
    copies = Counter((each.host, each._info.label) for each in series)
    if found := [each for each in series if copies[each.host, each._info.label] > 1]:
        yield f"Recorded more than once. Each is listed, and sums use only the longest: {names(found)}."
    if found := [each for each in series if each._info.socket_wide]:
        yield (
            f"Each thread read the whole package's count of {listing([each.name for each in found])}. It includes "
            "what other threads and programs did meanwhile, so do not add it up over threads."
        )


def about_regions(rows: Sequence[RegionRow]) -> Iterator[str]:
    if short := [row.region for row in rows if row.short and row.region is not None and row.coverage]:
        yield (
            "These regions are short beside the sampling interval, so their shares are interpolated more than "
            f"measured: {listing(short, 8)}. Record with a shorter interval to tell them apart."
        )
