"""This process's threads: the program's, and those that record it."""

from __future__ import annotations

import os
import threading
from pathlib import Path

from uncore_plugin.machine.sysfs import read_optional

_OURS = "uncore-"


class Threads:
    def __init__(self) -> None:
        self._is_ours: dict[int, bool] = {}

    def now(self) -> dict[int, bool]:
        """For each thread's id, whether it is a sampler, a pump or another of ours."""
        known = self._is_ours
        named = {thread.native_id for thread in threading.enumerate() if thread.name.startswith(_OURS)}
        self._is_ours = {
            thread: thread in named or (known[thread] if thread in known else _has_our_name(thread))
            for thread in map(int, os.listdir("/proc/self/task"))
        }
        return self._is_ours


def _has_our_name(thread: int) -> bool:
    """Not the prefix: the main thread of the command is called uncore-trace."""
    return read_optional(Path(f"/proc/self/task/{thread}/comm")) == "uncore-sampler"
