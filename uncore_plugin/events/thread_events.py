"""The core events by which a thread counts its own memory traffic, from `eventdb/thread_events.toml`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin.events.model import SeriesRequest
from uncore_plugin.events.spellings.resolve import resolve
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.machine.limits import THREAD_READS, THREAD_REMOTE_READS, THREAD_WRITES
from uncore_plugin.machine.tables import read_table

LINE_BYTES = 64
_SERIES = {
    "read": (THREAD_READS, "What the threads' cores read from memory"),
    "write": (THREAD_WRITES, "What the threads' cores expect to be written to memory"),
    "remote_read": (THREAD_REMOTE_READS, "What the threads' cores read from another node's memory"),
}


class ThreadEvents(NamedTuple):
    series: tuple[SeriesRequest, ...]
    """The reads, then the others in the order in which they are wanted."""
    leaves_out: str


def entries_for(target: Target, table: str = "entry") -> list[Mapping[str, Any]]:
    """The table's entries that fit the CPU, the best first."""
    machine = target.machine
    return [
        entry
        for entry in read_table("thread_events")[table]
        if (machine.chip and machine.chip.name in entry.get("chips", ())) or entry.get("vendor") == machine.cpu.vendor
    ]


def require_core_pmu(target: Target) -> None:
    if not target.core_pmus:
        cause = "the hypervisor passes no core PMU on" if target.machine.cpu.virtual else "there is no core PMU"
        raise MissingError(cause)


def thread_events(target: Target) -> Iterator[ThreadEvents]:
    """Yield the candidates, the best first. Raises MissingError if there is none. Nothing is opened."""
    require_core_pmu(target)
    if not (entries := entries_for(target)):
        raise MissingError("the tables have no memory event for this CPU's cores")
    for entry in entries:
        try:
            series = tuple(_series(target, entry[key], *_SERIES[key]) for key in _SERIES if key in entry)
        except UncoreError:  # the kernel knows no offcore registers for this CPU
            continue
        yield ThreadEvents(series, entry["leaves_out"])


def _series(target: Target, texts: list[str], name: str, description: str) -> SeriesRequest:
    events = tuple(event for text in texts for event in resolve(target, text).events)
    return SeriesRequest(name, events, "B", Fraction(LINE_BYTES), description=description)
