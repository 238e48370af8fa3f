"""Which file each sampled process has at which address, kept up from the kernel's records."""

from __future__ import annotations

import os
import struct
from collections import Counter, defaultdict

from uncore_plugin.record.address_space import AddressSpace, Mapping, code_of

_MMAP, _COMM, _EXIT, _FORK = 1, 3, 4, 7
_COMM_EXEC = 1 << 13
_MAPPING = struct.Struct("=IIQQQ")
_TASK = struct.Struct("=II")
_ANONYMOUS = "[anonymous]"


class Mappings:
    def __init__(self) -> None:
        self._spaces: defaultdict[int, AddressSpace[str]] = defaultdict(AddressSpace)
        self._threads: Counter[int] = Counter()

    def locate(self, pid: int, address: int) -> tuple[str, int] | None:
        """The module, and the offset in its file."""
        if not (found := self._spaces[pid].at(address) if pid in self._spaces else None):
            return None
        return found.module, address if found.module == _ANONYMOUS else address - found.start + found.offset

    def load_own(self) -> None:
        """Add what this process has mapped now: the kernel tells only of what sampled threads map later."""
        for code, _ in code_of(os.getpid()):
            self._spaces[os.getpid()].add(Mapping(code.start, code.end, code.offset, _module(code.module)))

    def apply(self, kind: int, misc: int, body: bytes) -> None:
        pid, parent = _TASK.unpack_from(body)
        if kind == _MMAP:
            _, _, start, length, offset = _MAPPING.unpack_from(body)
            path = body[_MAPPING.size :].split(b"\0")[0]
            self._spaces[pid].add(Mapping(start, start + length, offset, _module(path)))
        elif kind == _COMM and misc & _COMM_EXEC:
            self._spaces[pid], self._threads[pid] = AddressSpace(), 1
        elif kind == _FORK and pid != parent:
            self._spaces[pid], self._threads[pid] = self._spaces.get(parent, AddressSpace()).copy(), 1
        elif kind in (_FORK, _EXIT) and pid in self._threads:
            self._threads[pid] += 1 if kind == _FORK else -1
            if not self._threads[pid]:
                del self._threads[pid], self._spaces[pid]


def _module(path: bytes) -> str:
    return _ANONYMOUS if path in (b"", b"//anon") else path.decode(errors="backslashreplace")
