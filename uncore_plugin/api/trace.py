"""`read_trace`: any OTF2 trace as series, derived metrics and regions."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uncore_plugin.analysis import cautions
from uncore_plugin.analysis.attribution.rows import Attribution, Events
from uncore_plugin.analysis.metrics import Binding, bind, metrics_of
from uncore_plugin.analysis.marks import MarkIndex
from uncore_plugin.analysis.nodes import compare_nodes
from uncore_plugin.analysis.selection import Part
from uncore_plugin.analysis.series import Series
from uncore_plugin.analysis.summary import Metric, RegionMetric, RegionRow, SeriesSummary, Summary
from uncore_plugin.trace.format.addresses import AddressProfile, load_profile
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import Progress, Samples, TraceReader, no_progress
from uncore_plugin.trace.read.series_info import SeriesInfo

if TYPE_CHECKING:
    import pandas
    import pyarrow


def read_trace(
    path: str | os.PathLike[str],
    *,
    series: str | Iterable[str] | None = None,
    start: float | None = None,
    end: float | None = None,
    modes: Mapping[str, str] | None = None,
) -> Trace:
    """Read an OTF2 trace, given as its anchor file or the folder that holds it.

    `series` keeps only the series with these names, in which `*` and `?` are wildcards. `start` and `end` keep only
    a window, in seconds from the trace's start. What is not kept takes no memory. `modes` says, by name, that a series
    is a `counter`, a `delta` or a `gauge`, whatever the trace claims.
    """
    return Trace(path, Part(series, start, end, modes))


class Trace:
    """What `read_trace` returns. Summaries and attribution are computed when first asked for."""

    def __init__(self, path: str | os.PathLike[str], part: Part, progress: Progress = no_progress) -> None:
        self._progress = progress
        self._threads: dict[Location, Events] = {}
        with TraceReader(path) as archive:
            part.check(archive)
            found = {info: _nothing(info) for info in archive.announced if part.wants(info)}
            for batch in archive.batches(part.wants, start=part.start, end=part.end, whole=True, progress=progress):
                found.update(batch.samples)
                if len(batch.events):
                    self._threads[batch.location] = batch.events
        self._archive = archive
        marks = MarkIndex(found, found)
        self.path: Path = archive.anchor
        self.simulated: bool = archive.simulated
        self.addresses: AddressProfile | None = load_profile(archive.anchor.parent)
        self.series: tuple[Series, ...] = tuple(
            Series(info, found[info], marks.of(info), part.mode_of(info)) for info in _in_order(found)
        )
        times = [each.time for each in self.series] + [events["time"] for events in self._threads.values()]
        first = min((float(time[0]) for time in times if len(time)), default=0.0)
        last = max((float(time[-1]) for time in times if len(time)), default=first)
        self._span = first, last
        self._notes = [*cautions.about_archive(archive), *(self.addresses.warnings if self.addresses else ())]
        if not any(map(len, times)) and (math.isfinite(part.start) or math.isfinite(part.end)):
            length = archive.definitions.length / archive.definitions.resolution
            self._notes.append(f"Nothing lies in the time window. The trace lasts {length:.6g} s.")

    def __repr__(self) -> str:
        return f"<Trace {self.path}: {len(self.series)} series{', simulated' if self.simulated else ''}>"

    @property
    def totals(self) -> Sequence[SeriesSummary]:
        """Each series' total and rates, in the order of `series`."""
        return self._totals[0]

    @cached_property
    def metrics(self) -> Sequence[Metric]:
        return metrics_of(self._bindings, self.totals)

    @cached_property
    def regions(self) -> Sequence[RegionRow]:
        """A row for each region and series."""
        return [row for rows in self._attribution.rows for row in rows]

    @cached_property
    def region_metrics(self) -> Sequence[RegionMetric]:
        return [metric for binding in self._bindings for metric in self._by_region(binding)]

    @cached_property
    def warnings(self) -> Sequence[str]:
        self._bindings  # noqa: B018  (binding adds notes)
        of_series = cautions.about_series(self.series, *self._totals)
        return list(dict.fromkeys([*self._notes, *of_series, *cautions.about_regions(self.regions)]))

    def report(self) -> dict[str, Any]:
        """What `uncore-trace report --json` prints."""
        return self._summary.as_json()

    def to_arrow(self, table: str = "samples") -> pyarrow.Table:
        """`samples`, `calls`, `series`, `metrics`, `regions`, `region_metrics` or `region_times`."""
        from uncore_plugin.report.export.tables import to_arrow

        return to_arrow(self, table)

    def to_pandas(self, table: str = "samples") -> pandas.DataFrame:
        """The same tables as `to_arrow`."""
        from uncore_plugin.report.export.tables import to_pandas

        return to_pandas(self, table)

    @cached_property
    def _totals(self) -> tuple[list[SeriesSummary], list[int]]:
        summaries, resets = [], []
        for done, each in enumerate(self.series, 1):
            summary, falls = each._summarize()
            summaries.append(summary)
            resets.append(falls)
            self._progress("Adding up", done / len(self.series))
        return summaries, resets

    @property
    def _infos(self) -> list[SeriesInfo]:
        return [each._info for each in self.series]

    @cached_property
    def _bindings(self) -> list[Binding]:
        return bind(self._infos, [each.counted_s for each in self.totals], self._notes)

    @cached_property
    def _attribution(self) -> Attribution:
        return Attribution(self.series, self._threads, self._archive.region_names, self._progress)

    def _by_region(self, binding: Binding) -> Iterator[RegionMetric]:
        tallies = {index: self._attribution.tallies[index] for index in binding.series}
        place = binding.host, binding.package, binding.location
        for region in dict.fromkeys(region for by_region in tallies.values() for region in by_region):
            value = binding.evaluate({index: found.get(region, (0.0, 0.0)) for index, found in tallies.items()})
            yield RegionMetric(region, binding.derived.name, *place, binding.derived.unit, value)

    @cached_property
    def _summary(self) -> Summary:
        extras = {}
        if self.addresses:
            extras["addresses"] = {**self.addresses.as_json(20), "covering_90": len(self.addresses.covering(0.9))}
        if isinstance(time_axis := self._archive.own_property("TIME_AXIS"), dict):
            extras["time_axis"] = time_axis
        return Summary(
            self.simulated,
            self.totals,
            self.metrics,
            self.regions,
            self.warnings,
            self._span[1] - self._span[0],
            self.region_metrics,
            self._attribution.times,
            compare_nodes(self._infos, self.totals),
            extras,
        )


def _nothing(info: SeriesInfo) -> Samples:
    return Samples(np.empty(0), np.empty(0, info.dtype), np.empty(0, np.int64))


def natural(text: str) -> list[Any]:
    """Sorts `node2` before `node10`."""
    return [(len(part), part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", text))]


def _in_order(found: Iterable[SeriesInfo]) -> list[SeriesInfo]:
    """By host, then name as the trace first has it, then place."""
    infos = [info for info in found if not info.role]
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(info.name for info in infos))}
    return sorted(
        infos,
        key=lambda s: (
            natural(s.host),
            ranks[s.name],
            s.package is None,
            s.package,
            natural(s.box),
            natural(s.location),
        ),
    )
