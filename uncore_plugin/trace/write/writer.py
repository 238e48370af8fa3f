"""Chunks to an OTF2 archive. docs/trace-format.md is the specification."""

from __future__ import annotations

import json
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

from uncore_plugin._native.otf2_write import RowWriter
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Header, Status
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.otf2.constants import PROCESS_GROUP, UNDEFINED, Domain, LocationType
from uncore_plugin.trace.write.hotspots import Hotspots
from uncore_plugin.trace.write.metrics import Classes, Metrics
from uncore_plugin.trace.write.stacks import SampledLocations
from uncore_plugin.trace.write.threads import ThreadLocations

_HOST_NODE = 0


class TraceWriter:
    """Lane `i` is location `i`. Definitions are written at the end, when it is known which were used."""

    def __init__(self, folder: Path, header: Header) -> None:
        self._header = header
        self._archive = Archive(folder)
        self._status = Status()
        self._metrics = Metrics()
        self._hotspots = Hotspots()
        packages = dict.fromkeys(layout.package for layout in header.lanes if layout.package is not None)
        self._package_nodes = {package: node for node, package in enumerate(packages, _HOST_NODE + 1)}
        self._nodes = [
            _HOST_NODE if each.package is None else self._package_nodes[each.package] for each in header.lanes
        ]
        self._classes = [
            Classes(self._metrics, layout.members, layout.package, (lane, self._nodes[lane]))
            for lane, layout in enumerate(header.lanes)
        ]
        self._rows = [
            RowWriter(self._archive.open_location(lane), len(each.members), each.get)
            for lane, each in enumerate(self._classes)
        ]
        self._threads = ThreadLocations(self._archive, self._metrics, len(header.lanes))
        machine = json.loads(header.properties.get("MACHINE", "{}"))
        self._stacks = SampledLocations(self._archive, machine.get("packages", {}))

    def write(self, chunk: Chunk) -> None:
        match chunk.kind:
            case ChunkKind.ROWS:
                self._archive.write(self._rows[chunk.stream], chunk.payload)
            case ChunkKind.STATUS:
                self._status = Status.from_chunk(chunk)
            case ChunkKind.THREAD_DEFINITIONS:
                self._threads.add_definitions(chunk.payload)
            case ChunkKind.MARKER_DEFINITIONS:
                self._threads.add_marker_definitions(chunk.payload)
            case ChunkKind.THREAD_EVENTS | ChunkKind.MARKER_EVENTS:
                self._threads.add_records(chunk.stream, chunk.payload)
            case ChunkKind.ADDRESSES:
                self._hotspots.add(chunk.payload)
            case ChunkKind.STACK_DEFINITIONS:
                self._stacks.add_definitions(chunk.payload)
            case ChunkKind.ALLOCATIONS:
                self._stacks.objects.add_allocations(chunk.payload)
            case ChunkKind.OBJECT_DEFINITIONS:
                self._stacks.objects.add_definitions(chunk.payload)
            case ChunkKind.STACK_SAMPLES | ChunkKind.DATA_SAMPLES:
                self._stacks.add_samples(chunk.stream, chunk.payload)
            case ChunkKind.BRANCHES:
                self._stacks.branches.add(chunk.payload)

    def close(self, properties: Mapping[str, str] | None = None) -> None:
        header, archive, threads, stacks = self._header, self._archive, self._threads, self._stacks
        for lane, (classes, coverage) in enumerate(zip_longest(self._classes, self._status.coverage)):
            archive.close_location(lane)
            classes.finish(coverage or ())
        end = max([header.monotonic_ns, *(rows.last_time for rows in self._rows)])
        threads.close_locations(end)
        stacks.write_locations(threads.free_ids.location, header.monotonic_ns)
        length = max(end, threads.last_time, stacks.last_time) - header.monotonic_ns
        archive.define("ClockProperties", 10**9, header.monotonic_ns, length, header.realtime_ns)
        self._define_places()
        threads.define(_HOST_NODE)
        stacks.define(_HOST_NODE, threads.free_ids)
        stacks.branches.save(archive)
        self._metrics.define(archive)
        self._hotspots.save(archive)
        outcome = {
            "MISSED_TICKS": str(self._status.missed_ticks),
            "TICKS": str(self._status.ticks),
            "DROPPED_SAMPLES": str(self._status.dropped_samples),
            "WARNINGS": json.dumps([*self._status.warnings, *threads.warnings, *stacks.warnings]),
            **(self._status.run.properties if self._status.run else {}),
        }
        archive.close(header.host, {**header.properties, **outcome, **(properties or {})})

    def _define_places(self) -> None:
        archive = self._archive
        archive.define("SystemTreeNode", _HOST_NODE, self._header.host, "node", UNDEFINED)
        archive.define("SystemTreeNodeDomain", _HOST_NODE, Domain.SHARED_MEMORY)
        for package, node in self._package_nodes.items():
            archive.define("SystemTreeNode", node, f"package {package}", "package", _HOST_NODE)
            archive.define("SystemTreeNodeDomain", node, Domain.SOCKET)
        for lane, (layout, node) in enumerate(zip(self._header.lanes, self._nodes, strict=True)):
            name = "command" if layout.package is None else f"package {layout.package}"
            name += ", sampled" * (node in self._nodes[:lane])
            archive.define("LocationGroup", lane, f"uncore-trace {name}", PROCESS_GROUP, node, UNDEFINED)
            archive.define("Location", lane, name, LocationType.METRIC, self._rows[lane].events, lane)
