"""The names that a just-in-time compiler gives its code, in /tmp/perf-PID.map."""

import os
import re
from bisect import bisect_left, bisect_right

from uncore_plugin.symbols.files import as_text, open_regular
from uncore_plugin.symbols.frames import Frame

_MOST_BYTES = 32 << 20
_LONGEST_NAME = 1024
_ENTRY = re.compile(rb"^(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(\S.*)\n", re.MULTILINE)
_PYTHON = re.compile(r"py::([^:]+):(.*)")


class JitMap:
    """What has been added to the file is read whenever an address is asked for."""

    def __init__(self, pid: int) -> None:
        self._path = f"/tmp/perf-{pid}.map"
        self._owners = {os.geteuid(), *_user_of(pid)}
        self._read_to = 0
        self._starts: list[int] = []
        self._entries: list[tuple[int, bytes]] = []  # end and name; none overlap

    def frames(self, address: int) -> list[Frame]:
        self._read_on()
        index = bisect_right(self._starts, address) - 1
        if index < 0 or address >= self._entries[index][0]:
            return []
        name = as_text(self._entries[index][1])
        python = _PYTHON.fullmatch(name)
        return [Frame(python[1], python[2], 0) if python else Frame(name, "", 0)]

    def _read_on(self) -> None:
        try:
            if os.lstat(self._path).st_size <= self._read_to:
                return
            with open_regular(self._path, follow_links=False) as file:
                status = os.fstat(file.fileno())
                if status.st_uid not in self._owners:
                    return
                start = max(self._read_to, status.st_size - _MOST_BYTES)
                added = os.pread(file.fileno(), max(status.st_size - start, 0), start)
        except OSError:
            return
        first = 0
        if start > self._read_to:  # what was skipped may have replaced any older entry
            self._starts, self._entries, first = [], [], added.find(b"\n") + 1
        self._read_to = start + (added.rfind(b"\n") + 1 if len(added) < _MOST_BYTES else len(added))
        for entry in _ENTRY.finditer(added, first):
            if size := int(entry[2], 16):
                self._add(int(entry[1], 16), size, entry[3][:_LONGEST_NAME].rstrip())

    def _add(self, start: int, size: int, name: bytes) -> None:
        end = start + size
        first, last = bisect_left(self._starts, start), bisect_left(self._starts, end)
        starts, entries = [start], [(end, name)]
        if last and self._entries[last - 1][0] > end:
            starts.append(end)
            entries.append(self._entries[last - 1])
        if first and self._entries[first - 1][0] > start:
            self._entries[first - 1] = (start, self._entries[first - 1][1])
        self._starts[first:last], self._entries[first:last] = starts, entries


def _user_of(pid: int) -> list[int]:
    """Root may be measuring another user's process, whose map is then that user's."""
    try:
        return [os.stat(f"/proc/{pid}").st_uid]
    except OSError:
        return []
