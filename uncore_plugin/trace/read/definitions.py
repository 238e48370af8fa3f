"""An archive's global definitions, resolved to hosts, packages, threads, regions and series."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from uncore_plugin._native.otf2_read import ReadError
from uncore_plugin.trace.otf2.constants import (
    PROPERTY_PREFIX,
    UNDEFINED,
    UNDEFINED_64,
    Domain,
    LocationType,
    MetricScope,
    ValueType,
)
from uncore_plugin.trace.read.series_info import Mode, SeriesInfo, parse_member

_LARGEST_EXPONENT = 250
_PART_CLASSES = ("cpu", "pu", "hwthread", "core", "cache", "ccx", "ccd", "die")
_PART_DOMAINS = (4, 5, 6)  # cache, core and processing unit
DTYPES = {ValueType.UINT64: "u8", ValueType.INT64: "i8", ValueType.DOUBLE: "f8"}
_MODES = {  # the low half is accumulated, absolute or relative; the high half start, point, last or next
    0x00: Mode.TOTAL,
    0x10: Mode.TOTAL,
    0x20: Mode.SINCE_LAST,
    0x30: Mode.UNTIL_NEXT,
    0x01: Mode.LEVEL,
    0x11: Mode.LEVEL,
    0x21: Mode.LEVEL_SINCE_LAST,
    0x31: Mode.LEVEL_UNTIL_NEXT,
    0x12: Mode.SINCE_LAST,
    0x22: Mode.SINCE_LAST,
    0x32: Mode.UNTIL_NEXT,
}


@dataclass(frozen=True)
class Location:
    id: int
    label: str
    host: str
    package: int | None
    process: int
    kind: int
    events: int
    process_name: str = ""
    cpus: tuple[int, ...] = ()
    """The nodes of the system tree below the package that it lies in, the innermost first."""

    @property
    def holds_only_metrics(self) -> bool:
        return self.kind == LocationType.METRIC

    @property
    def runs_on_cpu(self) -> bool:
        return self.kind not in (LocationType.ACCELERATOR_STREAM, LocationType.METRIC)


class _Table(dict[int, Any]):
    def __init__(self, kind: str, rows: list[Any]) -> None:
        super().__init__((row[0], row[1:]) for row in rows)
        self.kind = kind

    def __missing__(self, key: int) -> Any:
        raise ReadError(f"it refers to {self.kind} {key}, which is not defined")


class Definitions:
    def __init__(self, found: dict[str, list[Any]]) -> None:
        if not found["ClockProperties"] or not found["ClockProperties"][0][0]:
            raise ReadError("it does not define its clock")
        self.rows = found
        """By kind, with the fields that OTF2 has."""
        self.resolution, self.offset, self.length, date = map(int, found["ClockProperties"][0])
        self.realtime_ns = None if date == UNDEFINED_64 else date
        self._strings = _Table("string", [*found["String"], (UNDEFINED, "")])
        self._nodes = _Table("system tree node", found["SystemTreeNode"])
        self._domains = set(found["SystemTreeNodeDomain"])
        self._processes = _Table("location group", [*found["LocationGroup"], (UNDEFINED,) * 5])
        self._members = _Table("metric member", found["MetricMember"])
        self._classes = _Table("metric", found["MetricClass"])
        self._instances = _Table("metric instance", found["MetricInstance"])
        self._parsed: dict[int, SeriesInfo] = {}
        self.regions = {region: self.text(name) for region, name, *_ in found["Region"]}
        self.locations = {location.id: location for location in self._locations(found["Location"])}
        self._threads_of_process = defaultdict(list)
        for location in self.locations.values():
            if not location.holds_only_metrics:
                self._threads_of_process[location.process].append(location.id)

    def text(self, string: int) -> str:
        return str(self._strings[string][0])

    def regions_described_as(self, description: str) -> set[int]:
        strings = {string for string, text in self.rows["String"] if text == description}
        return {region for region, _, _, described, *_ in self.rows["Region"] if described in strings}

    def _place(self, node: int) -> tuple[str, int | None]:
        """The host and the package that a node of the system tree lies in."""
        name, kind, package = "", "", None
        for _ in range(len(self._nodes) + 1):
            if node == UNDEFINED:
                orphan = kind in ("cpu", "core", "package")  # lo2s leaves its CPUs outside the host's tree
                return self.text(next(iter(self._nodes.values()))[0]) if orphan else name, package
            name_id, kind_id, parent = self._nodes[node]
            name, kind = self.text(name_id), self.text(kind_id).lower()
            if kind in ("package", "socket") or (node, Domain.SOCKET) in self._domains:
                number = re.search(r"[0-9]{1,9}$", name)
                package = int(number[0]) if number else None
            elif kind == "node" or (node, Domain.SHARED_MEMORY) in self._domains:
                return name, package
            node = parent
        raise ReadError("its system tree is a loop")

    def _parts_of_package(self, node: int) -> tuple[int, ...]:
        """The node and those above it, as long as they are CPUs, cores, caches or dies. `_place` rules out a loop."""
        parts = []
        while node != UNDEFINED and (
            self.text(self._nodes[node][1]).lower() in _PART_CLASSES
            or any((node, domain) in self._domains for domain in _PART_DOMAINS)
        ):
            parts.append(node)
            node = self._nodes[node][2]
        return tuple(parts)

    def _label_of_part(self, node: int) -> str:
        name, kind = (self.text(string) for string in self._nodes[node][:2])
        return name if name.lower().startswith(kind.lower()) else f"{kind} {name}"

    def _locations(self, rows: list[Any]) -> Iterator[Location]:
        seen: Counter[tuple[str, str]] = Counter()
        for location, name, kind, events, process in rows:
            if location == UNDEFINED_64:
                raise ReadError("a location has no id")
            process_name, _, node, _ = self._processes[process]
            host, package = self._place(node)
            label = ": ".join(filter(None, [self.text(process_name), self.text(name)])) or f"location {location}"
            seen[host, label] += 1
            label += f" #{seen[host, label]}" if seen[host, label] > 1 else ""
            yield Location(
                id=location,
                label=label,
                host=host,
                package=package,
                process=process,
                kind=kind,
                events=events,
                process_name=self.text(process_name),
                cpus=self._parts_of_package(node),
            )

    def _location(self, location: int) -> Location:
        if location not in self.locations:
            raise ReadError(f"it refers to location {location}, which is not defined")
        return self.locations[location]

    def _member(self, member: int) -> SeriesInfo:
        if member not in self._parsed:
            name, description, _, mode, value_type, base, exponent, unit = self._members[member]
            if mode not in _MODES or value_type not in DTYPES or base > 1 or abs(exponent) > _LARGEST_EXPONENT:
                raise ReadError(f"the metric {self.text(name)!r} has an impossible mode, type or exponent")
            scale = Fraction(10 if base else 2) ** exponent
            self._parsed[member] = parse_member(
                name=self.text(name),
                description=self.text(description),
                unit=self.text(unit),
                scale=scale,
                mode=_MODES[mode],
                dtype=DTYPES[value_type],
            )
        return self._parsed[member]

    def series_of(self, recorder: Location, metric: int) -> list[SeriesInfo]:
        """The series of a metric class or instance that is recorded on a location, in the order of its values."""
        kind, scope = MetricScope.LOCATION, recorder.id
        if metric in self._instances:
            metric, _, kind, scope = self._instances[metric]
        host = recorder.host
        package = None
        label = box = ""
        threads: tuple[int, ...] | None = None
        if kind == MetricScope.SYSTEM_TREE_NODE:
            scope_host, package = self._place(scope)
            host = scope_host if package is not None or self.is_host(scope) else host
            if parts := self._parts_of_package(scope):
                box = ".".join(self._label_of_part(part) for part in reversed(parts))
                threads = self._threads_in(scope, host)
        elif kind == MetricScope.LOCATION_GROUP:
            name, _, node, _ = self._processes[scope]
            host = self._place(node)[0]
            if scope in self._threads_of_process:
                label, threads = self.text(name), tuple(self._threads_of_process[scope])
        elif kind == MetricScope.LOCATION:
            owner = self._location(scope)
            host = owner.host
            if owner.holds_only_metrics:
                package = owner.package
            else:
                label, threads = owner.label, (owner.id,)
        return [
            replace(
                member,
                host=host,
                package=package if member.package is None else member.package,
                box=member.box or box,
                location=label,
                recorder=recorder.id,
                threads=threads,
            )
            for member in map(self._member, self._classes[metric][1])
        ]

    def _threads_in(self, part: int, host: str) -> tuple[int, ...] | None:
        """Those that may have run on a part of a package. None if the trace places no thread that exactly."""
        threads = [each for each in self.locations.values() if each.host == host and each.runs_on_cpu]
        if not any(each.cpus for each in threads):
            return None
        return tuple(each.id for each in threads if part in each.cpus or not each.cpus)

    def location_properties(self, wanted: str) -> Iterator[tuple[int, Any]]:
        """Each location that has one of our own properties, and its value. That is None if it is no JSON."""
        for location, name, kind, value in self.rows["LocationProperty"]:
            if kind == ValueType.STRING and self.text(name) == PROPERTY_PREFIX + wanted:
                try:
                    yield location, json.loads(self.text(value & UNDEFINED))
                except (ValueError, RecursionError):
                    yield location, None

    def packages_of_threads(self) -> dict[int, dict[int, float]]:
        """By location, the share of its time on each package, where a recording of ours has noted that."""
        found = {}
        for location, shares in self.location_properties("PACKAGES"):
            try:
                found[location] = {int(package): min(1.0, max(0.0, share)) for package, share in shares.items()}
            except (ValueError, TypeError, AttributeError):
                raise ReadError(f"the packages of location {location} are unreadable") from None
        return found

    def is_host(self, node: int) -> bool:
        return node != UNDEFINED and (
            self.text(self._nodes[node][1]).lower() == "node" or (node, Domain.SHARED_MEMORY) in self._domains
        )

    def announced(self) -> list[SeriesInfo]:
        """The series that metric instances promise. Other tools define gauges that they may never use."""
        found = (
            info
            for metric, (_, recorder, _, _) in self._instances.items()
            for info in self.series_of(self._location(recorder), metric)
            if info.ours or not info.mode.is_gauge
        )
        return list(dict.fromkeys(found))

    def members(self) -> list[SeriesInfo]:
        """Those that can be recorded. Score-P also defines those of its profile, in no class."""
        used = dict.fromkeys(member for _, members, *_ in self._classes.values() for member in members)
        return [self._member(member) for member in used]
