"""The kernel's rings: one or two for each CPU, or for each thread of a session."""

from __future__ import annotations

import errno
import os
import select
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.sample_ring import SampleRing, keep_relieving
from uncore_plugin.record.stacks.events import Generator, open_ring_owner

_WANTED_SECONDS = 0.5
_SMALLEST, _USUAL, _FOR_FLOODS, _LARGEST, _ALL_RINGS = 2**17, 2**19, 2**22, 2**24, 2**29
_LARGEST_BACKLOG, _ALL_BACKLOGS = 2**26, 2**30
_OTHER_RECORD_BYTES = 512
"""A ring with less room than this may have turned away the record of a mapping."""


class Site(NamedTuple):
    """What a ring takes the records of: one CPU, whatever the task, or one thread, whatever the CPU."""

    cpu: int = -1
    thread: int = 0


RingPair = tuple[SampleRing, SampleRing | None]


class Rings:
    """A thread that calls `keep_relieving` saves the records of a ring that fills faster than it is read."""

    def __init__(self, generators: Sequence[Generator], hertz: int, cleanup: ExitStack) -> None:
        self._sample_bytes = max(_OTHER_RECORD_BYTES, *(each.sample_bytes for each in generators))
        self._has_second = any(each.in_second_ring for each in generators)
        self._bytes_a_second = hertz * self._sample_bytes * (1 + self._has_second)
        self._size = _LARGEST
        self.pairs: dict[Site, RingPair] = {}
        self._all: list[RingPair] = []
        """Also those that are closed, which the relieving thread may still look at."""
        self._poller = cleanup.enter_context(select.epoll())
        self.bell, self._stop = os.eventfd(0), os.eventfd(0)
        """`bell` can be read when a ring has been relieved."""
        cleanup.callback(os.close, self.bell)
        cleanup.callback(os.close, self._stop)
        cleanup.callback(self._remove_all)

    def descriptors_for(self, sites: int) -> int:
        return sites * (1 + self._has_second)

    def add(self, sites: Collection[Site], expected: int) -> None:
        """Map rings of one size, as large as the limit on locked memory allows. `expected` sites share that."""
        wanted = max(_WANTED_SECONDS * self._bytes_a_second, _FOR_FLOODS * self._has_second)
        size, rings = _USUAL, self.descriptors_for(expected)
        while size < min(wanted, _LARGEST) and 2 * size * rings <= _ALL_RINGS:
            size *= 2
        while True:
            try:
                added = self._map(sites, size, max(size, min(_LARGEST_BACKLOG, _ALL_BACKLOGS // rings)))
                break
            except OSError as error:
                size //= 2
                if error.errno not in (errno.EPERM, errno.ENOMEM):
                    raise
                if size < _SMALLEST:
                    raise UncoreError(
                        f"cannot get a buffer for samples: {reason(error)}.\n"
                        "Raise `ulimit -l`, or ask for a larger kernel.perf_event_mlock_kb."
                    ) from error
        self._size = min(self._size, size)
        self.pairs |= added
        self._all += added.values()
        for ring in (ring for pair in added.values() for ring in pair if ring):
            ring.watch_with(self._poller.fileno())

    def _map(self, sites: Collection[Site], size: int, most_backlog: int) -> dict[Site, RingPair]:
        """A CPU's ring belongs to an event of this process, so that it outlives any rank."""

        def ring_at(site: Site) -> SampleRing:
            descriptor = open_ring_owner(site.thread or os.getpid(), site.cpu, size // 4)
            undo.callback(os.close, descriptor)
            ring = SampleRing(descriptor, size, self._sample_bytes, most_backlog)
            undo.callback(ring.close)
            return ring

        with ExitStack() as undo:
            pairs = {site: (ring_at(site), ring_at(site) if self._has_second else None) for site in sites}
            undo.pop_all()
        return pairs

    def remove(self, site: Site) -> None:
        for ring in filter(None, self.pairs.pop(site)):
            ring.close()
            os.close(ring.descriptor)

    def _remove_all(self) -> None:
        for site in list(self.pairs):
            self.remove(site)

    def owner(self, site: Site, generator: Generator) -> int:
        first, second = self.pairs[site]
        return (second if second and generator.in_second_ring else first).descriptor

    def fit(self, generator: Generator) -> Generator:
        return generator.fitted_to(self._size)

    @property
    def capacity_s(self) -> float:
        """For how long a busy CPU's samples fit."""
        return self._size / self._bytes_a_second

    def of_kind(self, second: bool) -> list[SampleRing]:
        """All first or second rings that there have been."""
        return [ring for pair in self._all if (ring := pair[1] if second else pair[0])]

    def keep_relieving(self) -> None:
        keep_relieving(self._poller.fileno(), self._stop, self.bell)

    def stop_relieving(self) -> None:
        os.eventfd_write(self._stop, 1)
