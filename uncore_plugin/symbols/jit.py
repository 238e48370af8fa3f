"""The names that a just-in-time compiler gives its code, in /tmp/perf-PID.map."""

import os
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from uncore_plugin.symbols.files import as_text, open_regular
from uncore_plugin.symbols.frames import Frame
from uncore_plugin.symbols.runtimes import jit_path

_MOST_BYTES = 32 << 20
"""Of one reading. What lies before them is skipped."""
_BYTES_A_POLL = 1 << 19
"""Parsing more at once would hold up the reading of samples. The rest waits for the next poll."""
_LONGEST_NAME = 1024
_MOST_ALTERNATIVES = 3
_ENTRY = re.compile(rb"^(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(\S.*)\n", re.MULTILINE)
_PYTHON = re.compile(r"py::([^:]+):(.*)")


class Moment(NamedTuple):
    """When a sample was taken, in terms of the file: it was between these two lengths."""

    shortest: int
    longest: int


ANY_MOMENT = Moment(0, 0)
"""Before the address had an entry, or unknown."""


class _Entry(NamedTuple):
    position: int
    """In the file."""
    start: int
    end: int
    name: bytes


class JitMap:
    """A compiler may put new code where old code was, and the file has no times. So its length is polled while the
    program runs, and a sample gets the name that its address had then. Where that is in doubt, it gets all names."""

    def __init__(self, pid: int) -> None:
        self._path = jit_path(pid)
        self._owners = {os.geteuid(), *_user_of(pid)}
        self._read_to = 0
        self._lengths = [0]
        """Those that polls have seen."""
        self._latest = ANY_MOMENT
        self._buckets: dict[int, dict[int, list[_Entry]]] = defaultdict(dict)
        """By the bits of an entry's size, and its start without those bits. Each is in the order of the file."""
        self.hint: str | None = None

    @property
    def has_entries(self) -> bool:
        return bool(self._buckets)

    def poll(self) -> bool:
        """For before each batch of samples. Returns whether `moment_of` may answer otherwise than for the last."""
        before = self._latest
        self._latest = Moment(before.longest, self._read_on(_BYTES_A_POLL))
        if self._latest.longest > self._lengths[-1]:
            self._lengths.append(self._latest.longest)
        return self._latest != before

    def moment_of(self, address: int) -> Moment:
        """For a sample of the current batch. It stays the same for as long as the address keeps its name."""
        if self._latest.longest - self._read_to > _LONGEST_NAME:
            return self._latest
        entries = self._possible(address, self._latest)
        if len(entries) > 1:
            return self._latest
        return Moment(entries[0].position + 1, entries[0].position + 1) if entries else ANY_MOMENT

    def frames(self, address: int, moment: Moment = ANY_MOMENT) -> list[Frame]:
        self._read_on(_MOST_BYTES)
        every = sorted(entry for bucket in self._buckets_at(address) for entry in bucket)
        if len({entry.name for entry in every}) > 1:
            self.hint = (
                f"Generated code in {self._path} reuses addresses. A sample has the name that was the latest in that "
                "file at its time, so the compiler must write each entry at once. In doubt it has several, as 'a or b'."
            )
        entries = self._possible(address, moment)
        if every and not entries:  # code may run before its entry is written
            later = self._lengths[bisect_right(self._lengths, every[0].position) :]
            entries = self._possible(address, Moment(0, later[0] if later else self._read_to))
        found = list(dict.fromkeys(_frame(entry.name) for entry in entries))
        if len(found) < 2:
            return found
        names = [frame.function for frame in found[:_MOST_ALTERNATIVES]] + ["others"] * (
            len(found) > _MOST_ALTERNATIVES
        )
        return [Frame(" or ".join(names), "", 0)]

    def _buckets_at(self, address: int) -> Iterator[Iterator[_Entry]]:
        """The entries that cover the address, in several runs, each with the latest first."""
        for bits, buckets in self._buckets.items():
            for bucket in (address >> bits, (address >> bits) - 1):
                yield (entry for entry in reversed(buckets.get(bucket, ())) if entry.start <= address < entry.end)

    def _possible(self, address: int, moment: Moment) -> list[_Entry]:
        """The last entry for the address from before the moment, and all that were written during it."""
        earlier, during = [], []
        for bucket in self._buckets_at(address):
            for entry in bucket:
                if entry.position < moment.shortest:
                    earlier.append(entry)
                    break
                if entry.position < moment.longest:
                    during.append(entry)
        return sorted(earlier)[-1:] + sorted(during)

    def _read_on(self, most: int) -> int:
        """Parses up to so many more bytes, and returns the file's length."""
        try:
            if (length := os.lstat(self._path).st_size) <= self._read_to:
                return self._read_to
            with open_regular(self._path, follow_links=False) as file:
                if os.fstat(file.fileno()).st_uid not in self._owners:
                    return self._read_to
                start = max(self._read_to, length - _MOST_BYTES)
                added = os.pread(file.fileno(), min(length - start, most), start)
        except OSError:
            return max(self._read_to, self._latest.longest)
        first = 0
        if start > self._read_to:  # what was skipped may have replaced any older entry
            self._buckets.clear()
            first = added.find(b"\n") + 1
        self._read_to = start + (added.rfind(b"\n") + 1 or len(added) * (len(added) == most))
        for found in _ENTRY.finditer(added, first):
            address, size = int(found[1], 16), int(found[2], 16)
            entry = _Entry(start + found.start(), address, address + size, found[3][:_LONGEST_NAME].rstrip())
            self._buckets[size.bit_length()].setdefault(address >> size.bit_length(), []).append(entry)
        return length


def _frame(entry_name: bytes) -> Frame:
    name = as_text(entry_name)
    python = _PYTHON.fullmatch(name)
    return Frame(python[1], python[2], 0, python[2]) if python else Frame(name, "", 0)


def _user_of(pid: int) -> list[int]:
    """Root may be measuring another user's process, whose map is then that user's."""
    try:
        return [os.stat(f"/proc/{pid}").st_uid]
    except OSError:
        return []
