"""Tells functions of one name apart, such as two `static` ones, by their file or module: `kernel (fluid.c)`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import PurePath

from uncore_plugin.symbols.runtimes import has_name, is_known_library, is_library_source, pattern
from uncore_plugin.trace.read.contexts import Context

_OUTLINED = re.compile(r"(.+?)(?: \[clone )?\.(?:_omp_fn\.\d+|omp_outlined).*")
_Home = tuple[str, str]
"""A function's module, and the file that defines it."""


@cache
def origin_of(function: str) -> str:
    """The function that a compiler has cut an OpenMP construct out of, or else the function itself."""
    found = _OUTLINED.fullmatch(function)
    return found[1] if found else function


def told_apart(contexts: Mapping[int, Context]) -> Mapping[int, Context]:
    homes: dict[str, set[_Home]] = defaultdict(set)
    for each in contexts.values():
        homes[origin_of(each.function)].add((each.module, each.defined_in))
    suffixes = {name: found for name, own in homes.items() if len(own) > 1 and (found := _suffixes(name, own))}

    def renamed(context: Context) -> Context:
        origin = origin_of(context.function)
        suffix = suffixes[origin].get((context.module, context.defined_in)) if origin in suffixes else None
        return (
            context._replace(function=context.function.replace(origin, f"{origin} ({suffix})", 1))
            if suffix
            else context
        )

    return {number: renamed(each) for number, each in contexts.items()} if suffixes else contexts


def _suffixes(name: str, homes: Collection[_Home]) -> dict[_Home, str]:
    """If only one of them can be the user's, that keeps the plain name. The libraries' copies of one stay together."""
    if not has_name(name) or pattern("library", "functions").fullmatch(name):
        return {}
    files: dict[str, set[str]] = defaultdict(set)
    for module, file in homes:
        files[module] |= {file} - {""}
    # Code without debug information goes with its module's only function of that name.
    identity = {
        (module, file): file or (min(files[module]) if len(files[module]) == 1 else PurePath(module).name)
        for module, file in homes
    }
    users = {identity[each] for each in homes if not is_known_library(each[0]) and not is_library_source(each[1])}
    if not users or len(distinct := set(identity.values())) < 2:
        return {}
    return {home: _shortest_ending(own, distinct) for home, own in identity.items() if {own} != users}


def _shortest_ending(path: str, paths: Collection[str]) -> str:
    parts, others = path.split("/"), [each.split("/") for each in paths if each != path]
    size = next((n for n in range(1, len(parts)) if all(each[-n:] != parts[-n:] for each in others)), len(parts))
    return "/".join(parts[-size:])
