"""What a process has mapped at which address."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Code(NamedTuple):
    """An executable mapping. Its file is told from another of that path by the build id, or by device and inode."""

    start: int
    end: int
    offset: int
    path: str
    build_id: bytes = b""
    inode: bytes = b""


def live_task(pid: int) -> int:
    """A thread under which /proc shows the process's memory and files. The first one does not, once it has ended."""
    with suppress(OSError):
        if not os.path.lexists(f"/proc/{pid}/root/."):
            return next(
                (int(tid) for tid in os.listdir(f"/proc/{pid}/task") if os.path.lexists(f"/proc/{tid}/root/.")), pid
            )
    return pid


def code_of(pid: int) -> Iterator[Code]:
    """What the process has mapped as code now. Raises OSError."""
    for line in Path(f"/proc/{live_task(pid)}/maps").read_bytes().splitlines():
        span, rights, offset, device, inode, *path = line.split(maxsplit=5)
        if b"x" in rights:
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            yield Code(start, end, int(offset, 16), os.fsdecode(b"".join(path)), inode=device + b" " + inode)
