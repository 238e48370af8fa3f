"""What a process has mapped at which address."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Mapping(Generic[T]):
    start: int
    end: int
    offset: int
    module: T


@dataclass
class AddressSpace(Generic[T]):
    mappings: list[Mapping[T]] = field(default_factory=list)

    def copy(self) -> AddressSpace[T]:
        return AddressSpace(list(self.mappings))

    def at(self, address: int) -> Mapping[T] | None:
        index = bisect_right(self.mappings, address, key=lambda mapping: mapping.start) - 1
        return self.mappings[index] if index >= 0 and address < self.mappings[index].end else None

    def add(self, new: Mapping[T]) -> bool:
        """It takes the place of whatever it overlaps. Returns whether there was any."""
        mappings = self.mappings
        first = bisect_right(mappings, new.start, key=lambda mapping: mapping.end)
        last = bisect_right(mappings, new.end - 1, key=lambda mapping: mapping.start)
        pieces = [new]
        if first < last and (below := mappings[first]).start < new.start:
            pieces.insert(0, replace(below, end=new.start))
        if first < last and (above := mappings[last - 1]).end > new.end:
            pieces.append(replace(above, start=new.end, offset=above.offset + new.end - above.start))
        mappings[first:last] = pieces
        return first < last


def live_task(pid: int) -> int:
    """A thread under which /proc shows the process's memory and files. The first one does not, once it has ended."""
    with suppress(OSError):
        if not os.path.lexists(f"/proc/{pid}/root/."):
            return next(
                (int(tid) for tid in os.listdir(f"/proc/{pid}/task") if os.path.lexists(f"/proc/{tid}/root/.")), pid
            )
    return pid


def code_of(pid: int) -> Iterator[tuple[Mapping[bytes], bytes]]:
    """What the process has mapped as code now, by path, each with its device and inode. Raises OSError."""
    for line in Path(f"/proc/{live_task(pid)}/maps").read_bytes().splitlines():
        span, rights, offset, device, inode, *path = line.split(maxsplit=5)
        if b"x" in rights:
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            yield Mapping(start, end, int(offset, 16), b"".join(path)), device + b" " + inode
