"""The journal's stacks of addresses as a tree of functions and lines."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from uncore_plugin.symbols.frames import Frame
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.otf2.constants import FUNCTION_ROLE, INLINED_ROLE, OBJECT_ROLE, UNDEFINED

_SAMPLING_PARADIGM = 21


class Region(NamedTuple):
    function: str
    module: str
    role: int
    defined_in: str


class DataObject(NamedTuple):
    node: int | None
    """The stack that allocated it."""
    kind: str
    name: str


class Places:
    """The sampled addresses, each a module and an offset, and their names."""

    def __init__(self) -> None:
        self.modules: list[tuple[str, str]] = []
        """The path, and the build id in hexadecimal."""
        self.frames: list[tuple[int, int]] = []
        self._stored_names: tuple[list[list[Any]], Mapping[Any, str]] | None = None

    def add(self, news: Mapping[str, Any]) -> None:
        self.modules += news.get("modules", ())
        self.frames += news.get("frames", ())
        if "names" in news:
            self._stored_names = news["names"], news["hints"]

    def path(self, frame: int) -> str:
        return self.modules[self.frames[frame][0]][0]

    @cached_property
    def _found(self) -> tuple[list[list[Any]], Mapping[Any, str]]:
        """A recording that was killed has stored no names, so they come from the files as they are now."""
        if self._stored_names:
            return self._stored_names
        from uncore_plugin.symbols.sampled import Place, name_places, reopen

        used = dict.fromkeys(number for number, _ in self.frames)
        modules = {number: reopen(self.modules[number][0], bytes.fromhex(self.modules[number][1])) for number in used}
        names, hints = name_places((Place(*frame) for frame in self.frames), modules)
        for number in (number for number, module in modules.items() if not module):
            hints[number] = f"{self.modules[number][0]} has no build id to show that it is unchanged, so it is unnamed."
        return names, hints

    @cached_property
    def names(self) -> list[list[Frame]]:
        """By frame: its function, then what is inlined there."""
        from uncore_plugin.symbols.sampled import unnamed

        return [
            [Frame(function or unnamed(self.path(frame)), *place) for function, *place in found or [("", "", 0)]]
            for frame, found in enumerate(self._found[0])
        ]

    @property
    def hints(self) -> dict[str, str]:
        """By module, why names are lacking."""
        return {self.modules[int(number)][0]: hint for number, hint in self._found[1].items()}


class Contexts:
    """A context is a function and line under its caller. An inlined call is one too.

    A data object is a context below the one that allocated it. Its region has its kind in place of a module.
    """

    def __init__(self, places: Places, nodes: Sequence[Sequence[int]], objects: Sequence[DataObject] = ()) -> None:
        self._places = places
        self._regions: dict[Region, int] = {}
        self._sources: dict[tuple[str, int], int] = {}
        self._numbers: dict[tuple[int, int, int], int] = {}
        steps = [list(self._steps(frame)) for frame in range(len(places.frames))]
        self.of_node = array("i")
        for parent, frame in nodes:
            context = self.of_node[parent] if parent >= 0 else -1
            for region, source in steps[frame]:
                context = self._numbers.setdefault((context, region, source), len(self._numbers))
            self.of_node.append(context)
        self.of_object = list(map(self._object_context, objects))
        self.parents = array("i", (parent for parent, _, _ in self._numbers))
        self.regions = array("i", (region for _, region, _ in self._numbers))
        self._source_of = array("I", (source for _, _, source in self._numbers))
        self._region_list, self._source_list = list(self._regions), list(self._sources)

    def _object_context(self, data: DataObject) -> int:
        region = self._regions.setdefault(Region(data.name, data.kind, OBJECT_ROLE, ""), len(self._regions))
        key = -1 if data.node is None else self.of_node[data.node], region, UNDEFINED
        return self._numbers.setdefault(key, len(self._numbers))

    def region_of(self, context: int) -> Region:
        return self._region_list[self.regions[context]]

    def file_of(self, context: int) -> str:
        """Empty if it has no line."""
        return "" if (source := self._source_of[context]) == UNDEFINED else self._source_list[source][0]

    def _steps(self, frame: int) -> Iterator[tuple[int, int]]:
        for depth, (function, file, line, defined_in) in enumerate(self._places.names[frame]):
            role = INLINED_ROLE if depth else FUNCTION_ROLE
            region = self._regions.setdefault(
                Region(function, self._places.path(frame), role, defined_in), len(self._regions)
            )
            yield region, self._sources.setdefault((file, line), len(self._sources)) if line else UNDEFINED

    def define(self, archive: Archive, first_region: int) -> None:
        for number, (name, module, role, file) in enumerate(self._regions, first_region):
            archive.define("Region", number, name, name, module, role, _SAMPLING_PARADIGM, 0, file, 0, 0)
        for number, (file, line) in enumerate(self._sources):
            archive.define("SourceCodeLocation", number, file, line)
        for number, (parent, region, source) in enumerate(self._numbers):
            archive.define("CallingContext", number, first_region + region, source, UNDEFINED if parent < 0 else parent)

    def inclusive(self, samples: Sequence[int]) -> list[int]:
        """By context, the samples in it and below it."""
        sums = list(samples)
        for context in reversed(range(len(sums))):
            if self.parents[context] >= 0:
                sums[self.parents[context]] += sums[context]
        return sums
