"""Standard output and error, which may be closed, full, or a pipe that nobody reads."""

from __future__ import annotations

import io
import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from uncore_plugin._errors import UncoreError, reason


class ReaderGone(UncoreError):
    """Standard output is a pipe whose other end was closed."""


class _Stream(io.RawIOBase):
    """A result that cannot be written is an error, once. A message that cannot be written is dropped."""

    def __init__(self, descriptor: int, holds_result: bool) -> None:
        self._descriptor = descriptor
        self._holds_result = holds_result
        self._failed = False

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        while not self._failed:
            try:
                return os.write(self._descriptor, data)
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError as error:
                if not self._holds_result:
                    break
                self._failed = True
                kind = ReaderGone if isinstance(error, BrokenPipeError) else UncoreError
                raise kind(f"cannot write to standard output: {reason(error)}. Send it elsewhere.") from error
        return memoryview(data).nbytes


def _guarded(original: TextIO | None, descriptor: int) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(_Stream(descriptor, holds_result=descriptor == 1)),
        encoding=original.encoding if original else "utf-8",
        errors=original.errors if original else "backslashreplace",
        line_buffering=descriptor == 2 or os.isatty(descriptor),
    )


def guard_streams() -> None:
    """Streams that the calling program has replaced are left alone."""
    # A closed one must not lend its number to a journal. The stand-in cannot be written, and a command does not get it.
    while (stand_in := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(stand_in)
    if sys.stdout is sys.__stdout__:
        sys.stdout = _guarded(sys.stdout, 1)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(sys.stderr, 2)


def tell(message: str) -> None:
    """Messages go to standard error, so that standard output holds only the result."""
    if not message.isprintable():  # it may quote names from a trace
        from uncore_plugin._units import printable

        message = "\n".join(map(printable, message.split("\n")))
    print(f"uncore-trace: {message}", file=sys.stderr, flush=True)


@contextmanager
def told_not_raised() -> Iterator[None]:
    """For what follows a command. A failure there is told, and the exit status stays the command's."""
    try:
        yield
    except UncoreError as error:
        tell(str(error))
