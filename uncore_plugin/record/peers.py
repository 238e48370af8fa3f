"""Who is at the other end of a local socket."""

from __future__ import annotations

import socket
import struct
from collections.abc import Mapping
from contextlib import suppress


def peer_of(connection: socket.socket) -> tuple[int, int]:
    """The process and the user at its other end."""
    pid, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, user


def hydra_proxy(environment: Mapping[str, str]) -> str:
    """Not every Hydra names the job. But each job has its own proxy on a node, to which a rank has a line."""
    with suppress(KeyError, ValueError, OverflowError, OSError):
        line = socket.socket(fileno=int(environment["PMI_FD"]))
        try:
            return str(peer_of(line)[0])
        finally:
            line.detach()
    return environment.get("PMI_PORT", "")
