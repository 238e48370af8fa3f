"""One moment on each of a host's clocks. A recording stores two, so that `merge` can place it on another time axis."""

from __future__ import annotations

import ctypes
import json
import time
from collections.abc import Callable

from uncore_plugin._native.cycle_counter import cycles

_TRIES = 5
_TIME_ERROR = 5
_TIMEX_LONGS, _MAXIMUM_ERROR, _ESTIMATED_ERROR = 64, 3, 4
_CLOCKS: dict[str, Callable[[], int]] = {
    "cycles": cycles,
    "raw": lambda: time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW),
    "realtime": time.time_ns,
}


def _reading() -> dict[str, int]:
    before, others, after = time.monotonic_ns(), {name: read() for name, read in _CLOCKS.items()}, time.monotonic_ns()
    return {"monotonic": (before + after) // 2, **others, "spread_ns": after - before}


def _wall_clock_errors() -> dict[str, int]:
    """What NTP or PTP told the kernel. Nothing if the wall clock is not synchronised."""
    timex = (ctypes.c_long * _TIMEX_LONGS)()  # with its modes at 0, adjtimex only reads
    if not 0 <= ctypes.CDLL(None).adjtimex(timex) < _TIME_ERROR:
        return {}
    return {"estimated_error_ns": timex[_ESTIMATED_ERROR] * 1000, "maximum_error_ns": timex[_MAXIMUM_ERROR] * 1000}


def read_clocks() -> str:
    """The value of the properties `CLOCKS` and `CLOCKS_AT_END`."""
    best = min((_reading() for _ in range(_TRIES)), key=lambda reading: reading["spread_ns"])
    return json.dumps(best | _wall_clock_errors(), separators=(",", ":"))
