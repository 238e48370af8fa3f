"""Writes OTF2 traces of programs that are drawn at random, whose threads are sampled by time and by count.

The true bytes of each function are known. Nothing in the trace says how its event relates to the memory's series:

    reads    all lines that a thread reads
    most     90% to 100% of them, by function
    demands  an eighth to all of them, by function
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import otf2
from otf2.enums import Base, InterruptGeneratorMode, LocationType, MetricMode, MetricOccurrence, Type

SLICE, SECOND, LINE, HERTZ, IDLE, BACKGROUND = 10e-6, 10**9, 64, 997, 0.01, 0.05e9
EVENTS = {"reads": (1, 1), "most": (0.9, 1), "demands": (1 / 8, 1)}
SERIES = ("memory_read_bytes", "memory_write_bytes")
WAIT = "MPI_Barrier"


@dataclass
class Program:
    call_s: np.ndarray
    rates: np.ndarray  # by series and function, in bytes a second
    seen: np.ndarray  # by function, the share of its reads that the event counts
    threads: int = 4
    in_step: bool = True
    interval: float = 1e-3
    seconds: float = 1.5
    neighbour: float = 0  # another job's mean rate, over the program's. It comes in bursts
    remote: float = 0  # the share of the traffic that goes to the other package
    event: str = "own event"

    @property
    def names(self):
        return [*(f"f{number}" for number in range(len(self.call_s))), WAIT]


def drawn(random, events):
    """Three to eight functions of 30 µs to 20 ms. In one program of five, one of them writes without reading."""
    count = random.integers(3, 9)
    reads = 10 ** random.uniform(8, 10, count)
    rates = np.array([reads, reads * random.uniform(0, 1, count)])
    if random.random() < 0.2:
        rates[:, 0] = 0, reads[0]
    return Program(
        call_s=10 ** random.uniform(-4.5, -1.7, count),
        rates=rates,
        seen=random.uniform(*EVENTS[events], count),
        threads=random.choice([1, 2, 4, 8, 16]),
        in_step=random.random() < 0.5,
        interval=random.choice([1e-3, 1e-3, 1e-2]),
        neighbour=random.choice([0, 0, random.uniform(0.05, 0.3)]),
        remote=random.choice([0, random.uniform(0, 0.5)]),
    )


def run(program, random):
    """By thread and slice of time: the function, and how far that call departs from its usual rate."""
    count, slices = len(program.call_s), round(program.seconds / SLICE)
    rounds = int(2 * program.seconds / program.call_s.sum()) + 3
    lengths = program.call_s * random.lognormal(0, 0.2, (program.threads, rounds, count))
    waits = (lengths.sum(axis=2).max(axis=0) - lengths.sum(axis=2)) * program.in_step
    ends = np.concatenate([lengths, waits[..., None]], axis=2).reshape(program.threads, -1).cumsum(axis=1)
    starts = random.uniform(0, program.call_s.sum(), program.threads) * (not program.in_step)
    calls = np.array(
        [np.searchsorted(own, start + SLICE * np.arange(slices)) for own, start in zip(ends, starts, strict=True)]
    )
    return calls % (count + 1), np.take_along_axis(random.lognormal(0, 0.1, ends.shape), calls, axis=1)


class Truth(NamedTuple):
    by_function: dict  # by series and name
    by_thread: list  # the bytes read
    foreign: float  # of each series


def write(program, folder, random):
    function, factor = run(program, random)
    moved = np.pad(program.rates, ((0, 0), (0, 1)))[:, function] * factor * SLICE
    events = moved[0] / LINE * np.append(program.seen, 0)[function]
    period = max(1, round(events.mean() / SLICE / HERTZ)) | 1
    edges = IDLE + SLICE * np.arange(function.shape[1] + 1)
    ticks = np.arange(0, edges[-1] + IDLE, program.interval)
    ticks += random.uniform(0, 50e-6, len(ticks))
    bursts = np.repeat(random.random(len(edges) // 5000 + 1) < 0.3, 5000)[: len(edges) - 1]
    foreign = bursts / max(bursts.sum(), 1) * program.neighbour * moved.sum() / 2
    with otf2.writer.open(str(folder), timer_resolution=SECOND) as trace:
        new = trace.definitions
        host = new.system_tree_node(
            "node1", class_name="node", parent=new.system_tree_node("all", class_name="machine")
        )
        packages = [new.system_tree_node(f"package {each}", class_name="package", parent=host) for each in (0, 1)]
        clock = new.interrupt_generator("timer", InterruptGeneratorMode.TIME, Base.DECIMAL, -9, SECOND // HERTZ)
        counter = new.interrupt_generator(program.event, InterruptGeneratorMode.COUNT, Base.DECIMAL, 0, period)
        nowhere = new.source_code_location("", 0)
        root = new.calling_context(new.region("main"), nowhere, None)
        contexts = [new.calling_context(new.region(name), nowhere, root) for name in program.names]
        for thread in range(program.threads):
            process = new.location_group(f"MPI Rank {thread}", system_tree_parent=packages[thread % 2])
            writer, so_far = trace.event_writer("Master thread", group=process), np.append(0, events[thread].cumsum())
            by_time = np.arange(IDLE + random.uniform(0, 1 / HERTZ), edges[-1], 1 / HERTZ)
            by_count = np.interp(np.arange(period, so_far[-1], period), so_far, edges)
            for time, is_count in sorted([*((each, 0) for each in by_time), *((each, 1) for each in by_count)]):
                context = contexts[function[thread, int((time - IDLE) / SLICE)]]
                writer.calling_context_sample(round(time * SECOND), context, 2, counter if is_count else clock)
        for package in (0, 1):
            share = np.where(np.arange(program.threads) % 2 == package, 1 - program.remote, program.remote)
            for name, own in zip(SERIES, moved, strict=True):
                total = np.append(0, (share @ own + foreign * (package == 0)).cumsum())
                values = np.interp(ticks, edges, total) + BACKGROUND * ticks
                member = new.metric_member(
                    f"{name} [package {package}]",
                    unit="B",
                    value_type=Type.UINT64,
                    metric_mode=MetricMode.ACCUMULATED_START,
                )
                recorder = new.location(f"{name} {package}", group=process, type=LocationType.METRIC)
                metric = new.metric_class([member], occurrence=MetricOccurrence.ASYNCHRONOUS)
                metric, writer = (
                    new.metric_instance(metric, recorder, scope=host),
                    trace.event_writer_from_location(recorder),
                )
                for tick, value in zip(ticks, values, strict=True):
                    writer.metric(round(tick * SECOND), metric, [round(value)])
    by_function = {
        name: dict(zip(program.names, np.bincount(function.ravel(), own.ravel(), len(contexts)), strict=True))
        for name, own in zip(SERIES, moved, strict=True)
    }
    return Truth(by_function, moved[0].sum(axis=1).tolist(), foreign.sum())


class Verdict(NamedTuple):
    """The figures are shares of the program's bytes."""

    misplaced: float
    held: list  # for each function with over 5%
    widest: float
    worst_miss: float


def judge(truth, rows, series=SERIES):
    """`truth` goes by function, and `rows` are those of a report."""
    total, found = sum(truth.values()), dict.fromkeys(truth, np.zeros(3))
    for row in rows:
        if row["region"] is not None and row["series"] in series:
            figures = [row[key] for key in ("estimate", "estimate_low", "estimate_high")]
            found[row["region"]] = found.get(row["region"], 0) + np.array(figures)
    true, (estimate, low, high) = np.array([truth.get(name, 0) for name in found]), np.array(list(found.values())).T
    misses = np.maximum(np.maximum(low - true, true - high), 0)
    misplaced = np.abs(estimate - true).sum() / 2 / total
    return Verdict(
        misplaced, (misses[true > 0.05 * total] == 0).tolist(), (high - low).max() / total, misses.max() / total
    )


def both_ways(truth):
    return {name: sum(each[name] for each in truth.by_function.values()) for name in truth.by_function[SERIES[0]]}
