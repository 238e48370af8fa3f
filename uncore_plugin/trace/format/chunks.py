"""What a recording produces: a header, then chunks. The journal stores them and the writer turns them into OTF2."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

from uncore_plugin.trace.format.members import Member
from uncore_plugin.trace.format.run import Run

ABSENT = 2**64 - 1
"""In a row, in place of a value that could not be read."""
ROW_AFTER_PAUSE = 1
"""A row's flag: the counters were paused since the row before."""


class ChunkKind(IntEnum):
    ROWS = 1
    """Samples of lane `index`. A row is 64-bit words: time, flags, a value a member, then a gap bit a member."""
    STATUS = 2
    """JSON: missed and dropped ticks, coverage, warnings and the run's state so far. It replaces the one before."""
    THREAD_DEFINITIONS = 3
    """JSON: threads and regions that later chunks refer to."""
    THREAD_EVENTS = 4
    """Region entries, exits and counters of thread `index`."""
    ADDRESSES = 5
    """JSON: address samples since the chunk before."""
    STACK_DEFINITIONS = 6
    """JSON: the modules, frames, stacks and threads that samples refer to, and at the end the frames' names."""
    STACK_SAMPLES = 7
    """Call-stack samples of thread `index`."""
    BRANCHES = 8
    """JSON: taken branches since the chunk before."""
    MARKER_DEFINITIONS = 9
    """JSON: the processes, threads, regions and units of work that markers' records refer to."""
    MARKER_EVENTS = 10
    """Region entries, exits and work of thread `index`. A recording has these, or THREAD_EVENTS."""
    DATA_SAMPLES = 11
    """Call-stack samples of thread `index` with their data addresses. A recording has these, or STACK_SAMPLES."""
    ALLOCATIONS = 12
    """Allocations, their releases and their names."""
    OBJECT_DEFINITIONS = 13
    """JSON: the labels that allocations refer to, and where their pages were."""


class Chunk(NamedTuple):
    kind: int
    stream: int
    """The index of the lane or thread."""
    payload: bytes


class LaneLayout(NamedTuple):
    package: int | None
    members: tuple[Member, ...]

    @property
    def row_words(self) -> int:
        return 2 + len(self.members) + (len(self.members) + 63) // 64


@dataclass(frozen=True)
class Header:
    host: str
    lanes: tuple[LaneLayout, ...]
    monotonic_ns: int
    """A moment before the first sample, on the clock of all time stamps, CLOCK_MONOTONIC."""
    realtime_ns: int
    """The same moment, since 1970."""
    properties: Mapping[str, str]


class Sink(Protocol):
    """Takes a recording's chunks in order, from one thread at a time."""

    def write(self, chunk: Chunk) -> None: ...


@dataclass(frozen=True)
class Status:
    missed_ticks: int = 0
    dropped_samples: int = 0
    coverage: tuple[tuple[float, ...], ...] = ()
    """By lane and member: the share of the time in which it had a counter."""
    warnings: tuple[str, ...] = ()
    ticks: int = 0
    """Those that were due, missed or not, summed over the lanes. 0 as long as none was missed."""
    run: Run | None = None

    def to_chunk(self) -> Chunk:
        return Chunk(ChunkKind.STATUS, 0, json.dumps(vars(self) | {"run": self.run and self.run.as_json()}).encode())

    @classmethod
    def from_chunk(cls, chunk: Chunk) -> Status:
        fields = json.loads(chunk.payload)
        return cls(
            fields["missed_ticks"],
            fields["dropped_samples"],
            tuple(map(tuple, fields["coverage"])),
            tuple(fields["warnings"]),
            fields.get("ticks", 0),
            Run.parse(fields.get("run")),
        )
