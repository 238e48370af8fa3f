"""Chunks to an OTF2 archive. docs/trace-format.md is the specification."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from uncore_plugin._native.otf2_write import RowWriter, Slot
from uncore_plugin.trace.archive import UNDEFINED, Archive
from uncore_plugin.trace.layout import NANOSECOND
from uncore_plugin.trace.library import symbol
from uncore_plugin.trace.members import Member
from uncore_plugin.trace.stream import Chunk, Header, Kind, Status

_CLASS_SIZE = 255
_HOST_NODE = 0
_SHARED_MEMORY_DOMAIN, _SOCKET_DOMAIN = 1, 3
_PROCESS_GROUP, _METRIC_LOCATION = 1, 3
_OTHER_METRIC, _UINT64 = 0, 4
_ACCUMULATED_START, _ABSOLUTE_POINT = 0x00, 0x11
_ASYNCHRONOUS, _ABSTRACT_RECORDER, _NODE_SCOPE = 2, 1, 2


class TraceWriter:
    """Lane `i` is location `i`. Definitions are written at the end, when it is known which were used."""

    def __init__(self, folder: Path, header: Header) -> None:
        self._header, self._archive, self._status = header, Archive(folder), Status()
        self._members = [
            (lane, member) for lane, layout in enumerate(header.lanes) for member in layout.members
        ]  # fmt: skip
        self._classes: list[tuple[int, list[int]]] = []
        self._rows = [
            RowWriter(
                symbol("OTF2_EvtWriter_Metric"),
                self._archive.open_location(lane),
                len(layout.members),
                partial(self._add_class, lane),
            )
            for lane, layout in enumerate(header.lanes)
        ]

    def write(self, chunk: Chunk) -> None:
        if chunk.kind == Kind.ROWS and not self._rows[chunk.stream].write(chunk.payload):
            raise self._archive.failure()
        if chunk.kind == Kind.STATUS:
            self._status = Status.from_chunk(chunk)

    def _add_class(self, lane: int, slot: Slot, index: int) -> int:
        """Metric `2n` is the n-th class, and `2n + 1` its instance, to which records refer."""
        layout, first = self._header.lanes[lane], sum(len(other.members) for other in self._header.lanes[:lane])
        if slot == Slot.WIDE:
            numbers = list(range(first, first + len(layout.members))[index * _CLASS_SIZE :][:_CLASS_SIZE])
        elif slot == Slot.SINGLE:
            numbers = [first + index]
        else:
            numbers = [len(self._members)]
            marker = _gap_marker(layout.members[index]) if slot == Slot.GAP else _pause_marker(layout.package)
            self._members.append((lane, marker))
        self._classes.append((lane, numbers))
        return 2 * len(self._classes) - 1

    def close(self, properties: Mapping[str, str] | None = None) -> None:
        header, archive = self._header, self._archive
        used = {number for _, numbers in self._classes for number in numbers}
        for lane, layout in enumerate(header.lanes):
            archive.close_location(lane)
            first = sum(len(other.members) for other in header.lanes[:lane])
            for index in range(len(layout.members)):
                if first + index not in used:  # it never had a value, and still belongs to its package
                    self._add_class(lane, Slot.SINGLE, index)
        end = max([header.monotonic_ns, *(rows.last_time for rows in self._rows)])
        archive.define("ClockProperties", 10**9, header.monotonic_ns, end - header.monotonic_ns, header.realtime_ns)
        self._define_metrics(self._define_places())
        outcome = {
            "MISSED_TICKS": str(self._status.missed_ticks),
            "DROPPED_SAMPLES": str(self._status.dropped_samples),
            "WARNINGS": json.dumps(self._status.warnings),
        }
        archive.close(header.host, {**header.properties, **outcome, **(properties or {})})

    def _define_places(self) -> list[int]:
        """The system tree and the locations. Returns each lane's node."""
        archive, nodes = self._archive, list[int]()
        archive.define("SystemTreeNode", _HOST_NODE, self._header.host, "node", UNDEFINED)
        archive.define("SystemTreeNodeDomain", _HOST_NODE, _SHARED_MEMORY_DOMAIN)
        for lane, layout in enumerate(self._header.lanes):
            name, node = "command", _HOST_NODE
            if layout.package is not None:
                name, node = f"package {layout.package}", max(nodes, default=_HOST_NODE) + 1
                archive.define("SystemTreeNode", node, name, "package", _HOST_NODE)
                archive.define("SystemTreeNodeDomain", node, _SOCKET_DOMAIN)
            archive.define("LocationGroup", lane, f"uncore-trace {name}", _PROCESS_GROUP, node, UNDEFINED)
            archive.define("Location", lane, name, _METRIC_LOCATION, self._rows[lane].events, lane)
            nodes.append(node)
        return nodes

    def _define_metrics(self, nodes: list[int]) -> None:
        coverage = dict(enumerate(share for lane in self._status.coverage for share in lane))
        for number, (_, member) in enumerate(self._members):
            if coverage.get(number, 1) < 1:
                member = replace(member, details={**member.details, "coverage": coverage[number]})
            base, exponent, unit = member.otf2_scaling
            mode = _ABSOLUTE_POINT if member.details.get("role") in ("gap", "pause") else _ACCUMULATED_START
            self._archive.define(
                "MetricMember", number, member.otf2_name, member.otf2_description, _OTHER_METRIC, mode, _UINT64,
                int(base == 10), exponent, unit,
            )  # fmt: skip
        for index, (lane, numbers) in enumerate(self._classes):
            self._archive.define("MetricClass", 2 * index, len(numbers), numbers, _ASYNCHRONOUS, _ABSTRACT_RECORDER)
            self._archive.define("MetricInstance", 2 * index + 1, 2 * index, lane, _NODE_SCOPE, nodes[lane])


def _gap_marker(member: Member) -> Member:
    description = "The length of an interval in which a counter of the series failed"
    details = {"role": "gap", "of": member.name}
    return Member(f"{member.name} (gap)", member.package, member.box, "s", NANOSECOND, description, details)


def _pause_marker(package: int | None) -> Member:
    return Member("paused", package, "", "s", NANOSECOND, "The length of a pause that ends here", {"role": "pause"})
