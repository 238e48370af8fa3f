"""Under mpirun or srun, the ranks of a node elect one collector. The others only run the command."""

from __future__ import annotations

import errno
import hashlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.record.job.confinement import cpus_of
from uncore_plugin.record.job.ranks import Rank
from uncore_plugin.record.launchers import Launch, flux_tasks_alive
from uncore_plugin.record.peers import peer_of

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
        self._ranks: list[Rank] = []
        self._gathered: list[_Arrival] = []
        self.has_gathered_all = False
        self._cpus = os.sched_getaffinity(0)
        self._launch = launch
        self._patience_ends = time.monotonic() + GRACE_SECONDS

    def _are_all(self, arrived: Sequence[str]) -> bool:
        """Whether the node has no other ranks than this one and those that have arrived."""
        if self._launch.local_ranks:
            return len(arrived) >= self._launch.local_ranks - 1
        alive = flux_tasks_alive(os.environ)
        return alive is not None and alive <= {self._launch.rank, *arrived}

    @property
    def _is_complete(self) -> bool:
        return self._are_all([rank.number for rank in self._ranks])

    def gather(self) -> dict[int, str]:
        """Before `announce`, the other ranks' numbers by their process. None of them has run its command yet."""
        end = time.monotonic() + GATHERING_SECONDS
        while not self._are_all([each.rank for each in self._gathered]) and (left := end - time.monotonic()) > 0:
            self._listener.settimeout(left)
            self._gathered += filter(None, [self._next_arrival()])
        self._listener.settimeout(None)
        self.has_gathered_all = self._are_all([each.rank for each in self._gathered])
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
                    rank = Rank(arrival.pid, arrival.rank)
                    if self._on_rank:
                        self._on_rank(arrival.pid, arrival.rank)
                    self._cpus = self._cpus | cpus_of(arrival.pid)
                    connection.send(self._verdict, socket.MSG_NOSIGNAL)
                    self._ranks.append(rank)

    def cpus(self) -> set[int] | None:
        """Where the node's ranks may run, once all have shown up."""
        return self._cpus if self._is_complete else None

    def all_have_ended(self) -> bool:
        if time.monotonic() < self._patience_ends and not self._is_complete:
            return False
        ended = [rank.has_ended() for rank in self._ranks]  # each is asked, as it may be there for a moment only
        return self._verdict != _GO or all(ended)

    def failed_rank(self) -> tuple[str, int] | None:
        """The number and the exit code of another rank that is known to have failed by itself."""
        ended_by_launcher = (-signal.SIGTERM, -signal.SIGINT)
        codes = ((rank.number, rank.code) for rank in self._ranks)
        return next(((number, code) for number, code in codes if code and code not in ended_by_launcher), None)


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
