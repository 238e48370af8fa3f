"""The threads of a session or of markers as OTF2 locations. docs/trace-format.md specifies chunks and result."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.otf2_write import ThreadWriter
from uncore_plugin.symbols.demangling import kernel_name
from uncore_plugin.trace.format.markers import CHUNK_VERSION, RegionKind, work_members
from uncore_plugin.trace.format.members import Member
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.otf2.constants import (
    FUNCTION_ROLE,
    PROCESS_GROUP,
    PROPERTY_PREFIX,
    UNDEFINED,
    LocationType,
    ValueType,
)
from uncore_plugin.trace.write.metrics import Classes, Metrics
from uncore_plugin.trace.write.spool import Spool

_MOST_OPEN = 8
"""OTF2 takes a file and over 4 MiB for each open location, and cannot open one again. Other threads wait in a file."""
_USER_PARADIGM = 1


class FreeIds(NamedTuple):
    """The first of each kind that others can use. OTF2 wants no gaps between ids."""

    location: int
    group: int
    region: int


def define_packages(archive: Archive, location: int, sightings: Mapping[str, int]) -> None:
    """`sightings` says how often the thread was seen on each package."""
    if total := sum(sightings.values()):
        shares = json.dumps({package: round(count / total, 4) for package, count in sorted(sightings.items())})
        name = PROPERTY_PREFIX + "PACKAGES"
        archive.define("LocationProperty", location, name, ValueType.STRING, archive.string(shares))


class ThreadLocations:
    """Thread `i` is location `first + i`, and process `i` is the location group `first + i`."""

    def __init__(self, archive: Archive, metrics: Metrics, first: int) -> None:
        self._archive, self._metrics, self._first = archive, metrics, first
        self._classes = Classes(metrics, (), None, None)
        self._processes: list[str] = []
        self._threads: list[tuple[int, str]] = []
        """Each one's process and name."""
        self._regions: list[tuple[str, RegionKind]] = []
        self._work_classes: list[int] = []
        self._coverage: list[float] = []
        self._open: dict[int, ThreadWriter] = {}
        self._spool = Spool(archive)
        self._entries: dict[int, dict[str, int]] = {}
        self._events: dict[int, int] = {}
        self.warnings: list[str] = []
        self.last_time = 0

    @property
    def free_ids(self) -> FreeIds:
        return FreeIds(self._first + len(self._threads), self._first + len(self._processes), len(self._regions))

    def add_definitions(self, payload: bytes) -> None:
        news = json.loads(payload)
        if "members" in news:
            members = [Member.from_json(fields) for fields in news["members"]]
            self._classes = Classes(self._metrics, members, None, None)
        self._add_own_threads(news.get("threads", ()))
        self._regions += [(name, RegionKind.PLAIN) for name in news.get("regions", ())]
        self._entries.update(news.get("entries", ()))
        self._coverage = news.get("coverage", self._coverage)
        self.warnings = news.get("warnings", self.warnings)

    def _add_own_threads(self, names: Sequence[str]) -> None:
        if names:
            self._processes = ["process"]
            self._threads += [(0, name) for name in names]

    def add_marker_definitions(self, payload: bytes) -> None:
        news = json.loads(payload)
        if news["version"] > CHUNK_VERSION:
            raise UncoreError(
                f"the journal's markers have format version {news['version']}, and this release reads up to "
                f"{CHUNK_VERSION}. Upgrade uncore-trace."
            )
        self._processes += news.get("processes", ())
        self._threads += [(process, name) for process, name in news.get("threads", ())]
        self._regions += [(name, RegionKind[kind.upper()]) for name, kind in news.get("regions", ())]
        self._work_classes += [self._metrics.add_work_class(work_members(*each)) for each in news.get("work", ())]

    def add_records(self, thread: int, records: bytes) -> None:
        if thread >= _MOST_OPEN:
            self._spool.add(thread, records)
        else:
            self._write(thread, records)

    def close_locations(self, end: int) -> None:
        """Regions that are still open, as after a kill, are left at the last time that is known."""
        if not self._first and not self._threads:  # an archive needs a location
            self._add_own_threads(["MainThread"])
        for thread in range(len(self._threads)):
            self._write(thread, b"")
            for records in self._spool.read(thread):
                self._write(thread, records)
            writer = self._open.pop(thread)
            if not writer.leave_all(max(end, self.last_time)):
                raise self._archive.failure()
            self._events[thread], self.last_time = writer.events, max(self.last_time, writer.last_time)
            self._archive.close_location(self._first + thread)
        self._spool.close()
        self._classes.finish(self._coverage)

    def define(self, host_node: int) -> None:
        define = self._archive.define
        for group, name in enumerate(self._processes, self._first):
            define("LocationGroup", group, name, PROCESS_GROUP, host_node, UNDEFINED)
        for thread, (process, name) in enumerate(self._threads):
            group = self._first + process
            define("Location", self._first + thread, name, LocationType.CPU_THREAD, self._events[thread], group)
            define_packages(self._archive, self._first + thread, self._entries.get(thread, {}))
        for number, (name, kind) in enumerate(self._regions):
            readable = kernel_name(name) if kind is RegionKind.KERNEL else name
            define("Region", number, readable, name, kind.value, FUNCTION_ROLE, _USER_PARADIGM, 0, "", 0, 0)

    def _write(self, thread: int, records: bytes) -> None:
        if thread not in self._open:
            location = self._archive.open_location(self._first + thread)
            self._open[thread] = ThreadWriter(location, len(self._classes.members), self._classes.get)
        self._open[thread].use_work_classes(self._work_classes)
        self._archive.write(self._open[thread], records)
        self.last_time = max(self.last_time, self._open[thread].last_time)
