"""What a reader must know to trust a trace's numbers, as sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from uncore_plugin._words import counted, listing
from uncore_plugin.analysis.series.series_data import SeriesData
from uncore_plugin.analysis.series.totals import Sums
from uncore_plugin.analysis.summary.records import SeriesSummary
from uncore_plugin.trace.read.series_info import Mode

_NOTABLE = 0.05


def about_series(
    series: Sequence[SeriesData], summaries: Sequence[SeriesSummary], sums: Sequence[Sums]
) -> Iterator[str]:
    rows = list(zip(series, summaries, (each.resets for each in sums), strict=True))
    several_hosts = len({each.info.host for each in series}) > 1

    def names(chosen: Sequence[SeriesData]) -> str:
        return listing([each.info.label + f" on {each.info.host}" * several_hosts for each in chosen])

    if found := [each for each in series if each.mode is Mode.LEVEL and each.falls and each.is_reread]:
        yield (
            f"Read as gauges, because they claim to accumulate but decrease ({len(found)} series; override with "
            f"--mode NAME=counter): {names(found)}."
        )
    if found := [each for each in series if each.mode is Mode.LEVEL and not each.falls and each.is_reread]:
        yield (
            "Read as gauges, because they claim to accumulate but stay at one level, and their names or units are a "
            f"gauge's (override with --mode NAME=counter): {names(found)}."
        )
    if found := [each for each in series if each.mode is Mode.TOTAL and each.is_reread]:
        yield (
            "Read as running totals, because they claim to be increases but keep rising "
            f"(override with --mode NAME=delta): {names(found)}."
        )
    if found := [each for each in series if each.doubtful and each.kind == "counter"]:
        yield f"These counters stay at one value. If they are levels, use --mode NAME=gauge: {names(found)}."
    if found := [each for each in series if each.doubtful and each.kind == "gauge"]:
        yield f"These gauges keep rising. If they are running totals, use --mode NAME=counter: {names(found)}."
    if found := [each for each, _, falls in rows if falls]:
        yield (
            "An interval in which a counter decreases is left out, so these totals are incomplete "
            f"(override with --mode NAME=gauge): {names(found)}."
        )
    if found := [each for each, summary, falls in rows if summary.incomplete and not falls]:
        yield f"Some readings failed. The gaps are left out of rates and regions; these are incomplete: {names(found)}."
    if found := [each for each in series if not each.info.coverage]:
        yield f"Not counted, because they never had a counter: {names(found)}."
    if found := [each for each, s, _ in rows if each.info.coverage and not each.counted and s.mean is None]:
        yield f"Not counted, because they have fewer than two samples: {names(found)}."
    if found := [each for each in series if 0 < each.info.coverage < 1]:
        least = min(each.info.coverage for each in found)
        yield f"Estimates, scaled up from as little as {least:.1%} of the time on a shared counter: {names(found)}."
    pauses = {id(marks): marks for each in series for marks in each.marks.pauses if len(marks.time)}
    if pauses:
        longest = max(pauses.values(), key=lambda marks: int(marks.raw.sum()))
        yield (
            f"Counting was paused for {longest.raw.sum() / 1e9:.3g} s in {counted(len(longest.raw), 'pause')}. "
            "Pauses are left out of rates and regions."
        )
    copies = Counter((each.info.host, each.info.label) for each in series)
    if found := [each for each in series if copies[each.info.host, each.info.label] > 1]:
        yield f"Recorded more than once. Each is listed, and sums use only the longest: {names(found)}."
    if found := [each for each in series if each.info.socket_wide]:
        yield (
            f"Each thread read the whole package's count of {listing([each.info.name for each in found])}. It includes "
            "what other threads and programs did meanwhile, so do not add it up over threads."
        )


def about_foreign_bursts(shares: Mapping[str, float]) -> Iterator[str]:
    if shares:
        yield (
            f"Up to {max(shares.values()):.0%} of {listing(list(shares), 4)} came in bursts that ignore what the "
            "threads did, as another program's would. That is booked on no region."
        )


def about_remote_traffic(shares: Mapping[str, float]) -> Iterator[str]:
    if notable := {name: share for name, share in shares.items() if share > _NOTABLE}:
        yield (
            f"Up to {max(notable.values()):.0%} of {listing(list(notable), 4)} went to a package that its thread did "
            "not run on. Which code that was is unknown, so trust a row's sum over packages, and not its parts."
        )
