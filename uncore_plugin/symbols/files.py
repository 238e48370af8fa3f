"""Opens files whose names come from the measured program, and so may be anything."""

import errno
import io
import os
import stat
from pathlib import Path

VDSO = "[vdso]"


def open_regular(path: str, *, follow_links: bool = True) -> io.FileIO:
    """Never waits for a FIFO's writer. Raises OSError."""
    if "\0" not in path and stat.S_ISREG(os.stat(path, follow_symlinks=follow_links).st_mode):
        flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | (0 if follow_links else os.O_NOFOLLOW)
        file = io.FileIO(os.open(path, flags))
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):  # it may have been replaced meanwhile
            return file
        file.close()
    raise OSError(errno.EINVAL, "not a regular file")


def open_vdso() -> io.FileIO:
    """A copy of ours, which is that of every 64-bit process. Raises OSError."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if line.split()[5:] == [b"[vdso]"]:
            import ctypes

            start, end = (int(word, 16) for word in line.split()[0].split(b"-"))
            file = io.FileIO(os.memfd_create("vdso"), "r+")
            file.write(ctypes.string_at(start, end - start))
            return file
    raise OSError(errno.ENOENT, "this kernel has none")


def as_text(raw: bytes) -> str:
    """Printable, whatever the bytes are."""
    text = raw.decode("utf-8", "backslashreplace")
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shown(path: str) -> str:
    return as_text(os.fsencode(path))
