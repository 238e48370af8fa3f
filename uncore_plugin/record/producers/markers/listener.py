"""The socket on which processes hand over their memory, and ask for pauses."""

from __future__ import annotations

import fcntl
import os
import select
import socket
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.marker_rings import LAYOUT_VERSION, LEAST_SHARED_BYTES, MessageKind
from uncore_plugin.record.peers import peer_of

_MESSAGE = struct.Struct("=IIi")  # version, kind, errno


@dataclass(frozen=True)
class Message:
    pid: int
    """0 for a process that this one cannot see."""
    kind: MessageKind
    error: int
    memory: int
    """For MEMORY, the descriptor of a file that is safe to map."""
    connection: socket.socket

    def close(self) -> None:
        """Which also answers it."""
        self.connection.close()
        if self.memory >= 0:
            os.close(self.memory)


class Listener:
    """The socket is abstract, so it leaves nothing behind. Anyone can connect to it, and only `users` are heard."""

    def __init__(self, address: str, users: Collection[int]) -> None:
        self._users = users
        self._silent: dict[socket.socket, int] = {}
        """Connections whose message is still to come, with their processes."""
        self.refused = Counter[str]()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        try:
            self._socket.bind(f"\0{address}")
            self._socket.listen(4096)
        except OSError as error:
            self._socket.close()
            raise UncoreError(f"cannot listen for markers: {reason(error)}.") from error

    def arrivals(self) -> select.poll:
        """What to wait on for the next message. It needs no lock, and outlasts `close`."""
        poll = select.poll()
        for each in (self._socket, *self._silent):
            poll.register(each, select.POLLIN)
        return poll

    def messages(self) -> Iterator[Message]:
        """Those that are there, without waiting."""
        for connection in list(self._silent):
            yield from self._receive(connection)
        for _ in range(4096):
            try:
                connection, _ = self._socket.accept()
            except OSError:
                return
            pid, user = peer_of(connection)
            if user in self._users:
                connection.setblocking(False)
                self._silent[connection] = pid
                yield from self._receive(connection)
            else:
                self.refused["other_users"] += 1
                connection.close()

    def _receive(self, connection: socket.socket) -> Iterator[Message]:
        try:
            data, files, _, _ = socket.recv_fds(connection, _MESSAGE.size, 1)
        except BlockingIOError:
            return
        except OSError:
            data, files = b"", []
        pid = self._silent.pop(connection)
        version, kind, error = _MESSAGE.unpack(data.ljust(_MESSAGE.size, b"\0"))
        is_known = version == LAYOUT_VERSION and kind in tuple(MessageKind)
        if is_known and len(files) == (kind == MessageKind.MEMORY) and all(map(_is_safe_to_map, files)):
            yield Message(pid, MessageKind(kind), error, files[0] if files else -1, connection)
            return
        if data:  # a thread that lost the race to make its process's memory says nothing
            self.refused["other_versions" if version != LAYOUT_VERSION else "bad_messages"] += 1
        for file in files:
            os.close(file)
        connection.close()

    def close(self) -> None:
        for each in (self._socket, *self._silent):
            each.close()


def _is_safe_to_map(file: int) -> bool:
    """Reading past the end of a file that has shrunk would kill the recorder."""
    with suppress(OSError):
        is_sealed = fcntl.fcntl(file, fcntl.F_GET_SEALS) & fcntl.F_SEAL_SHRINK
        return bool(is_sealed) and os.fstat(file).st_size >= LEAST_SHARED_BYTES
    return False
