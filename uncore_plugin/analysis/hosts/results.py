"""The results of a trace that is in memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from uncore_plugin.analysis.hosts.host_results import HostResults
from uncore_plugin.analysis.hosts.joining import Joiner
from uncore_plugin.analysis.hosts.series_results import SeriesResults
from uncore_plugin.analysis.series.trace_data import by_host
from uncore_plugin.analysis.summary.query import Query
from uncore_plugin.analysis.summary.summary import Summary


@dataclass(frozen=True, eq=False)
class Results(SeriesResults):
    """The series are those of all hosts. Each host has a profile of its own, which all queries share."""

    @cached_property
    def hosts(self) -> list[HostResults]:
        return [HostResults(SeriesResults(part, settings=self.settings)) for part in by_host(self.data)]

    @cached_property
    def summary(self) -> Summary:
        return self.ask(self.settings.query)

    def ask(self, query: Query) -> Summary:
        joiner = Joiner(query, self.settings.every_row)
        for done, host in enumerate(self.hosts):
            self.progress("Attributing", done / len(self.hosts))
            joiner.add(host.summary(query))
        return joiner.summary(self.data)
