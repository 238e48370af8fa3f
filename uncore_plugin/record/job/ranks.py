"""Another rank of the node, which is no child of the collector's, and how it ended."""

from __future__ import annotations

import fcntl
import os
import struct
from contextlib import suppress
from pathlib import Path

from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.record.target import birth_of

_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 8
_PIDFD_INFO = struct.Struct("=Q52xi")  # its mask and its exit_code


class Rank:
    def __init__(self, pid: int, number: str) -> None:
        self.number = number
        self._pid = pid
        self._birth = birth_of(pid)
        self._code: int | None = None
        self._handle: int | None = None
        with suppress(OSError):
            self._handle = os.pidfd_open(pid)

    def has_ended(self) -> bool:
        if self._birth is not None and birth_of(self._pid) == self._birth:
            return False
        if self._code is None and (status := self._wait_status()) is not None:
            self._code = os.waitstatus_to_exitcode(status)
        return True

    @property
    def code(self) -> int | None:
        """Its exit status, or its signal with a minus sign. None while it runs, or if that was not to be had."""
        return self._code if self.has_ended() else None

    def _wait_status(self) -> int | None:
        """/proc has it until the launcher collects it. From Linux 6.15 on, a pidfd has it afterwards."""
        fields = (read_optional(Path(f"/proc/{self._pid}/stat")) or "").rpartition(")")[2].split()
        if fields[49:] and fields[19] == self._birth:
            return int(fields[49])
        with suppress(OSError):
            if self._handle is not None:
                answer = fcntl.ioctl(self._handle, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
                mask, status = _PIDFD_INFO.unpack(answer)
                return int(status) if mask & _PIDFD_INFO_EXIT else None
        return None
