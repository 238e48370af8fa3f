"""`read_trace`: any OTF2 trace as series, derived metrics and regions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.hosts.series_results import Settings
from uncore_plugin.analysis.series.loading import load
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.series.series_data import Floats, SeriesData
from uncore_plugin.analysis.summary.query import Words, query_of
from uncore_plugin.analysis.summary.records import Metric, RegionMetric, RegionRow, SeriesSummary
from uncore_plugin.api.report import Report
from uncore_plugin.trace.format.addresses import AddressProfile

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
    attribution: str = "fitted",
) -> Trace:
    """Read an OTF2 trace, given as its anchor file or the folder that holds it.

    `series` keeps only the series with these names, in which `*` and `?` are wildcards. `start` and `end` keep only
    a window, in seconds from the trace's start. What is not kept takes no memory. `modes` says, by name, that a series
    is a `counter`, a `delta` or a `gauge`, whatever the trace claims. `attribution` is `fitted` or `equal`.
    """
    settings = Settings(query=query_of(attribution=attribution))
    return Trace(Results(load(path, Part(series, start, end, modes)), settings=settings))


class Series:
    """One counter or gauge at one place. `time` is in seconds from the trace's start."""

    def __init__(self, data: SeriesData) -> None:
        self._data = data
        self.name: str = data.info.name
        self.host: str = data.info.host
        self.package: int | None = data.info.package
        self.box: str = data.info.box
        self.location: str = data.info.location
        self.unit: str = data.info.unit
        self.description: str = data.info.description
        self.scale: Fraction = data.info.scale
        self.time: Floats = data.time
        self.raw: NDArray[Any] = data.raw

    def __repr__(self) -> str:
        return f"<Series {self._data.info.label} on {self.host}: {len(self.time)} samples in {self.unit}>"

    @property
    def kind(self) -> str:
        """`counter` or `gauge`."""
        return self._data.kind

    @property
    def values(self) -> Floats:
        """In `unit`: a counter's total so far, or a gauge's level. NaN if the series never had a counter."""
        return self._data.values

    @property
    def rates(self) -> Floats:
        """For each interval between two samples, a counter's `unit` a second or a gauge's mean. NaN in a gap."""
        return self._data.rates


class Trace:
    """What `read_trace` returns. Summaries and attribution are computed when first asked for."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self.path: Path = results.data.path
        self.simulated: bool = results.data.simulated
        self.addresses: AddressProfile | None = results.data.addresses
        self.series: tuple[Series, ...] = tuple(map(Series, results.data.series))

    def __repr__(self) -> str:
        return f"<Trace {self.path}: {len(self.series)} series{', simulated' if self.simulated else ''}>"

    @property
    def totals(self) -> Sequence[SeriesSummary]:
        """Each series' total and rates, in the order of `series`."""
        return self._results.totals

    @property
    def metrics(self) -> Sequence[Metric]:
        return self._results.metrics

    @property
    def regions(self) -> Sequence[RegionRow]:
        """A row for each region and series."""
        return self._results.summary.main.rows

    @property
    def region_metrics(self) -> Sequence[RegionMetric]:
        return self._results.summary.main.metrics

    @property
    def warnings(self) -> Sequence[str]:
        return self._results.summary.warnings

    def report(
        self,
        by: Words = None,
        *,
        rank: Words = None,
        thread: Words = None,
        within: str | None = None,
        sort: str = "exclusive",
        attribution: str | None = None,
        own: str | Iterable[str] | None = None,
    ) -> Report:
        """What `uncore-trace report --json` prints with the flags of those names.

        `by`, `rank` and `thread` may be lists: `by=["rank", "function"]`. All calls share one fit.
        """
        first = self._results.settings.query
        query = query_of(by, rank, thread, within, sort, attribution or ("fitted" if first.fitted else "equal"), own)
        return Report(self._results.summary if query == first else self._results.ask(query))

    def summary(self) -> str:
        """What `uncore-trace report` prints."""
        from uncore_plugin.report.terminal.render import as_text, render_report

        return as_text(render_report(self._results.ask(self._results.settings.query.for_people), str(self.path)))

    def to_arrow(self, table: str = "samples") -> pyarrow.Table:
        """`samples`, `calls`, `series`, `metrics`, `regions`, `region_metrics`, `region_times` or `rank_spread`."""
        from uncore_plugin.report.export.tables import to_arrow

        return to_arrow(self._results, table)

    def to_pandas(self, table: str = "samples") -> pandas.DataFrame:
        """The same tables as `to_arrow`."""
        from uncore_plugin.report.export.tables import to_pandas

        return to_pandas(self._results, table)
