"""Call-stack samples as OTF2 locations. They wait in a file until the end, when their functions have names."""

from __future__ import annotations

import json
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.otf2_write_stacks import SampleWriter
from uncore_plugin.trace.format import sources
from uncore_plugin.trace.format.objects import ALLOCATIONS, PAGES
from uncore_plugin.trace.format.samples import PROPERTY, VERSION
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.otf2.constants import PROCESS_GROUP, PROPERTY_PREFIX, UNDEFINED, LocationType, ValueType
from uncore_plugin.trace.write.branches import BranchCounts
from uncore_plugin.trace.write.contexts import Contexts, Places
from uncore_plugin.trace.write.objects import ObjectLocations
from uncore_plugin.trace.write.sources import source_digests
from uncore_plugin.trace.write.spool import Spool
from uncore_plugin.trace.write.stack_warnings import stack_warnings
from uncore_plugin.trace.write.threads import FreeIds, define_packages

_BY_TIME, _BY_COUNT, _DECIMAL, _MILLI, _NANO = 0, 1, 1, -3, -9


def _placement(writer: SampleWriter, nodes: Mapping[int, int]) -> dict[str, object]:
    """Where the thread that was just written ran. `nodes` go by CPU."""
    by_node, by_cpu = Counter[int](), writer.time_samples_by_cpu
    for cpu, node in nodes.items():
        by_node[node] += by_cpu[cpu] if cpu < len(by_cpu) else 0
    return {
        "cpus": [cpu for cpu, count in enumerate(writer.samples_by_cpu) if count],
        "nodes": {node: round(count / by_node.total(), 4) for node, count in sorted(by_node.items()) if count},
        "moves": writer.moves,
        "node_moves": writer.node_moves if nodes else None,
    }


