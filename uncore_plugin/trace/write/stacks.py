"""Call-stack samples as OTF2 locations. They wait in a file until the end, when their functions have names."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from uncore_plugin._native.otf2_write_stacks import SampleWriter
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.otf2.constants import PROCESS_GROUP, UNDEFINED, LocationType, ValueType
from uncore_plugin.trace.write.branches import BranchCounts
from uncore_plugin.trace.write.contexts import Contexts, Places
from uncore_plugin.trace.write.spool import Spool
from uncore_plugin.trace.write.threads import FreeIds, define_packages

_BY_TIME, _DECIMAL, _NANO = 0, 1, -9


class SampledLocations:
    def __init__(self, archive: Archive, packages: Mapping[str, Sequence[int]]) -> None:
        """`packages` gives the CPUs of each."""
        self._archive = archive
        self._packages = packages
        self._settings: dict[str, Any] = {}
        self._places = Places()
        self._nodes: list[list[int]] = []
        self._threads: dict[int, tuple[str, str]] = {}
        self._spool = Spool(archive)
        self._sampled: set[int] = set()
        self._locations: list[tuple[int, int, dict[str, int]]] = []
        self.branches = BranchCounts(self._places)
        self.warnings: list[str] = []
        self.last_time = 0

    def add_definitions(self, payload: bytes) -> None:
        news = json.loads(payload)
        self._settings = news.get("settings", self._settings)
        self._places.add(news)
        self._nodes += news.get("nodes", ())
        self._threads.update((thread, (process, name)) for thread, process, name in news.get("threads", ()))

    def add_samples(self, thread: int, records: bytes) -> None:
        self._sampled.add(thread)
        self._spool.add(thread, records)

    def write_locations(self, first: int) -> None:
        if not self._sampled:
            return
        self._contexts = contexts = Contexts(self._places, self._nodes)
        cpus = 1 + max((cpu for cpus in self._packages.values() for cpu in cpus), default=0)
        writer = SampleWriter(contexts.of_node, contexts.parents, contexts.regions, cpus)
        for location, thread in enumerate(sorted(self._sampled), first):
            writer.begin(self._archive.open_location(location))
            for records in self._spool.read(thread):
                self._archive.write(writer, records)
            self._archive.close_location(location)
            seen = {
                package: sum(writer.samples_by_cpu[cpu] for cpu in cpus) for package, cpus in self._packages.items()
            }
            self._locations.append((thread, writer.events, +Counter(seen)))
            self.last_time = max(self.last_time, writer.last_time)
        self._spool.close()
        self.warnings = [*contexts.hints(writer.samples_by_context), *self._about_callers(writer.samples_by_context)]

    def _about_callers(self, samples: Sequence[int]) -> Iterator[str]:
        if share := self._contexts.share_cut_short(samples):
            size = self._settings["stack_bytes"]
            advice = (
                f"Only {size} bytes of a stack were copied: try --call-graph dwarf,{min(4 * size, 65528)}."
                if size
                else "Code without frame pointers needs --call-graph dwarf."
            )
            yield (
                f"{share:.0%} of the call stacks lack callers, so inclusive figures and call paths miss a part. "
                f"A function's own figures are not affected. {advice}"
            )

    def define(self, host_node: int, free: FreeIds) -> None:
        if not self._locations:
            return
        define = self._archive.define
        processes = dict.fromkeys(self._threads[thread][0] for thread, _, _ in self._locations)
        groups = {process: group for group, process in enumerate(processes, free.group)}
        for process, group in groups.items():
            define("LocationGroup", group, process, PROCESS_GROUP, host_node, UNDEFINED)
        for location, (thread, events, packages) in enumerate(self._locations, free.location):
            process, name = self._threads[thread]
            define("Location", location, name, LocationType.CPU_THREAD, events, groups[process])
            define_packages(self._archive, location, packages)
        define("Attribute", 0, "cpu", "The thread's CPU, from this sample on", ValueType.UINT32)
        define("InterruptGenerator", 0, self._settings["event"], _BY_TIME, _DECIMAL, _NANO, self._settings["period_ns"])
        self._contexts.define(self._archive, free.region)
