"""Notices that the kernel has taken the counters away from the command, or from a program that it started.

Linux does that at the exec of a program that is set-user-id, set-group-id, has file capabilities or cannot be read.
The counters then stand still without an error, which would read as a count of zero.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator

_PROTECTED = (
    "Linux does not let anyone count or sample a program that is set-user-id, set-group-id, has file capabilities or "
    "cannot be read. Use a plain copy of the program."
)
_NOISE_S = 0.03
"""CPU time that the counter may lack for other reasons: that of the fork, and the rounding to the kernel's ticks."""


class Witness:
    """Reads a counter of the command's page faults in user mode. Every program causes some as it starts."""

    def __init__(self, descriptor: int, program: str) -> None:
        self._descriptor: int | None = descriptor
        self._program = program
        self._reading = (0, 0.0)
        self.unseen_s = 0.0
        """The CPU time of the command's processes in which nothing was counted, once it has ended."""

    def _read(self) -> tuple[int, float]:
        """The page faults, and the seconds of CPU time in which they were counted."""
        if self._descriptor is not None:
            _, enabled_ns, _, faults = struct.unpack("4Q", os.read(self._descriptor, 32))
            self._reading = faults, enabled_ns / 1e9
        return self._reading

    @property
    def saw_nothing(self) -> bool:
        """Whether the counters began with the command's exec, and were taken away before its first instruction."""
        faults, counted_s = self._read()
        return counted_s > 0 and not faults

    def compare(self, user_s: float, system_s: float) -> None:
        """Takes the CPU time of the command and its children, as `wait4` gave it.

        A process frees its memory after its counters are gone, so some system time is always missing.
        """
        counted_s, total_s = self._read()[1], user_s + system_s
        if counted_s < max(0.9 * user_s, 0.5 * total_s) - _NOISE_S:
            self.unseen_s = total_s - counted_s

    def warnings(self) -> Iterator[str]:
        if self.saw_nothing:
            yield f"Nothing was counted or sampled in {self._program}. {_PROTECTED}"
        elif self.unseen_s:
            yield (
                f"About {self.unseen_s:.2f} s of the CPU time of what {self._program} started was not counted or "
                f"sampled. {_PROTECTED}"
            )

    def close(self) -> None:
        """To be called when no other thread reads it any longer. The last reading stays."""
        if self._descriptor is not None:
            self._read()
            os.close(self._descriptor)
            self._descriptor = None
