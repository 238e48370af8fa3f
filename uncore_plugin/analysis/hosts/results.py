"""The results of a trace that is in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from uncore_plugin.analysis.hosts.host_results import HostResults
from uncore_plugin.analysis.hosts.joining import Joiner
from uncore_plugin.analysis.series.trace_data import by_host
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.trace.read.reader import no_progress


@dataclass(frozen=True, eq=False)
class Results(HostResults):
    """Series and regions are those of all hosts. What is divided among regions is in `summary`."""

    @cached_property
    def summary(self) -> Summary:
        joiner, hosts = Joiner(self.by, fitted=self.fitted, every_row=self.every_row), by_host(self.data)
        for done, host in enumerate(hosts):
            self.progress("Attributing", done / len(hosts))
            joiner.add((self if host is self.data else replace(self, data=host, progress=no_progress)).host_summary)
        return joiner.summary(self.data)
