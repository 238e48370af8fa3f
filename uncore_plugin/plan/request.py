"""What the user asked to record. The command line, the Python API and the Score-P plugin all build one of these."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from uncore_plugin._durations import format_duration
from uncore_plugin._errors import UsageError

BACKENDS = ("auto", "perf", "direct")
DEFAULT_INTERVAL_NS = 10_000_000
SHORTEST_INTERVAL_NS = 5_000


@dataclass(frozen=True)
class Request:
    events: tuple[str, ...] = ()
    """Each item may be a comma list."""
    metrics: tuple[str, ...] = ()
    interval_ns: int = DEFAULT_INTERVAL_NS
    per_box: bool = False
    backend: str = "auto"
    freeze: bool = False
    simulate: str | None = None
    event_dir: Path | None = None
    force_counters: bool = False
    spin: bool = False
    """Wait for ticks in a busy loop."""
    follow: tuple[str, ...] = ()
    """The scopes (`core`, `cpu`) whose events count in the command and its children, not on every CPU."""

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise UsageError(f"unknown back end {self.backend!r}. The choices: {', '.join(BACKENDS)}.")
        if self.interval_ns < SHORTEST_INTERVAL_NS:
            raise UsageError(
                f"the interval {format_duration(self.interval_ns)} is too short. "
                f"The limit is {format_duration(SHORTEST_INTERVAL_NS)}."
            )
        if self.backend == "perf" and self.freeze:
            raise UsageError("perf cannot freeze counters. Use the direct back end, or do without freezing.")
        if self.backend == "perf" and self.simulate:
            raise UsageError("the simulator sits behind the direct back end, so it cannot be used with perf.")

    @property
    def direct(self) -> bool:
        return self.backend == "direct" or self.freeze or self.simulate is not None
