"""A session's threads as OTF2 locations. docs/trace-format.md specifies the chunks and the result."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from uncore_plugin._native.otf2_write import ThreadWriter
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
    """Thread `i` is location `first + i`, and all are in the location group `first`."""

    def __init__(self, archive: Archive, metrics: Metrics, first: int) -> None:
        self._archive, self._metrics, self._first = archive, metrics, first
        self._classes = Classes(metrics, (), None, None)
        self._threads: list[str] = []
        self._regions: list[str] = []
        self._coverage: list[float] = []
        self._open: dict[int, ThreadWriter] = {}
        self._spool = Spool(archive)
        self._entries: dict[int, dict[str, int]] = {}
        self._events: dict[int, int] = {}
        self.warnings: list[str] = []
        self.last_time = 0

    @property
    def free_ids(self) -> FreeIds:
        return FreeIds(self._first + len(self._threads), self._first + bool(self._threads), len(self._regions))

    def add_definitions(self, payload: bytes) -> None:
        news = json.loads(payload)
        if "members" in news:
            members = [Member.from_json(fields) for fields in news["members"]]
            self._classes = Classes(self._metrics, members, None, None)
        self._threads += news.get("threads", ())
        self._regions += news.get("regions", ())
        self._entries.update(news.get("entries", ()))
        self._coverage = news.get("coverage", self._coverage)
        self.warnings = news.get("warnings", self.warnings)

    def add_records(self, thread: int, records: bytes) -> None:
        if thread >= _MOST_OPEN:
            self._spool.add(thread, records)
        else:
            self._write(thread, records)

    def close_locations(self, end: int) -> None:
        """Regions that are still open, as after a kill, are left at the last time that is known."""
        if not self._first and not self._threads:  # an archive needs a location
            self._threads.append("MainThread")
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
        if self._threads:
            define("LocationGroup", self._first, "process", PROCESS_GROUP, host_node, UNDEFINED)
        for thread, name in enumerate(self._threads):
            define("Location", self._first + thread, name, LocationType.CPU_THREAD, self._events[thread], self._first)
            define_packages(self._archive, self._first + thread, self._entries.get(thread, {}))
        for number, name in enumerate(self._regions):
            define("Region", number, name, name, "", FUNCTION_ROLE, _USER_PARADIGM, 0, "", 0, 0)

    def _write(self, thread: int, records: bytes) -> None:
        if thread not in self._open:
            location = self._archive.open_location(self._first + thread)
            self._open[thread] = ThreadWriter(location, len(self._classes.members), self._classes.get)
        self._archive.write(self._open[thread], records)
        self.last_time = max(self.last_time, self._open[thread].last_time)
