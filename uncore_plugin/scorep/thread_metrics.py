"""What Score-P itself must count in each thread, so that its regions' shares of a package's series are known."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._words import listing
from uncore_plugin.events.select import split_events, split_metrics
from uncore_plugin.events.target import Target
from uncore_plugin.events.thread_events import entries_for
from uncore_plugin.machine.machine import discover
from uncore_plugin.plan.request import Request

_RAW = re.compile(r"r[0-9a-f]{1,15}")
_NAMED = (
    "page-faults", "faults", "minor-faults", "major-faults", "alignment-faults", "emulation-faults", "cycles",
    "cpu-cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-instructions",
    "branch-misses", "bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend",
)  # fmt: skip
"""Those of its perf metrics that count in user mode. It ends the application on a name that it does not know."""


def thread_variables(
    request: Request, asked: str, environment: Mapping[str, str], tell: Callable[[str], None]
) -> dict[str, str]:
    """`asked` is a comma list, or empty for the default."""
    events = [name.lower() for name in split_events([asked])] if asked.strip() else _by_default(request, tell)
    if unknown := [name for name in events if not _is_known(name)]:
        raise UsageError(
            f"Score-P's perf metrics do not know {listing(unknown)}. They take raw events, such as r412e, and "
            f"{', '.join(_NAMED)}. For a PAPI event, set SCOREP_METRIC_PAPI yourself: `report` uses that too."
        )
    separators = environment.get("SCOREP_METRIC_PERF_SEP") or ","
    earlier = filter(None, re.split(f"[{re.escape(separators)}]", environment.get("SCOREP_METRIC_PERF", "")))
    return {"SCOREP_METRIC_PERF": separators[0].join(dict.fromkeys([*earlier, *events]))}


def _is_known(name: str) -> bool:
    return name in _NAMED or _RAW.fullmatch(name) is not None


def _by_default(request: Request, tell: Callable[[str], None]) -> list[str]:
    """Score-P cannot set an offcore register, so a Xeon gets its count of last-level misses."""
    events = [name for name in map(str.lower, split_events(request.events)) if _is_known(name)]
    if events and "memory" not in map(str.lower, split_metrics(request.metrics)):
        return events
    target = Target(discover())
    reads = next((each["read"] for each in entries_for(target) if all(map(_RAW.fullmatch, each["read"]))), None)
    if not reads:
        raise UncoreError(
            "the tables have no memory event for this CPU's cores. Run this on a compute node, or name the event: "
            "--thread-events r412e."
        )
    if not target.core_pmus:
        tell("there is no core PMU, so Score-P would end the application here. The lines are for a node with one.")
    return [*reads, *events]
