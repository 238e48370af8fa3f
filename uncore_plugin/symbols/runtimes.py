"""What `eventdb/runtimes.toml` says of modules, functions and source files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from uncore_plugin.machine.tables import read_table

JIT_MAP = re.compile(r"/tmp/perf-(\d+)\.map")
_UNNAMED = re.compile(r"\[.*\]|.*\+0x[0-9a-f]+")


def _pattern(section: Mapping[str, Sequence[str]], key: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{each})" for each in section.get(key, ["(?!)"])))


@cache
def pattern(section: str, key: str) -> re.Pattern[str]:
    return _pattern(read_table("runtimes")[section], key)


class Runtime(NamedTuple):
    name: str
    activity: str
    encloses: bool
    is_team: bool
    """Its threads are meant to share the work."""
    modules: re.Pattern[str]
    internals: re.Pattern[str]
    entries: re.Pattern[str]
    bindings: re.Pattern[str]
    working: re.Pattern[str]

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> Runtime:
        patterns = (_pattern(entry, key) for key in ("modules", "internals", "entries", "bindings", "working"))
        return cls(entry["name"], entry["activity"], "encloses" in entry, "is_team" in entry, *patterns)

    def entry_point(self, function: str, is_in_module: bool) -> str | None:
        """The name by which programmers know the function, if it is one."""
        if self.entries.fullmatch(function):
            return function.removeprefix("P")
        found = self.bindings.fullmatch(function) if is_in_module else None
        return f"MPI_{found[found.lastindex or 0].capitalize()}" if found else None


@cache
def runtimes() -> Sequence[Runtime]:
    return [Runtime.of(each) for each in read_table("runtimes")["runtime"]]


def is_entry_point(function: str) -> bool:
    return any(each.entries.fullmatch(function) for each in runtimes())


def is_python(path: str) -> bool:
    """Whether a program or library is the interpreter."""
    return pattern("python", "modules").match(os.path.basename(path)) is not None


def jit_path(pid: int) -> str:
    """Where a process names its generated code. It also stands for that code's module."""
    return f"/tmp/perf-{pid}.map"


def is_generated(path: str) -> bool:
    return JIT_MAP.fullmatch(path) is not None


def is_system(path: str) -> bool:
    return pattern("system", "modules").match(os.path.basename(path)) is not None


@cache
def is_known_library(path: str) -> bool:
    """Whether a module is one that users call and do not write."""
    patterns = pattern("library", "modules"), *(each.modules for each in runtimes())
    return is_system(path) or is_python(path) or any(each.match(os.path.basename(path)) for each in patterns)


def is_library_source(path: str) -> bool:
    return pattern("library", "sources").match(path) is not None


def has_name(function: str) -> bool:
    """False for `[libc.so.6]` and `liblzma.so.5+0x15a40`."""
    return not _UNNAMED.fullmatch(function)


def plain_name(function: str) -> str:
    """`memset` for `__memset_avx2_unaligned_erms`."""
    variant = pattern("system", "variants").fullmatch(function)
    return variant[1] if variant else function.removesuffix("@plt")
