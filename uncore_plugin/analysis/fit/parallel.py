"""How many threads the analysis of one host uses."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_parallel(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Work on two items at a time, and give the results in order.

    More would gain little, as Python's own share of the work does not run in parallel. The caller's thread takes every
    other item, because the C library keeps what a further thread has freed for that thread alone.
    """
    waiting = list(items)
    if len(os.sched_getaffinity(0)) < 2:
        yield from map(work, waiting)
        return
    with ThreadPoolExecutor(1) as pool:
        for first in range(0, len(waiting), 2):
            others = pool.map(work, waiting[first + 1 : first + 2])
            yield work(waiting[first])
            yield from others


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """The matrices are small. More threads would only wait for each other, and change the last digits."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit
