"""Under mpirun or srun, the ranks of a node elect one collector. The others only run the command."""

from __future__ import annotations

import errno
import hashlib
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.record.job.confinement import cpus_of
from uncore_plugin.record.job.launchers import Launch
from uncore_plugin.record.peers import peer_of
from uncore_plugin.record.target import birth_of

GRACE_SECONDS = 10
"""How long after its start a collector waits for ranks that have not shown up."""

GATHERING_SECONDS = 3
"""How long it holds its own command back for them, where it must know them all before it starts."""

_GO = b"\0"
_LONGEST_RANK = 64


class _Arrival(NamedTuple):
    """A rank that waits for the verdict."""

    connection: socket.socket
    pid: int
    rank: str


class Collector:
    """The rank that won."""

    def __init__(self, listener: socket.socket, launch: Launch) -> None:
        self._listener, self._verdict = listener, b""
        self._ranks: list[tuple[int, str | None]] = []
        self._gathered: list[_Arrival] = []
        self._cpus = os.sched_getaffinity(0)
        self._expected = launch.local_ranks - 1 if launch.local_ranks else None
        self._patience_ends = time.monotonic() + GRACE_SECONDS

    def gather(self) -> dict[int, str]:
        """Before `announce`, the other ranks' numbers by their process. None of them has run its command yet."""
        end = time.monotonic() + GATHERING_SECONDS
        while len(self._gathered) < (self._expected or 0) and (left := end - time.monotonic()) > 0:
            self._listener.settimeout(left)
            self._gathered += filter(None, [self._next_arrival()])
        self._listener.settimeout(None)
        return {each.pid: each.rank for each in self._gathered}

    def announce(self, failure_status: int = 0, on_rank: Callable[[int, str], None] | None = None) -> None:
        """Lets the other ranks run their commands, or has them exit with a status.

        `on_rank` is told each one's process and number, before it runs.
        """
        self._on_rank = on_rank
        self._verdict = bytes([failure_status])
        self._patience_ends = time.monotonic() + (1 if failure_status else GRACE_SECONDS)
        threading.Thread(target=self._serve, name="uncore-election", daemon=True).start()

    def _next_arrival(self) -> _Arrival | None:
        with suppress(OSError), self._listener.accept()[0] as connection:
            pid, user = peer_of(connection)
            if user == os.geteuid():
                connection.settimeout(GRACE_SECONDS)
                rank = connection.recv(_LONGEST_RANK).decode(errors="replace").strip()
                return _Arrival(connection.dup(), pid, rank)
        return None

    def _serve(self) -> None:
        while True:
            if arrival := self._gathered.pop(0) if self._gathered else self._next_arrival():
                with suppress(OSError), arrival.connection as connection:
                    birth = birth_of(arrival.pid)
                    if self._on_rank:
                        self._on_rank(arrival.pid, arrival.rank)
                    self._cpus = self._cpus | cpus_of(arrival.pid)
                    connection.send(self._verdict, socket.MSG_NOSIGNAL)
                    self._ranks.append((arrival.pid, birth))

    def cpus(self) -> set[int] | None:
        """Where the node's ranks may run, once all have shown up."""
        return self._cpus if self._expected is not None and len(self._ranks) >= self._expected else None

    def all_have_ended(self) -> bool:
        complete = self._expected is not None and len(self._ranks) >= self._expected
        if not complete and time.monotonic() < self._patience_ends:
            return False
        return self._verdict != _GO or all(birth is None or birth_of(pid) != birth for pid, birth in self._ranks)


def meeting_name(launch: Launch, purpose: str) -> str:
    """The same for all ranks of a node."""
    identity = "\0".join([str(os.geteuid()), os.uname().nodename, launch.job, purpose])
    return f"uncore-trace-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]}"


def elect(launch: Launch, purpose: str) -> Collector | int:
    """A Collector for one rank of the node. The others wait for its verdict, and get 0 or a status to exit with.

    Ranks meet on an abstract socket, which leaves nothing behind, named after the user, host, job and purpose.
    """
    address = f"\0{meeting_name(launch, purpose)}"
    for _ in range(1000):
        link = socket.socket(socket.AF_UNIX)
        try:
            link.bind(address)
            link.listen(4096)
            return Collector(link, launch)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise UncoreError(f"cannot elect this node's collector: {reason(error)}.") from error
        with link, suppress(ConnectionError):
            link.connect(address)
            if peer_of(link)[1] != os.geteuid():
                raise UncoreError("cannot elect this node's collector: another user has taken its socket's name.")
            link.send(os.fsencode(launch.rank + "\n")[:_LONGEST_RANK], socket.MSG_NOSIGNAL)
            if verdict := link.recv(1):
                return verdict[0]
        time.sleep(0.005)  # the winner is not listening yet, or has just gone
    raise UncoreError("cannot elect this node's collector: the rank that won does not answer.")
