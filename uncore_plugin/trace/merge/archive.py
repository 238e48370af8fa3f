"""An archive that is being put together from others."""

from __future__ import annotations

import shutil
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.otf2_read import ReadError
from uncore_plugin._native.otf2_read_copy import Copier
from uncore_plugin.trace.merge.alignment import Base, Placement, same_host
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.otf2.constants import PROPERTY_PREFIX, STRING_FIELDS, UNDEFINED, Domain, ValueType
from uncore_plugin.trace.read.reader import TraceReader

_FORWARDED = """
    Paradigm ParadigmProperty IoParadigm String Attribute SystemTreeNode LocationGroup Location Region Callsite Callpath
    Group MetricMember MetricClass MetricInstance Comm Parameter RmaWin MetricClassRecorder SystemTreeNodeProperty
    SystemTreeNodeDomain LocationGroupProperty LocationProperty CartDimension CartTopology CartCoordinate
    SourceCodeLocation CallingContext CallingContextProperty InterruptGenerator IoFileProperty IoRegularFile IoDirectory
    IoHandle IoPreCreatedHandleState CallpathParameter InterComm
""".split()  # noqa: SIM905
_ID_SPACES = {
    "String": ("String",),
    "SystemTreeNode": ("SystemTreeNode",),
    "LocationGroup": ("LocationGroup",),
    "Location": ("Location",),
    "Region": ("Region",),
    "Attribute": ("Attribute",),
    "SourceCodeLocation": ("SourceCodeLocation",),
    "CallingContext": ("CallingContext",),
    "InterruptGenerator": ("InterruptGenerator",),
    "MetricMember": ("MetricMember",),
    "Metric": ("MetricClass", "MetricInstance"),
}


class _Ids(dict[int, int]):
    """New ids by old."""

    def __missing__(self, old: int) -> int:
        if old != UNDEFINED:
            raise ReadError(f"it refers to the id {old} before defining it")
        return old

    def as_array(self) -> array[int]:
        return array("I", (self[old] for old in range(len(self))))


