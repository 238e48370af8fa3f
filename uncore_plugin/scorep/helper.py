"""The helper process: leaves the rank that started it behind, and answers the library until that is done."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys
from collections.abc import Iterable, Iterator, Sequence

from uncore_plugin.record.peers import peer_of
from uncore_plugin.scorep.wire import PROTOCOL, Frame, FrameKind, Gone, answer, message, receive

_CHANNEL, _LISTENER = 3, 4
_ANY_CPU = range(8192)
_PATIENCE_S = 10
"""With a rank that has connected and then neither asks nor reads."""
_RANKS_AT_ONCE = 128
_IDLE_S = 60
"""How long a helper with nothing to record waits for more ranks."""


def main(arguments: Sequence[str]) -> None:
    words = dict(argument.split("=", 1) for argument in arguments)
    _detach(keep=_LISTENER if words.get("listens") else _CHANNEL)
    channel = socket.socket(fileno=_CHANNEL)
    with contextlib.suppress(Gone):
        if words["protocol"] != str(PROTOCOL):
            receive(channel)
            problem = "the plugin library is from another release. Use the one that `uncore-trace env` names."
            answer(channel, [message(FrameKind.FAILURE, problem)])
        else:
            _serve(words, channel, socket.socket(fileno=_LISTENER) if words["listens"] else None)


def _detach(keep: int) -> None:
    """Give up the rank's descriptors, core and process group. Standard error stays, for a word after a crash."""
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if number > keep:
                os.close(number)
            elif number >= _CHANNEL:
                os.set_inheritable(number, False)
    os.setsid()
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, _ANY_CPU)  # the kernel narrows this to the job's cpuset
    for number in (signal.SIGUSR1, signal.SIGUSR2):  # batch systems send these to every process of a job
        signal.signal(number, signal.SIG_IGN)
    # Isolated mode ignores PYTHONPATH, but environment modules provide packages through it. Last, it shadows nothing.
    sys.path += filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))


def _serve(words: dict[str, str], channel: socket.socket, listener: socket.socket | None) -> None:
    # Imported only now, on all CPUs and with the whole search path.
    from uncore_plugin.scorep.counters import SharedCounters
    from uncore_plugin.scorep.host_metrics import choose_metrics, describe
    from uncore_plugin.scorep.settings import Settings

    settings, counters, chosen = Settings(words, os.environ), SharedCounters(), None
    sources = [channel, listener] if listener else [channel]
    while ready := select.select(sources, [], [], _IDLE_S if chosen and not chosen.members else None)[0]:
        # Each answer is worked out after its question came, so none is stale. Ranks that ask at once share one.
        if listener and listener in ready and (ranks := list(_waiting_ranks(listener))):
            _answer_all(ranks, describe(settings, counters)[1])
        if channel not in ready:
            continue
        request = receive(channel)
        if request.kind == FrameKind.DESCRIBE:
            chosen, frames = describe(settings, counters)
            answer(channel, frames)
            continue
        if listener:
            listener.close()
        from uncore_plugin.scorep import collector

        if request.kind == FrameKind.RECORD:
            collector.record(settings, chosen or choose_metrics(settings), request, channel)
        else:
            collector.salvage(settings, request, channel)
        return


def _waiting_ranks(listener: socket.socket) -> Iterator[socket.socket]:
    for _ in range(_RANKS_AT_ONCE):
        try:
            rank = listener.accept()[0]
        except OSError:
            return
        _, user = peer_of(rank)
        if user == os.geteuid():
            yield rank
        else:
            rank.close()


def _answer_all(ranks: Iterable[socket.socket], frames: Sequence[Frame]) -> None:
    for rank in ranks:
        with rank, contextlib.suppress(Gone):
            rank.settimeout(_PATIENCE_S)
            if receive(rank).kind == FrameKind.DESCRIBE:
                answer(rank, frames)
