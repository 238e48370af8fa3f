"""The journal's stacks of addresses as a tree of functions and lines."""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import Any

from uncore_plugin.symbols.frames import Frame
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.otf2.constants import FUNCTION_ROLE, INLINED_ROLE, UNDEFINED

_SAMPLING_PARADIGM = 21
_C_LIBRARY = re.compile(r"(libc|libpthread|ld)[-.].*")
_STARTERS = ("_start", "__libc_start_main", "__libc_start_call_main", "start_thread", "[kernel]")
_WORTH_A_HINT = 0.02
_WORTH_UNWINDING = 0.1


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
    """A context is a function and line under its caller. An inlined call is one too."""

    def __init__(self, places: Places, nodes: Sequence[Sequence[int]]) -> None:
        self._places = places
        self._regions: dict[tuple[str, str, int], int] = {}
        self._sources: dict[tuple[str, int], int] = {}
        self._numbers: dict[tuple[int, int, int], int] = {}
        steps = [list(self._steps(frame)) for frame in range(len(places.frames))]
        self.of_node = array("i")
        for parent, frame in nodes:
            context = self.of_node[parent] if parent >= 0 else -1
            for region, source in steps[frame]:
                context = self._numbers.setdefault((context, region, source), len(self._numbers))
            self.of_node.append(context)
        self.parents = array("i", (parent for parent, _, _ in self._numbers))
        self.regions = array("i", (region for _, region, _ in self._numbers))

    def _steps(self, frame: int) -> Iterator[tuple[int, int]]:
        for depth, (function, file, line) in enumerate(self._places.names[frame]):
            role = INLINED_ROLE if depth else FUNCTION_ROLE
            region = self._regions.setdefault((function, self._places.path(frame), role), len(self._regions))
            yield region, self._sources.setdefault((file, line), len(self._sources)) if line else UNDEFINED

    def define(self, archive: Archive, first_region: int) -> None:
        for number, (name, module, role) in enumerate(self._regions, first_region):
            archive.define("Region", number, name, name, module, role, _SAMPLING_PARADIGM, 0, "", 0, 0)
        for number, (file, line) in enumerate(self._sources):
            archive.define("SourceCodeLocation", number, file, line)
        for number, (parent, region, source) in enumerate(self._numbers):
            archive.define("CallingContext", number, first_region + region, source, UNDEFINED if parent < 0 else parent)

    def hints(self, samples: Sequence[int]) -> list[str]:
        """About the modules in which enough of the `samples`, which go by context, lack names or lines."""
        regions, lacking = list(self._regions), Counter[str]()
        for (_, region, source), count in zip(self._numbers, samples, strict=True):
            lacking[regions[region][1]] += count if source == UNDEFINED else 0
        hints, least = self._places.hints, _WORTH_A_HINT * sum(samples)
        return [hints[module] for module, count in lacking.most_common() if module in hints and count >= least]

    def share_cut_short(self, samples: Sequence[int]) -> float:
        """Of the samples, those whose stack does not reach back to where its thread began, if they are many."""
        starts = [name in _STARTERS or _C_LIBRARY.fullmatch(PurePath(path).name) for name, path, _ in self._regions]
        regions = list(self._regions)
        whole: list[bool] = []
        for parent, region, _ in self._numbers:
            if parent < 0:
                whole.append(regions[region][0] in _STARTERS)
            elif self.parents[parent] < 0:  # a stripped program's `_start` has no name, but what it calls has
                whole.append(bool(starts[self.regions[parent]] or starts[region]))
            else:
                whole.append(whole[parent])
        share = sum(count for count, is_whole in zip(samples, whole, strict=True) if not is_whole) / sum(samples)
        return share if share >= _WORTH_UNWINDING else 0.0