class MergedArchive(Archive):
    """The trace of `axis` is taken over as it is, with its ids and its files. Recordings get the ids after its own."""

    def __init__(self, folder: Path, axis: Base | None, clock: tuple[int, int, int, int]) -> None:
        base = axis.trace if axis else None
        rows = base.definitions.rows if base else {}
        firsts = {
            space: 1 + max((row[0] for kind in kinds for row in rows.get(kind, ())), default=-1)
            for space, kinds in _ID_SPACES.items()
        }
        chunks = {"event_chunk": base.event_chunk, "definition_chunk": base.definition_chunk} if base else {}
        super().__init__(folder, first_string=firsts["String"], **chunks)
        self.define("ClockProperties", *clock)
        self._ids: dict[str, Iterator[int]] = {space: count(first) for space, first in firsts.items()}
        self._shared: dict[tuple[Any, ...], int] = {}
        self._base_hosts: dict[str, int] = {}
        self._base_roots: dict[str, int] = {}
        self._base, self._axis = base, axis
        if base:
            self._take_over(base)
        else:
            self._root = self._new("SystemTreeNode", "cluster", "machine", UNDEFINED)
            self.define("SystemTreeNodeDomain", self._root, Domain.MACHINE)

    def _new(self, kind: str, *fields: Any) -> int:
        number = next(self._ids[kind if kind in self._ids else "Metric"])
        self.define(kind, number, *fields)
        return number

    def _once(self, kind: str, *fields: Any) -> int:
        """Nodes that define the same thing share one definition."""
        if (kind, *fields) not in self._shared:
            self._shared[kind, *fields] = self._new(kind, *fields)
        return self._shared[kind, *fields]

    def _take_over(self, base: TraceReader) -> None:
        with base.blaming(base.anchor.with_suffix(".def")):
            base.reader.forward_definitions(_FORWARDED, self.definition_writer())
        self._root, definitions = UNDEFINED, base.definitions
        for node, name, _, parent in definitions.rows["SystemTreeNode"]:
            if definitions.is_host(node):
                self._base_hosts[definitions.text(name)], self._root = node, parent
            elif parent == UNDEFINED:
                self._base_roots[definitions.text(name)] = node
        files = [(base.anchor.with_suffix(".marker"), self.folder / "traces.marker")]
        for location in definitions.locations.values():
            for source in (base.file_of(location, suffix) for suffix in (".evt", ".def")):
                files.append((source, self.folder / "traces" / source.name))
        try:
            for source, target in files:
                if source.exists():
                    shutil.copyfile(source, target)
        except OSError as error:
            raise UncoreError(f"cannot copy {base.anchor} to {self.destination}: {reason(error)}.") from error

    def _node_in_base(self, host: str) -> int | None:
        """In a system tree that marks no hosts, a root stands for one."""
        name = self._axis.host_for(host) if self._axis else None
        if name is not None:
            return (self._base_roots | self._base_hosts).get(name)
        return next((node for known, node in self._base_hosts.items() if same_host(known, host)), None)

    def _add_tree(self, trace: TraceReader, facts: Mapping[str, str]) -> _Ids:
        rows, text, nodes = trace.definitions.rows, trace.definitions.text, _Ids({UNDEFINED: self._root})
        fresh = set()
        for node, name, kind, parent in rows["SystemTreeNode"]:
            known, is_host = len(self._shared), trace.definitions.is_host(node)
            if text(kind) == "machine":
                nodes[node] = self._root
            elif is_host and (match := self._node_in_base(text(name))) is not None:
                nodes[node] = match
            else:
                nodes[node] = self._once("SystemTreeNode", text(name), text(kind), nodes[parent])
            if len(self._shared) > known:
                fresh.add(node)
            for fact, value in facts.items() if is_host else ():
                self.define("SystemTreeNodeProperty", nodes[node], fact, ValueType.STRING, self.string(value))
        for node, domain in rows["SystemTreeNodeDomain"]:
            if node in fresh:
                self.define("SystemTreeNodeDomain", nodes[node], domain)
        self._add_properties(trace, "SystemTreeNodeProperty", nodes)
        return nodes

    def _add_properties(self, trace: TraceReader, kind: str, owners: _Ids) -> None:
        text = trace.definitions.text
        for owner, name, value_type, bits in trace.definitions.rows[kind]:
            stored = self.string(text(bits & UNDEFINED)) if value_type == ValueType.STRING else bits
            self.define(kind, owners[owner], text(name), value_type, stored)

    def _add_shared(self, trace: TraceReader, kind: str) -> _Ids:
        """For a kind of definition that refers to nothing but strings."""
        rows, text = trace.definitions.rows, trace.definitions.text
        return _Ids({row[0]: self._once(kind, *_with_texts(kind, row, text)) for row in rows[kind]})

    def add(self, trace: TraceReader, placement: Placement, facts: Mapping[str, str]) -> None:
        """`facts` become properties of the recording's host."""
        rows, text = trace.definitions.rows, trace.definitions.text
        groups, locations, contexts, metrics = _Ids(), _Ids(), _Ids(), _Ids()
        with trace.blaming(trace.anchor.with_suffix(".def")):
            nodes = self._add_tree(trace, facts)
            for old, name, kind, node, creator in rows["LocationGroup"]:
                groups[old] = self._new("LocationGroup", text(name), kind, nodes[node], groups[creator])
            for old, name, kind, events, group in rows["Location"]:
                locations[old] = self._new("Location", text(name), kind, events, groups[group])
            self._add_properties(trace, "LocationProperty", locations)
            regions, sources = self._add_shared(trace, "Region"), self._add_shared(trace, "SourceCodeLocation")
            for old, region, source, parent in rows["CallingContext"]:
                contexts[old] = self._once("CallingContext", regions[region], sources[source], contexts[parent])
            generators, members = self._add_shared(trace, "InterruptGenerator"), self._add_shared(trace, "MetricMember")
            for old, size, parts, *fields in rows["MetricClass"]:
                metrics[old] = self._once("MetricClass", size, tuple(members[part] for part in parts), *fields)
            for of, recorder in rows["MetricClassRecorder"]:
                self.define("MetricClassRecorder", metrics[of], locations[recorder])
            for old, of, recorder, kind, scope in rows["MetricInstance"]:
                scope = {0: locations, 1: groups, 2: nodes}.get(kind, _Ids())[scope]
                metrics[old] = self._new("MetricInstance", metrics[of], locations[recorder], kind, scope)
            ids = regions.as_array(), metrics.as_array(), contexts.as_array(), generators.as_array()
            attributes = self._add_shared(trace, "Attribute").as_array()
            copier = Copier(trace.reader, *ids, attributes, placement.origin, placement.target, placement.slope)
        for location in trace.definitions.locations.values():
            writer = self.open_location(locations[location.id])
            with trace.blaming(trace.file_of(location, ".evt")):
                if location.events and copier.copy(location.id, writer) is None:
                    raise self.failure()
            self.close_location(locations[location.id])

    def finish(self, properties: Mapping[str, str]) -> None:
        for name, value in self._base.properties.items() if self._base else ():
            if not name.startswith(PROPERTY_PREFIX):
                self.set_property(name, value)
        self.close("", properties)


def _with_texts(kind: str, row: Sequence[Any], text: Callable[[int], str]) -> list[Any]:
    """A definition's fields after its id."""
    return [text(field) if at in STRING_FIELDS[kind] else field for at, field in enumerate(row)][1:]
