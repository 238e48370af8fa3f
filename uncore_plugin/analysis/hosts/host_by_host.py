"""Summarises a trace, or a folder of nodes' traces, with one host in each worker's memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from uncore_plugin._errors import UsageError
from uncore_plugin._words import listing
from uncore_plugin.analysis.hosts.host_results import HostResults
from uncore_plugin.analysis.hosts.joining import HostSummary, Joiner
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.hosts.series_results import SeriesResults, Settings
from uncore_plugin.analysis.hosts.workers import Workers, on_all_cores
from uncore_plugin.analysis.series.loading import Loader, load
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.series.trace_data import TraceData, by_host, natural, span_of
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.trace.format.run import Run, joined_run
from uncore_plugin.trace.read.files import about_others, traces_in
from uncore_plugin.trace.read.notes import about_jobs, have_a_common_moment
from uncore_plugin.trace.read.reader import Progress, TraceReader, no_progress


def _host_summary(data: TraceData, settings: Settings) -> HostSummary:
    return HostResults(SeriesResults(data, settings=settings)).summary(settings.query)


def summarize(
    path: Path, part: Part, settings: Settings, progress: Progress = no_progress, workers: Workers = on_all_cores
) -> Callable[[], Summary]:
    """Does the work, and returns what finishes the summary. That is for the worker that has got the results."""
    if folders := traces_in(path):
        return summarize_nodes(path, folders, part, settings, progress, workers)
    with TraceReader(path) as archive:
        loader = Loader(archive, part)
        if len(loader.locations) > 1 and loader.hosts_are_apart:
            return _of_hosts(archive, loader, settings, progress, workers)
        data = loader.read(None, progress)
        data = loader.with_notes(data, span_of(data.times), has_work=bool(data.work))
    return lambda: Results(data, progress, settings).summary


class _Read(NamedTuple):
    summary: HostSummary | None
    oddities: Counter[str]
    lacks_metrics: bool


def _of_hosts(
    archive: TraceReader, loader: Loader, settings: Settings, progress: Progress, workers: Workers
) -> Callable[[], Summary]:
    hosts = sorted(loader.locations, key=natural)

    def work(number: int) -> _Read:
        archive.oddities = Counter()
        data = loader.read(hosts[number])
        summary = _host_summary(data, settings) if data.times or data.work else None
        return _Read(summary, archive.oddities, archive.lacks_metrics)

    joiner, oddities, lacks_metrics = Joiner(settings.query, settings.every_row), Counter[str](), True
    for done, read in enumerate(workers(work, len(hosts)), 1):
        progress("Nodes", done / len(hosts))
        oddities.update(read.oddities)
        lacks_metrics &= read.lacks_metrics
        if read.summary:
            joiner.add(read.summary)
    archive.oddities, archive.lacks_metrics = oddities, lacks_metrics
    whole = loader.with_notes(loader.empty, joiner.span, has_work=joiner.has_work)
    return lambda: joiner.summary(whole)


class _Node(NamedTuple):
    hosts: Sequence[HostSummary]
    date_ns: int | None
    simulated: bool
    run: Run | None


def summarize_nodes(
    path: Path,
    folders: Sequence[Path],
    part: Part,
    settings: Settings,
    progress: Progress = no_progress,
    workers: Workers = on_all_cores,
) -> Callable[[], Summary]:
    """As `summarize`, for the nodes' traces in `path`. A time window is taken from each trace's own start."""
    folders = sorted(folders, key=lambda each: natural(str(each)))

    def work(number: int) -> _Node:
        data = load(folders[number], part)
        found = [_host_summary(each, settings) for each in by_host(data)]
        hosts = [replace(each, warnings=[*data.notes, *each.warnings]) for each in found]
        return _Node(hosts, data.date_ns, data.simulated, data.run)

    joiner, seen, dates, simulated = Joiner(settings.query, settings.every_row), dict[str, Path](), list[int](), False
    runs, spans = list[tuple[str, Run | None]](), list[tuple[float, float]]()
    for done, (node, folder) in enumerate(zip(workers(work, len(folders)), folders, strict=False), 1):
        progress("Nodes", done / len(folders))
        dates += [] if dates or node.date_ns is None else [node.date_ns]
        shift = 0.0 if node.date_ns is None else (node.date_ns - dates[0]) / 1e9
        simulated |= node.simulated
        for each in node.hosts:
            if seen.setdefault(each.host, folder) != folder:
                raise UsageError(
                    f"{seen[each.host]} and {folder} are both of the host {each.host}. Name one, or join traces of one "
                    "run with `uncore-trace merge`."
                )
            span = each.span and (each.span[0] + shift, each.span[1] + shift)
            joiner.add(replace(each, span=span))
            spans += [span] if span and not part.is_window else []
        runs.append((node.hosts[0].host if len(node.hosts) == 1 else "", node.run))

    def finish() -> Summary:
        with TraceReader(folders[0]) as archive:
            empty = Loader(archive, part).empty
        jobs = sorted({run.job for _, run in runs if run and run.job})
        if len(jobs) > 1 and not have_a_common_moment(spans):
            raise UsageError(
                f"{path} holds traces of different jobs, which ran at different times: {listing(jobs, 5)}. "
                "Give each job a folder of its own. To add them up all the same, use `uncore-trace merge`."
            )
        notes = (*about_others(path), *about_jobs(spans, [run for _, run in runs]))
        whole = replace(empty, path=path, simulated=simulated, properties={}, notes=notes, run=joined_run(runs))
        return joiner.summary(replace(whole, span=joiner.span or (0, 0)))

    return finish