class SampledLocations:
    def __init__(self, archive: Archive, packages: Mapping[str, Sequence[int]]) -> None:
        """`packages` gives the CPUs of each."""
        self._archive = archive
        self._packages = packages
        self._settings: dict[str, Any] = {}
        self._shares: Sequence[float] = ()
        self._lost: Mapping[str, float] = {}
        self._guessed: Mapping[str, float] = {}
        self._places = Places()
        self._nodes: list[list[int]] = []
        self._threads: dict[int, tuple[str, str]] = {}
        self._placements: dict[int, dict[str, object]] = {}
        self._lives: dict[int, int] = {}
        self._spool = Spool(archive)
        self._sampled: set[int] = set()
        self._locations: list[tuple[int, int, dict[str, int]]] = []
        self.branches = BranchCounts(self._places)
        self.objects = ObjectLocations(archive)
        self.warnings: list[str] = []
        self.last_time = 0

    def add_definitions(self, payload: bytes) -> None:
        news = json.loads(payload)
        self._settings = news.get("settings", self._settings)
        if self._settings.get("version", VERSION) > VERSION:
            raise UncoreError(
                f"the journal's samples have format version {self._settings['version']}, and this release reads up to "
                f"{VERSION}. Upgrade uncore-trace."
            )
        self._shares, self._lost = news.get("shares", self._shares), news.get("lost", self._lost)
        self._guessed = news.get("guessed", self._guessed)
        self._places.add(news)
        self._lives.update(news.get("lives", ()))
        self._nodes += news.get("nodes", ())
        self._threads.update((thread, (process, name)) for thread, process, name in news.get("threads", ()))

    @property
    def _counts(self) -> Sequence[tuple[str, int]]:
        """The name and period of each generator but the first, which goes by time."""
        counts: Sequence[tuple[str, int]] = self._settings.get("counts", ())
        return counts

    def add_samples(self, thread: int, records: bytes) -> None:
        self._sampled.add(thread)
        self._spool.add(thread, records)

    def write_locations(self, first: int, earliest: int) -> None:
        if not self._sampled:
            return
        self._contexts = contexts = Contexts(self._places, self._nodes, self.objects.objects)
        cpus = 1 + max((cpu for cpus in self._packages.values() for cpu in cpus), default=0)
        nodes = {cpu: int(node) for node, own in self._settings.get("numa_nodes", {}).items() for cpu in own}
        node_of_cpu = array("i", (nodes.get(cpu, -1) for cpu in range(cpus)))
        tree = contexts.of_node, contexts.parents, contexts.regions
        writer = SampleWriter(*tree, node_of_cpu, 1 + len(self._counts), self.objects.number(contexts))
        for location, thread in enumerate(sorted(self._sampled), first):
            writer.begin(self._archive.open_location(location))
            for records in self._spool.read(thread):
                self._archive.write(writer, records)
            self._archive.close_location(location)
            seen = {
                package: sum(writer.samples_by_cpu[cpu] for cpu in cpus) for package, cpus in self._packages.items()
            }
            self._placements[thread] = _placement(writer, nodes)
            self._locations.append((thread, writer.events, +Counter(seen)))
            self.last_time = max(self.last_time, writer.last_time)
        self._spool.close()
        self._generators = writer.used_generators
        process_of = {thread: process for thread, (process, _) in self._threads.items()}
        self.objects.write_locations(
            first + len(self._locations), process_of, self._processes, len(self._generators), earliest
        )
        self.last_time = max(self.last_time, self.objects.last_time)
        samples = writer.samples_by_context
        self._sources = source_digests(contexts, samples)
        self.warnings = stack_warnings(
            contexts, samples, writer.time_samples_by_context, self._places.hints, self._settings
        )

    @property
    def _processes(self) -> list[str]:
        return list(dict.fromkeys(self._threads[thread][0] for thread, _, _ in self._locations))

    def _define_property(self, location: int, name: str, text: str) -> None:
        string = self._archive.string(text)
        self._archive.define("LocationProperty", location, PROPERTY_PREFIX + name, ValueType.STRING, string)

    def define(self, host_node: int, free: FreeIds) -> None:
        if not self._locations:
            return
        define = self._archive.define
        groups = {process: group for group, process in enumerate(self._processes, free.group)}
        for process, group in groups.items():
            define("LocationGroup", group, process, PROCESS_GROUP, host_node, UNDEFINED)
        for location, (thread, events, packages) in enumerate(self._locations, free.location):
            process, name = self._threads[thread]
            define("Location", location, name, LocationType.CPU_THREAD, events, groups[process])
            define_packages(self._archive, location, packages)
            about = {"format_version": VERSION, "lost": self._lost, "user_only": self._settings.get("user_only", False)}
            about |= {"guessed": self._guessed} if self._guessed else {}
            about |= {"objects": self.objects.settings} if self.objects.settings else {}
            life = {"life_s": self._lives[thread] / 1e9} if thread in self._lives else {}
            self._define_property(
                location, PROPERTY, json.dumps(about | life | {"placement": self._placements[thread]})
            )
        for location, (process, events) in enumerate(self.objects.locations, free.location + len(self._locations)):
            define("Location", location, "allocations", LocationType.CPU_THREAD, events, groups[process])
        if self._sources:
            self._define_property(free.location, sources.PROPERTY, self._sources)
        define("Attribute", 0, "cpu", "The thread's CPU, from this sample on", ValueType.UINT32)
        self.objects.define_attributes()
        define("InterruptGenerator", 0, self._settings["event"], _BY_TIME, _DECIMAL, _NANO, self._settings["period_ns"])
        for number, generator in enumerate(self._generators[1:], 1):
            (name, period), share = self._counts[generator - 1], self._shares[generator - 1]
            # While the event had no counter, its thread is taken to have done the same as otherwise.
            scaled = (0, period) if share in (0, 1) else (_MILLI, min(round(1000 * period / share), 2**63))
            define("InterruptGenerator", number, name, _BY_COUNT, _DECIMAL, *scaled)
        for number, name in enumerate((ALLOCATIONS, PAGES) if self.objects.settings else (), len(self._generators)):
            define("InterruptGenerator", number, name, _BY_COUNT, _DECIMAL, 0, 1)
        self._contexts.define(self._archive, free.region)
