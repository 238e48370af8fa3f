"""Markers, for `uncore-trace record -m` and for every running `Session`. Without either they do nothing."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, overload

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._installed import MARKER_LIBRARY, PRELOAD_LIBRARY, installed_file
from uncore_plugin._native.regions import Library, Region
from uncore_plugin.api.decorators import decorate

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _load(name: str, by_name: bool) -> Library:
    path = installed_file(name)
    try:
        return Library(os.fsencode(path), decorate, by_name)
    except OSError as error:
        raise UncoreError(f"cannot load {path}: {error}. Install uncore-trace again.") from error


_library = _load(MARKER_LIBRARY, by_name=True)


@cache
def reach_sessions() -> bool:
    """Whether the process's markers can. Kokkos opens the second library by its path, so that is observed too."""
    return _library.reaches_sessions and _load(PRELOAD_LIBRARY, by_name=False).reaches_sessions


@overload
def region(name: str, /) -> Region: ...
@overload
def region(function: _Function, /) -> _Function: ...
def region(name: Any, /) -> Any:
    """A context manager and a decorator, for any thread. As a bare decorator it takes the function's name."""
    if isinstance(name, str):
        return _library.region(name)
    if hasattr(name, "__qualname__"):
        return _library.region(name.__qualname__)(name)
    raise UsageError(f"a region's name is a string, and {name!r:.60} is not.")


def region_work(name: str, amount: float, unit: str, model_bytes: float = 0) -> None:
    """Add an amount of work to a region. `model_bytes` is the memory traffic that you expect for one unit."""
    if not isinstance(name, str) or not isinstance(unit, str):
        raise UsageError(f"a region's name and a unit are strings, and {name!r:.60} and {unit!r:.60} are not both.")
    _library.add_work(_library.region(name), amount, unit.encode(errors="backslashreplace"), model_bytes)


def name_memory(address: int, size: int, name: str) -> None:
    """Name an array for `profile --objects`, as in `name_memory(grid.ctypes.data, grid.nbytes, "grid")`."""
    try:
        _library.name_memory(operator.index(address), operator.index(size), name.encode(errors="backslashreplace"))
    except (TypeError, AttributeError, OverflowError):
        raise UsageError(
            "name_memory takes an address and a size, both whole and not negative, and a string."
        ) from None


def pause() -> None:
    """Stop the recorder's counters."""
    _library.set_paused(True)


def resume() -> None:
    """Start the recorder's counters again."""
    _library.set_paused(False)
