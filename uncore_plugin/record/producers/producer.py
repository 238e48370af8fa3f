"""What a recording asks of everything that it takes chunks from."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Protocol

from uncore_plugin.trace.format.chunks import Chunk, Status


class Producer(Protocol):
    """A recording opens, starts and resumes its producers in their order, and pauses and closes them in reverse."""

    def open(self, cleanup: ExitStack) -> None:
        """Takes what it needs, before anything is written. `cleanup` stops it and gives that back."""

    def start(self, paused: bool) -> None: ...

    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def add_rank(self, pid: int, rank: str) -> None:
        """Another of the node's ranks is about to execute the command. It waits until this returns."""
        return None

    def drain(self) -> Iterable[Chunk]:
        """What is new since the last call. The pump's thread calls it, and once more after the cleanup."""

    @property
    def drain_period_s(self) -> float:
        """How long it can wait for the next `drain`."""
        return 0.1

    def amend(self, status: Status) -> Status:
        """Adds what has gone wrong so far."""
        return status

    def leave_to_parent(self) -> None:
        """Called in a forked child, where none of the parent's threads exist."""
        return None
