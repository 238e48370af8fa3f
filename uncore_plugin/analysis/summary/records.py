"""The rows of a summary's tables, as plain data. Nothing here needs NumPy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Keys = Mapping[str, str | None]
"""A row's label in each dimension, such as {"rank": "rank 0", "function": "solve"}."""
TIME = "time"
"""Stands where a series' name would."""
EXACT, EVENTS = "exact", "events"
"""With TIME, what a row's figures rest on: a thread's own counter, the threads' own events, or their time."""
ACCESSES = "accesses"
"""A further basis: a function's figure, divided among objects by its sampled loads or stores."""
NO_OBJECT, NO_ACCESS = "(no object)", "(no sampled access)"
"""Stand where an object would: for addresses that match none, and for code in which no address was sampled."""
WALL, CPU = "wall", "CPU"
"""Marked regions have wall time, and samples have CPU time."""
ACTIVITIES = COMPUTE, INPUT_OUTPUT, MPI, THREAD_WAIT = "compute", "I/O", "MPI", "waiting for threads"
"""What a running thread can be doing. In the first two it is busy, and in the others it waits."""
OFF_CPU = "off the CPU"


@dataclass(frozen=True, slots=True)
class SeriesSummary:
    """None is "not counted", or a figure that this kind of series does not have."""

    name: str
    host: str
    package: int | None
    box: str
    location: str
    unit: str
    samples: int
    total: float | None = None
    mean_rate: float | None = None
    peak_rate: float | None = None
    kind: str = "counter"
    mean: float | None = None
    minimum: float | None = None
    maximum: float | None = None
    counted_s: float = 0.0
    counted_fraction: float = 0.0
    frozen_s: float = 0.0
    incomplete: bool = False
    averaged: bool = False
    """A mean over boxes, such as a clock, which makes no sense added up."""


@dataclass(frozen=True, slots=True)
class Metric:
    """A derived metric."""

    name: str
    host: str
    package: int | None
    unit: str
    value: float | None
    location: str = ""
    formula: str = ""
    incomplete: bool = False


@dataclass(frozen=True, slots=True)
class RegionRow:
    region: str | None
    series: str
    host: str
    package: int | None
    box: str
    location: str
    calls: int
    exclusive: float | None
    inclusive: float | None
    rate_while_active: float | None
    shared_fraction: float | None
    coverage: float | None
    unit: str
    kind: str
    active_s: float
    short: bool
    addable: bool
    """False if another series counted the same thing, so that adding both would count it twice."""
    estimate: float | None
    estimate_low: float | None
    estimate_high: float | None
    estimate_inclusive: float | None
    estimate_rate: float | None
    basis: str = TIME
    library_function: str | None = None
    """For a row of own code that mostly went to libraries: the function that had the most."""
    keys: Keys = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class RegionMetric:
    region: str | None
    name: str
    host: str
    package: int | None
    location: str
    unit: str
    value: float | None
    estimate: float | None


@dataclass(frozen=True, slots=True)
class CallPath:
    """Ties the rows of `--by path` into a tree."""

    region: str
    parent: str | None
    name: str


@dataclass(frozen=True, slots=True)
class RegionTime:
    """Seconds summed over a host's threads, but for `active_s`, in which any of them was in the region."""

    region: str
    host: str
    calls: int
    exclusive_s: float
    inclusive_s: float
    active_s: float
    keys: Keys = field(default_factory=dict, hash=False)
    library_function: str | None = None
    busy_s: float | None = None
    waiting_s: float | None = None
    off_cpu_s: float | None = None
    """These three are there for ranks and threads. A wait has the last, for the time that it slept."""


@dataclass(frozen=True, slots=True)
class OwnLine:
    """What a notable line of an own function has of one series, or of the time."""

    region: str
    line: str
    series: str
    amount: float
    library_function: str | None


@dataclass(frozen=True, slots=True)
class ThreadPlacement:
    """Where a thread ran. Its moves are those that its samples show, so there may have been more."""

    thread: str
    host: str
    cpu_s: float
    cpus: Sequence[int]
    nodes: Mapping[int, float]
    moves: int
    node_moves: int | None


@dataclass(frozen=True, slots=True)
class ObjectRow:
    """A data object on one host. What was not seen is None."""

    object: str
    host: str
    kind: str
    size_bytes: int | None
    """The most that it had at one time in each process, summed over the processes."""
    allocations: int
    first_touch_line: str | None
    first_touch_line_share: float | None
    first_touch_thread: str | None
    first_touch_thread_share: float | None
    """The line and the thread with the most first touches, and their shares of those."""
    first_touch_threads: int
    pages_by_node: Mapping[int, float] | None
    huge_page_share: float | None
    remote_share: float | None
    """Of its sampled loads from memory."""
    loads_from_memory: int


@dataclass(frozen=True, slots=True)
class RankSpread:
    """How a row's exclusive figure of one series, or its time, differs from rank to rank."""

    region: str
    series: str
    least: float
    least_rank: str
    mean: float
    most: float
    most_rank: str


@dataclass(frozen=True, slots=True)
class RegionWork:
    """A region's work in one unit over all hosts, and one counter's inclusive estimate for each unit of it."""

    region: str
    unit: str
    amount: float
    counted_amount: float
    """Without the work that was done while the counter was not read."""
    series: str | None
    series_unit: str
    per_unit: float | None
    model_per_unit: float | None
    over_model: float | None


@dataclass(frozen=True, slots=True)
class NodeShare:
    host: str
    total: float | None
    mean_rate: float | None


@dataclass(frozen=True, slots=True)
class NodeComparison:
    """One series on every host. `imbalance` is the largest total over the mean total, less one."""

    name: str
    unit: str
    total: float | None
    mean_rate: float | None
    imbalance: float | None
    averaged: bool
    incomplete: bool
    hosts: Sequence[NodeShare]


@dataclass(frozen=True, slots=True)
class Limit:
    """What a package's memory can deliver, and how much of that was used."""

    host: str
    package: int | None
    bandwidth: float
    flops: float | None
    source: str
    """`measured`, `nominal` or `given`."""
    mean_rate: float | None
    share: float | None


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    region: str | None
    text: str


@dataclass(frozen=True, slots=True)
class RooflinePoint:
    """A region with what it called, over all hosts."""

    region: str
    flops: float
    bytes: float
    intensity: float
    """If it is estimated to have moved nothing, this is `intensity_low`."""
    intensity_low: float
    intensity_high: float | None
    """None if it may have moved nothing."""
    flop_rate: float


def as_dict(row: Any) -> dict[str, Any]:
    """The fields of one of the classes above. JSON has no infinity and no NaN, so they become null."""
    fields = {name: getattr(row, name) for name in row.__slots__}
    for name, value in fields.items():
        if isinstance(value, float) and not math.isfinite(value):
            fields[name] = None
        elif name == "keys":
            fields[name] = dict(value)
        elif name == "hosts":
            fields[name] = [as_dict(host) for host in value]
    return fields
