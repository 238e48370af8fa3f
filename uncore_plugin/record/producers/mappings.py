"""Which file each sampled process has at which address, kept up from the kernel's records."""

from __future__ import annotations

import os
import struct
from bisect import bisect_right
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

_MMAP, _COMM, _EXIT, _FORK = 1, 3, 4, 7
_COMM_EXEC = 1 << 13
_MAPPING = struct.Struct("=IIQQQ")
_TASK = struct.Struct("=II")
_ANONYMOUS = "[anonymous]"


class _Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    module: str


class Mappings:
    def __init__(self) -> None:
        self._spaces: defaultdict[int, list[_Mapping]] = defaultdict(list)
        self._threads: Counter[int] = Counter()

    def locate(self, pid: int, address: int) -> tuple[str, int] | None:
        """The module, and the offset in its file."""
        space = self._spaces.get(pid, [])
        index = bisect_right(space, address, key=lambda mapping: mapping.start) - 1
        if index < 0 or address >= space[index].end:
            return None
        start, _, offset, module = space[index]
        return module, address if module == _ANONYMOUS else address - start + offset

    def load_own(self) -> None:
        """Add what this process has mapped now: the kernel tells only of what sampled threads map later."""
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, rights, offset, _device, _inode, *path = line.split(maxsplit=5)
            if b"x" in rights:
                start, end = (int(bound, 16) for bound in span.split(b"-"))
                self._add(os.getpid(), _Mapping(start, end, int(offset, 16), _module(b"".join(path))))

    def apply(self, kind: int, misc: int, body: bytes) -> None:
        pid, parent = _TASK.unpack_from(body)
        if kind == _MMAP:
            _, _, start, length, offset = _MAPPING.unpack_from(body)
            self._add(pid, _Mapping(start, start + length, offset, _module(body[_MAPPING.size :].split(b"\0")[0])))
        elif kind == _COMM and misc & _COMM_EXEC:
            self._spaces[pid], self._threads[pid] = [], 1
        elif kind == _FORK and pid != parent:
            self._spaces[pid], self._threads[pid] = list(self._spaces.get(parent, [])), 1
        elif kind in (_FORK, _EXIT) and pid in self._threads:
            self._threads[pid] += 1 if kind == _FORK else -1
            if not self._threads[pid]:
                del self._threads[pid], self._spaces[pid]

    def _add(self, pid: int, new: _Mapping) -> None:
        """A new mapping takes the place of whatever it overlaps."""
        space = self._spaces[pid]
        first = bisect_right(space, new.start, key=lambda mapping: mapping.end)
        last = bisect_right(space, new.end - 1, key=lambda mapping: mapping.start)
        pieces = [new]
        if first < last and (below := space[first]).start < new.start:
            pieces.insert(0, below._replace(end=new.start))
        if first < last and (above := space[last - 1]).end > new.end:
            pieces.append(above._replace(start=new.end, offset=above.offset + new.end - above.start))
        space[first:last] = pieces


def _module(path: bytes) -> str:
    return _ANONYMOUS if path in (b"", b"//anon") else path.decode(errors="backslashreplace")
