"""Ways to do independent pieces of work at once. Each gives the results in the order of the pieces."""

from __future__ import annotations

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar

from uncore_plugin._errors import UncoreError
from uncore_plugin._extras import need

_Result = TypeVar("_Result")
Workers = Callable[[Callable[[int], Any], int], Iterator[Any]]
"""Takes a function of a piece's number, and the number of pieces."""

_AHEAD = 4
"""Messages that may wait to be taken, for each worker."""
_MOST_IN_BATCH, _LEAST_BATCHES = 16, 32
"""A message costs as much as a small piece, so pieces go in batches. Enough of those for each worker end together."""
_SET_PARENT_DEATH_SIGNAL = 1
_work: Callable[[int], Any]


def _begin(work: Callable[[int], Any]) -> None:
    import ctypes

    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def _do(batch: range) -> list[Any]:
    return [_work(piece) for piece in batch]


def _batches(pieces: int, workers: int) -> Iterator[range]:
    size = min(max(pieces // (workers * _LEAST_BATCHES), 1), _MOST_IN_BATCH)
    return (range(first, min(first + size, pieces)) for first in range(0, pieces, size))


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Python drops an interrupt that comes in a fork's hooks, and a pool that has half started cannot be shut down."""
    caught: list[int] = []
    before = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if caught:
            signal.raise_signal(signal.SIGINT)


def on_all_cores(work: Callable[[int], _Result], pieces: int) -> Iterator[_Result]:
    """In forked processes, one for each CPU that this one may use. Only the main thread may call this."""
    count = min(pieces, len(os.sched_getaffinity(0)))
    if count < 2:
        yield from map(work, range(pieces))
        return
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), initializer=_begin, initargs=(work,))
    waiting: deque[Future[list[_Result]]] = deque()
    try:
        for batch in _batches(pieces, count):
            with _ctrl_c_deferred():
                waiting.append(pool.submit(_do, batch))
            if len(waiting) > _AHEAD * count:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
    except BrokenProcessPool as error:
        raise UncoreError("a worker was killed, perhaps for lack of memory. Use fewer, with taskset.") from error
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()
        pool.shutdown(cancel_futures=True)


class Ranks:
    """The ranks of an MPI job take the pieces in turn. Only the first gets the results."""

    def __init__(self) -> None:
        self._world = need("mpi4py.MPI", "mpi").COMM_WORLD
        self.is_first: bool = self._world.rank == 0

    def __call__(self, work: Callable[[int], _Result], pieces: int) -> Iterator[_Result]:
        world, sent = self._world, deque[Any]()
        for number, batch in enumerate(_batches(pieces, world.size)):
            owner = number % world.size
            if self.is_first:
                yield from world.recv(source=owner) if owner else map(work, batch)
            elif owner == world.rank:
                sent.append(world.isend([work(piece) for piece in batch], dest=0))
                if len(sent) > _AHEAD:
                    sent.popleft().wait()
        for request in sent:
            request.wait()

    def abort(self, status: int) -> None:
        """Else the other ranks would wait for ever."""
        if self._world.size > 1:
            self._world.Abort(status)
