"""The two defaults of Score-P that spoil an asynchronous plugin: profiling, and the size of its memory."""

from __future__ import annotations

import re
from collections.abc import Mapping

_MIB = 2**20
_DEFAULT_MEMORY = 16000 * 1024
_MOST_MEMORY_MIB = 4000
TRACING_LINE = "export SCOREP_ENABLE_PROFILING=false SCOREP_ENABLE_TRACING=true"


def _enabled(text: str) -> bool:
    """As Score-P reads a switch: anything that it does not know is off."""
    return text.lower() in ("true", "yes", "on") or re.fullmatch(r"\s*[+-]?0*[1-9][0-9]*", text) is not None


def why_dropped(variables: Mapping[str, str]) -> str | None:
    """Why Score-P will not take asynchronous metrics."""
    if _enabled(variables.get("SCOREP_ENABLE_PROFILING", "true")):
        return "Score-P drops asynchronous metrics while profiling is on, as it is by default."
    if not _enabled(variables.get("SCOREP_ENABLE_TRACING", "false")):
        return "Score-P keeps asynchronous metrics only in a trace, and tracing is off."
    return None


def total_memory(variables: Mapping[str, str]) -> int:
    found = re.fullmatch(r"\s*([0-9]{1,20})\s*([KMGTPE]?)B?\s*", variables.get("SCOREP_TOTAL_MEMORY", "").upper())
    if not found:
        return _DEFAULT_MEMORY
    return min(int(found[1]) << 10 * " KMGTPE".index(found[2] or " "), 2**32)


def most_metrics(memory: int) -> int:
    """More than this abort even a trivial program. Each takes a location: a chunk of 1 MiB and a few pages."""
    return max(0, memory // (_MIB + 32 * 1024) - 1)


def ample_memory(metrics: int) -> int:
    """Score-P's own advice of 2 MiB a location, and room for the application's events."""
    return min(64 + 2 * metrics, _MOST_MEMORY_MIB) * _MIB


def memory_setting(metrics: int) -> str:
    return f"{ample_memory(metrics) // _MIB}M"
