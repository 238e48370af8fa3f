"""Gives each run of `-r` the same standard input."""

from __future__ import annotations

import ctypes
import fcntl
import os
import select
import socket
import stat
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import IO

from uncore_plugin._errors import UncoreError, reason

_STDIN = 0
_CHUNK = 1 << 16
_POLL_MS = 2
_SPLICE_F_NONBLOCK = 2


class RepeatedInput:
    """A file is rewound for each run. What a run reads from a pipe or a socket is kept, and fed to the later ones.

    A terminal, or another device, is left alone: each run reads on from it.
    """

    def __init__(self) -> None:
        mode = os.fstat(_STDIN).st_mode
        self._start = os.lseek(_STDIN, 0, os.SEEK_CUR) if stat.S_ISREG(mode) or stat.S_ISBLK(mode) else None
        self._is_socket = stat.S_ISSOCK(mode)
        self._is_stream = self._is_socket or stat.S_ISFIFO(mode)
        self._copy: IO[bytes] | None = None
        self._failure: OSError | None = None

    @contextmanager
    def for_run(self) -> Iterator[int]:
        """The descriptor that is to be a run's standard input. The caller has blocked the signals that it handles."""
        if self._failure:
            raise UncoreError(
                f"cannot keep the standard input for the next run: {reason(self._failure)}. "
                "Set TMPDIR, or redirect the input from a file."
            )
        if not self._is_stream:
            if self._start is not None:
                os.lseek(_STDIN, self._start, os.SEEK_SET)
            yield _STDIN
            return
        reading, self._writing = os.pipe()
        os.set_blocking(self._writing, False)
        self._run_has_ended, announce_end = os.pipe()
        feeder = threading.Thread(target=self._feed, name="uncore-input", daemon=True)
        feeder.start()
        try:
            yield reading
        finally:
            os.write(announce_end, b"!")
            feeder.join()
            for descriptor in (reading, announce_end, self._run_has_ended):
                os.close(descriptor)

    def _feed(self) -> None:
        try:
            with suppress(EOFError):
                self._feed_kept() if self._copy else self._feed_first_chunk()
                while self._wait(_STDIN, select.POLLIN) and (chunk := os.read(_STDIN, _CHUNK)):
                    self._keep(chunk)
                    self._send(chunk)
        except OSError as error:
            self._failure = error
        finally:
            os.close(self._writing)

    def _feed_kept(self) -> None:
        offset = 0
        while self._copy and (chunk := os.pread(self._copy.fileno(), _CHUNK, offset)):
            self._send(chunk)
            offset += len(chunk)

    def _feed_first_chunk(self) -> None:
        """Offers it without taking it from the stream. A command that reads nothing must leave it all to the shell."""
        self._wait(_STDIN, select.POLLIN)
        size = self._offer()
        while size and self._unread() == size:
            self._wait(None, 0, _POLL_MS)
        self._keep(os.read(_STDIN, size))

    def _offer(self) -> int:
        if self._is_socket:
            with socket.socket(fileno=os.dup(_STDIN)) as connection:
                return os.write(self._writing, connection.recv(select.PIPE_BUF, socket.MSG_PEEK))
        size: int = ctypes.CDLL(None, use_errno=True).tee(_STDIN, self._writing, _CHUNK, _SPLICE_F_NONBLOCK)
        if size < 0:
            raise OSError(ctypes.get_errno(), "tee")
        return size

    def _unread(self) -> int:
        count = ctypes.c_int()
        fcntl.ioctl(self._writing, termios.FIONREAD, count)
        return count.value

    def _keep(self, chunk: bytes) -> None:
        """If that fails, this run still gets its input, and the next is refused."""
        try:
            if chunk and not self._failure:
                self._copy = self._copy or TemporaryFile()  # noqa: SIM115
                self._copy.write(chunk)
                self._copy.flush()
        except OSError as error:
            self._failure = error

    def _send(self, chunk: bytes) -> None:
        while chunk and self._wait(self._writing, select.POLLOUT):
            chunk = chunk[os.write(self._writing, chunk) :]

    def _wait(self, descriptor: int | None, event: int, timeout_ms: int | None = None) -> bool:
        """Whether `descriptor` is ready. Raises EOFError once the run has ended."""
        waiting = select.poll()
        waiting.register(self._run_has_ended, select.POLLIN)
        if descriptor is not None:
            waiting.register(descriptor, event)
        ready = dict(waiting.poll(timeout_ms))
        if self._run_has_ended in ready:
            raise EOFError
        return bool(ready)
