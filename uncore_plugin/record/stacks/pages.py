"""Looks now and then where the pages of the sampled processes are, and whether they are huge."""

from __future__ import annotations

import errno
import os
import random
import re
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from uncore_plugin._errors import reason
from uncore_plugin._native.object_tracker import ObjectTracker
from uncore_plugin._native.page_nodes import sample_pages
from uncore_plugin.record.address_space import live_task

_PAGES_A_LOOK, _PAGES_A_MAPPING = 2048, 16
_REST = 200
"""A process is looked at again after so many times as long as that took. A young one is when its age has doubled."""
_CPUS_A_SHARE = 16
"""With more processes the rests grow, so that all looks together take no more than that share of one CPU in so many."""
_MAPPING = re.compile(rb"\n([0-9a-f]+)-([0-9a-f]+) ..-")
_SIZES = re.compile(rb"\n(Rss|AnonHugePages|\w+PmdMapped|\w+_Hugetlb): +([1-9]\d*)")


class _Mapping(NamedTuple):
    start: int
    end: int
    resident: int
    huge: int


def mappings_of(smaps: bytes, least_bytes: int) -> Iterator[_Mapping]:
    """Those without code that have so much in memory. `Rss` leaves out the pages of hugetlbfs."""
    for text in (b"\n" + smaps).split(b"\nVmFlags:"):
        found = _MAPPING.search(text, 0, 200)
        if found and int(found[2], 16) - int(found[1], 16) >= least_bytes:
            sizes = {name: 1024 * int(kib) for name, kib in _SIZES.findall(text)}
            resident = sizes.pop(b"Rss", 0) + sum(size for name, size in sizes.items() if name.endswith(b"Hugetlb"))
            if resident >= least_bytes:
                yield _Mapping(int(found[1], 16), int(found[2], 16), resident, sum(sizes.values()))


class _Looks(NamedTuple):
    first: float
    latest: float
    due: float


class Pages:
    """A thread of its own calls `keep_looking`, since the kernel takes long to sum up a large process."""

    def __init__(self, tracker: ObjectTracker, least_bytes: int) -> None:
        self._tracker, self._least_bytes = tracker, least_bytes
        self._offered: list[int] = []
        self._looks: dict[int, _Looks] = {}
        self._has_news = threading.Event()
        self._is_ending = False
        self._refusal = ""
        self._has_looked = False

    def offer(self, pids: Iterable[int]) -> None:
        """The processes that have just run."""
        self._offered, now = list(pids), time.monotonic()
        if any(pid not in self._looks or self._looks[pid].due <= now for pid in self._offered):
            self._has_news.set()

    def stop(self) -> None:
        self._is_ending = True
        self._has_news.set()

    def keep_looking(self) -> None:
        while self._has_news.wait() and not self._is_ending:
            self._has_news.clear()
            crowding = max(1, len(self._offered) / (1 + (os.cpu_count() or 1) // _CPUS_A_SHARE))
            for pid in self._offered:
                began, used = time.monotonic(), time.thread_time()
                first, latest, due = self._looks.get(pid) or _Looks(began - 0.02, began - 0.02, began)
                if due <= began and not self._is_ending:
                    self._look(pid, began - latest)
                    rest = min(_REST * crowding * (time.thread_time() - used), began - first)
                    self._looks[pid] = _Looks(first, began, time.monotonic() + rest)

    def _look(self, pid: int, seconds: float) -> None:
        """The look stands for so many seconds."""
        try:
            task = live_task(pid)
            mappings = list(mappings_of(Path(f"/proc/{task}/smaps").read_bytes(), self._least_bytes))
            pages_a_byte = _PAGES_A_LOOK / (sum(each.resident for each in mappings) or 1)
            asked = [
                (start, end, _PAGES_A_MAPPING + round(resident * pages_a_byte), min(1.0, huge / resident))
                for start, end, resident, huge in mappings
            ]
            sample_pages(self._tracker, pid, task, asked, random.random(), seconds)
            self._has_looked |= bool(asked)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESRCH, errno.EINVAL):  # those are of a process that has ended
                self._refusal = reason(error)

    def warnings(self) -> Iterator[str]:
        if self._refusal and not self._has_looked:
            yield (
                f"The objects' pages have no NUMA nodes, as the kernel refuses to tell: {self._refusal}. "
                "A container must allow move_pages."
            )
