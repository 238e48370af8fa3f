"""Names for all the places at which a program was sampled."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import NamedTuple

from uncore_plugin.symbols.jit import ANY_MOMENT, Moment
from uncore_plugin.symbols.modules import Frame, JitMap, Module
from uncore_plugin.symbols.runtimes import JIT_MAP, is_generated

Names = Module | JitMap


class Place(NamedTuple):
    module: int
    offset: int
    moment: Moment = ANY_MOMENT
    """For generated code, which can change."""


def reopen(path: str, build_id: bytes) -> Names | None:
    """After the recording. None where the file may be another by now, and nothing would tell."""
    if found := JIT_MAP.fullmatch(path):
        return JitMap(int(found[1]))
    return Module(path, build_id) if build_id or path.startswith("[") else None


def unnamed(path: str) -> str:
    """The function's name for code that has none."""
    if is_generated(path):
        return "[anonymous]"
    return path if path.startswith("[") else f"[{PurePath(path).name}]"


def name_places(
    places: Iterable[Place], modules: Mapping[int, Names | None]
) -> tuple[list[list[Frame]], dict[int, str]]:
    """For each module and offset, its function and what is inlined there. And by module, why names are lacking."""
    names, hints = [], {}
    for number, offset, moment in places:
        module = modules[number]
        names.append(
            module.frames(offset, moment) if isinstance(module, JitMap) else module.frames(offset) if module else []
        )
        if module and module.hint:
            hints[number] = module.hint
    return names, hints
