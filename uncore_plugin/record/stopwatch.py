"""The time in which something counted."""

from __future__ import annotations

import time


class Stopwatch:
    """Nanoseconds that pass between `run` and `hold`."""

    def __init__(self) -> None:
        self._sum = 0
        self._since: int | None = None
        self.held_at = time.monotonic_ns()

    @property
    def running(self) -> bool:
        return self._since is not None

    def read(self) -> int:
        return self._sum + (0 if self._since is None else time.monotonic_ns() - self._since)

    def run(self) -> None:
        self._since = self._since or time.monotonic_ns()

    def hold(self) -> None:
        self._sum, self._since, self.held_at = self.read(), None, time.monotonic_ns()
