"""Which part of a trace is wanted, and how its series are to be understood."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from uncore_plugin._errors import UsageError
from uncore_plugin._words import listing
from uncore_plugin.trace.format.members import Role
from uncore_plugin.trace.read.reader import TraceReader
from uncore_plugin.trace.read.series_info import Mode, SeriesInfo, place_label

MODES = {"counter": Mode.TOTAL, "delta": Mode.SINCE_LAST, "gauge": Mode.LEVEL}


def _matches(pattern: str, name: str, package: int | None, box: str) -> bool:
    """A pattern is a name, a name with its place, or either with `*` and `?`. Brackets are plain text."""
    glob = pattern.strip().lower().replace("[", "[[]")
    return any(fnmatchcase(text.lower(), glob) for text in (name, f"{name} [{place_label(package, box)}]"))


class Part:
    def __init__(
        self,
        series: str | Iterable[str] | None = None,
        start: float | None = None,
        end: float | None = None,
        modes: Mapping[str, str] | None = None,
    ) -> None:
        self.patterns = None if series is None else [series] if isinstance(series, str) else list(series)
        self.start = -math.inf if start is None else float(start)
        self.end = math.inf if end is None else float(end)
        if not self.start < self.end:
            raise UsageError(f"the time window from {start} s to {end} s is empty. Its end must lie after its start.")
        self.modes = {}
        for pattern, mode in (modes or {}).items():
            if mode.strip().lower() not in MODES:
                raise UsageError(f"unknown mode {mode!r} for {pattern}. The choices: {', '.join(MODES)}.")
            self.modes[pattern] = MODES[mode.strip().lower()]

    @property
    def is_window(self) -> bool:
        """Whether it leaves out some of the time."""
        return math.isfinite(self.start) or math.isfinite(self.end)

    def check(self, archive: TraceReader) -> None:
        """Refuse a pattern that names nothing in the trace."""
        known = {(info.name, info.package, info.box) for info in (*archive.members, *archive.announced)}
        for pattern in [*(self.patterns or ()), *self.modes]:
            if not any(_matches(pattern, *series) for series in known):
                names = [info.name for info in archive.members if not info.role]
                raise UsageError(f"no series matches {pattern!r}. The trace has: {listing(names, 40) or 'none'}.")

    def wants(self, info: SeriesInfo) -> bool:
        if self.patterns is None or (info.role and info.role is not Role.GAP):
            return True
        name = str(info.details.get("of")) if info.role else info.name
        return any(_matches(pattern, name, info.package, info.box) for pattern in self.patterns)

    def mode_of(self, info: SeriesInfo) -> Mode | None:
        """The mode that the user asked for. The last pattern that matches holds."""
        for pattern, mode in reversed(self.modes.items()):
            if not info.role and _matches(pattern, info.name, info.package, info.box):
                return mode
        return None
