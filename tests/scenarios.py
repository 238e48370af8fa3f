"""Writes OTF2 traces of made-up parallel programs whose true bytes a region are known.

    python scenarios.py NAME FOLDER [SEED]

NAME is one of `SCENARIOS`, or of `DRAWN` for a program that the seed draws at random.

FOLDER gets a trace in Score-P's layout (it does not say which package a thread ran on, and rank numbers are no hint)
and `truth.json`, the exclusive bytes of each region. Each call's demand varies by 15% around its region's, a package
serves at most `limit` bytes a second and shares that by demand, and the idle machine adds a little traffic of its own.

The trace shows a name only up to its `#`. So `smooth#fine` and `smooth#coarse` are one region with two intensities, and
a thread whose names begin with `#` is another job's, which the trace does not show at all. A name that ends with
`#more` goes on with the call before it.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import otf2
from otf2.enums import LocationType, MetricMode, MetricOccurrence, Paradigm, RegionRole, Type

GB, MS, SECOND = 1e9, 1e-3, 10**9
BACKGROUND = 0.1 * GB
Call = tuple[float, float, str]


@dataclass
class Program:
    demand: dict[str, float]  # bytes a second of one thread in the region
    threads: list[list[Call]]  # the first half runs on package 0, the second on package 1
    interval: float
    limit: float = np.inf
    lag: float = 0  # how much later than its cause the counter moves
    start_up: float = 0  # bytes a second before the first call
    waits: set[str] = field(default_factory=set)  # marked as MPI's in the trace


def steps(random: np.random.Generator, ranks: int, count: int, phases: Callable[[int], dict[str, float]], wait: str):
    """Bulk-synchronous steps: each rank runs its phases, then waits for the slowest."""
    threads: list[list[Call]] = [[] for _ in range(ranks)]
    start = 0.01
    for _ in range(count):
        ends = []
        for rank, calls in enumerate(threads):
            now = start
            for region, seconds in phases(rank).items():
                length = seconds * random.lognormal(0, 0.15)
                calls.append((now, now + length, region))
                now += length
            ends.append(now)
        start = max(ends) + 20e-6
        for calls, end in zip(threads, ends, strict=True):
            calls.append((end, start, wait))
    return threads


def tasks(random: np.random.Generator, workers: int, seconds: float, lengths: dict[str, float]):
    """Workers that take tasks of random kinds."""
    threads: list[list[Call]] = [[] for _ in range(workers)]
    for calls in threads:
        now = 0.01
        while now < seconds:
            region = str(random.choice(list(lengths)))
            length = random.exponential(lengths[region]) + 1e-6
            calls.append((now, now + length, region))
            now += length
    return threads


def imbalance(random: np.random.Generator) -> Program:
    """Some ranks have five times the work, and the others wait for them in MPI."""
    threads = steps(
        random,
        8,
        120,
        lambda rank: {"stencil": (25 if rank % 4 == 0 else 5) * MS, "chemistry": 6 * MS},
        "MPI_Allreduce",
    )
    return Program(
        {"stencil": 10 * GB, "chemistry": 0.5 * GB, "MPI_Allreduce": 0.01 * GB}, threads, MS, waits={"MPI_Allreduce"}
    )


def own_spin_wait(random: np.random.Generator) -> Program:
    """The same, with a wait that nothing marks as one."""
    threads = steps(random, 8, 120, lambda rank: {"sweep": (25 if rank % 4 == 0 else 5) * MS, "source": 6 * MS}, "poll")
    return Program({"sweep": 10 * GB, "source": 0.5 * GB, "poll": 0.01 * GB}, threads, MS)


def task_mix(random: np.random.Generator) -> Program:
    """Sixteen workers, always in different regions."""
    demand = {"copy": 9 * GB, "spmv": 5 * GB, "fft": 2 * GB, "gemm": 0.4 * GB, "hash": 0.05 * GB}
    return Program(demand, tasks(random, 16, 5, dict.fromkeys(demand, 4 * MS)), MS)


def short_regions(random: np.random.Generator) -> Program:
    """Regions of a twentieth of the interval."""
    demand = {"gather": 12 * GB, "kernel": 0.3 * GB, "scatter": 5 * GB}
    return Program(demand, tasks(random, 2, 12, {"gather": 0.3 * MS, "kernel": 0.9 * MS, "scatter": 0.3 * MS}), 10 * MS)


def coupled_codes(random: np.random.Generator) -> Program:
    """One model on each package."""
    threads = steps(
        random, 8, 150, lambda rank: {"ocean" if rank < 4 else "radiation": 20 * MS, "pack": 2 * MS}, "MPI_Barrier"
    )
    demand = {"ocean": 10 * GB, "radiation": 0.5 * GB, "pack": 4 * GB, "MPI_Barrier": 0.01 * GB}
    return Program(demand, threads, MS, waits={"MPI_Barrier"})


def saturated(random: np.random.Generator) -> Program:
    """Three threads in `triad` fill a package's memory channels."""
    threads = steps(
        random, 16, 120, lambda rank: {"triad": (8 + rank % 8) * MS, "limiter": 9 * MS, "eos": 7 * MS}, "MPI_Waitall"
    )
    demand = {"triad": 14 * GB, "limiter": 2 * GB, "eos": 0.2 * GB, "MPI_Waitall": 0.01 * GB}
    return Program(demand, threads, MS, limit=40 * GB, waits={"MPI_Waitall"})


def choked(random: np.random.Generator) -> Program:
    """As `saturated`, with a limit so low that the counter is level nearly all the time."""
    return replace(saturated(random), limit=15 * GB)


def inseparable(random: np.random.Generator) -> Program:
    """`reader` and `decoder` always run together, so no method can split them: the bounds must say so."""
    leader = tasks(random, 1, 4, {"reader": 20 * MS, "idle_loop": 10 * MS})[0]
    follower = [(start, end, "decoder" if region == "reader" else region) for start, end, region in leader]
    return Program(
        {"reader": 9 * GB, "decoder": 1 * GB, "idle_loop": 0.01 * GB}, [leader, follower, leader, follower], MS
    )


def multigrid(random: np.random.Generator) -> Program:
    """`smooth` streams from memory on the fine grid, and stays in the cache on the coarse one."""
    lengths = {"smooth#fine": 9 * MS, "restrict": 3 * MS, "smooth#coarse": 6 * MS, "solve": 4 * MS}
    threads = steps(random, 8, 150, lambda rank: {k: v * (1 + rank % 4 / 3) for k, v in lengths.items()}, "MPI_Wait")
    demand = dict(zip([*lengths, "MPI_Wait"], np.array([8, 5, 0.5, 0.2, 0.01]) * GB, strict=True))
    return Program(demand, threads, MS, waits={"MPI_Wait"})


def neighbour(random: np.random.Generator) -> Program:
    """Another job on each package moves a fifth as much as ours, in bursts."""
    demand = {"spmv": 6 * GB, "dot": 3 * GB, "precondition": 0.3 * GB}
    ours = tasks(random, 8, 6, dict.fromkeys(demand, 5 * MS))
    theirs = tasks(random, 2, 6, {"#burst": 30 * MS, "#quiet": 90 * MS})
    return Program({**demand, "#burst": 10 * GB, "#quiet": 0}, [theirs[0], *ours, theirs[1]], MS)


def many_regions(random: np.random.Generator) -> Program:
    """Thirty-two workers in two hundred regions, a few of which take most of the time or move most of the bytes."""
    names = [f"kernel_{number}" for number in range(200)]
    demand = dict(zip(names, np.minimum(random.lognormal(0, 1.8, 200), 30) * 0.3 * GB, strict=True))
    return Program(demand, tasks(random, 32, 2, dict(zip(names, random.lognormal(0, 1, 200) * MS, strict=True))), MS)


def long_steps(random: np.random.Generator) -> Program:
    """Thirty-two ranks go through the same sixty kernels in every step."""
    names = [f"kernel_{number}" for number in range(60)]
    demand = dict(zip(names, np.minimum(random.lognormal(0, 1.8, 60), 30) * 0.3 * GB, strict=True))
    lengths = random.lognormal(0, 1, 60) * MS / 2
    threads = steps(random, 32, 30, lambda rank: dict(zip(names, lengths * (1 + rank % 4 / 8), strict=True)), "wait")
    return Program({**demand, "wait": 0.01 * GB}, threads, MS)


def transpose(random: np.random.Generator) -> Program:
    """The call that looks like a wait moves the most."""
    threads = steps(random, 16, 200, lambda rank: {"fft": (6 + rank % 3) * MS, "twiddle": 2 * MS}, "MPI_Alltoall")
    return Program({"fft": 1 * GB, "twiddle": 3 * GB, "MPI_Alltoall": 8 * GB}, threads, MS, waits={"MPI_Alltoall"})


def growing(random: np.random.Generator) -> Program:
    """For a third of the time, all regions work on a larger problem. That excess is not another program's."""
    demand = {"spmv": 6 * GB, "dot": 3 * GB, "precondition": 0.3 * GB}
    threads = [
        [(start, end, name + "#large" * (int(4 * start) % 3 == 0)) for start, end, name in calls]
        for calls in tasks(random, 8, 4, dict.fromkeys(demand, 2 * MS))
    ]
    return Program({**demand, **{f"{name}#large": 2.5 * rate for name, rate in demand.items()}}, threads, MS)


def uneven_ranks(random: np.random.Generator) -> Program:
    """Some ranks' part does not fit the cache, so `sweep` takes them longer and moves four times as much a second."""

    def phases(rank: int) -> dict[str, float]:
        return ({"sweep": 8 * MS} if rank % 4 else {"sweep#large": 20 * MS}) | {"source": 6 * MS}

    demand = {"sweep": 3 * GB, "sweep#large": 12 * GB, "source": 1 * GB, "wait": 0.01 * GB}
    return Program(demand, steps(random, 8, 150, phases, "wait"), MS)


def coarse_samples(random: np.random.Generator) -> Program:
    """As `imbalance`, sampled less than twice a step."""
    return replace(imbalance(random), interval=20 * MS)


def late_counts(random: np.random.Generator) -> Program:
    """The counter follows two intervals late, and the program moves a lot before its first region."""
    threads = steps(random, 4, 12, lambda rank: {"stencil": (160 if rank % 2 else 50) * MS, "eos": 40 * MS}, "wait")
    return Program({"stencil": 19 * GB, "eos": 3 * GB, "wait": 0.01 * GB}, threads, MS, lag=2 * MS, start_up=20 * GB)


def drawn(random: np.random.Generator) -> Program:
    """A program whose regions, pace, limit and neighbour are all drawn at random."""
    names = [f"region_{number}" for number in range(random.integers(2, 11))]
    demand = dict(zip(names, np.exp(random.uniform(np.log(0.1), np.log(15), len(names))) * GB, strict=True))
    pace = np.exp(random.uniform(np.log(0.4), np.log(25))) * MS
    lengths = dict(zip(names, pace * random.lognormal(0, 0.5, len(names)), strict=True))
    ranks, seconds = int(random.choice([2, 4, 8, 16])), min(random.uniform(1.5, 4), 1200 * pace)
    if random.random() < 0.4:
        threads = tasks(random, ranks, seconds, lengths)
    else:
        skew = 1 + random.uniform(0, 1) * random.random((ranks, len(names))) * (random.random(len(names)) < 0.6)
        count = max(10, round(seconds / sum(lengths.values()) / 1.3))
        work = [dict(zip(names, np.array(list(lengths.values())) * factors, strict=True)) for factors in skew]
        threads = steps(random, ranks, count, work.__getitem__, "wait")
        demand["wait"] = 0.01 * GB
    end = max(calls[-1][1] for calls in threads)
    mean = sum((stop - start) * demand[name] for calls in threads for start, stop, name in calls) / end / 2
    limit = np.inf if random.random() < 0.25 else mean * np.exp(random.uniform(np.log(0.4), np.log(2.5)))
    if random.random() < 0.35:
        burst, pause = random.uniform(10, 60) * MS, random.uniform(1, 4)
        theirs = tasks(random, 2, end, {"#burst": burst, "#quiet": pause * burst})
        demand |= {"#burst": random.uniform(0.05, 0.3) * mean * (1 + pause), "#quiet": 0}
        threads = [theirs[0], *threads, theirs[1]]
    return Program(demand, threads, MS, limit=limit)


def drawn_bursts(random: np.random.Generator) -> Program:
    """Some regions move a fixed amount in a burst at each call's entry, or less often at its exit."""
    names = [f"region_{number}" for number in range(random.integers(2, 7))]
    pace = np.exp(random.uniform(np.log(0.3), np.log(25))) * MS
    lengths = dict(zip(names, pace * random.lognormal(0, 1, len(names)), strict=True))
    demand = dict(zip(names, np.exp(random.uniform(np.log(0.01), np.log(10), len(names))) * GB, strict=True))
    ranks, seconds = int(random.choice([2, 4, 8, 16])), min(random.uniform(1.5, 4), 1200 * pace)
    if random.random() < 0.25:
        threads = tasks(random, ranks, seconds, lengths)
    else:
        threads = steps(random, ranks, max(12, round(seconds / sum(lengths.values()))), lambda _: lengths, "wait")
    bursts = {}
    for name in [max(names, key=demand.get), *(each for each in names if random.random() < 0.3)]:
        part, of_bytes = np.exp(random.uniform(np.log(0.002), np.log(0.4))), random.uniform(0.5, 1)
        bursts[name] = part * lengths[name], random.random() < 0.75, of_bytes / part, 1 - of_bytes
    for name, (_, at_entry, in_burst, otherwise) in bursts.items():
        rates = demand[name] * in_burst, demand[name] * otherwise
        demand[name], demand[f"{name}#more"] = rates if at_entry else rates[::-1]

    def parts(start: float, end: float, name: str) -> list[Call]:
        if name not in bursts:
            return [(start, end, name)]
        seconds, at_entry, *_ = bursts[name]
        cut = min(start + seconds, end) if at_entry else max(end - seconds, start)
        return [(start, cut, name), (cut, end, f"{name}#more")]

    threads = [[part for call in calls for part in parts(*call)] for calls in threads]
    return Program({**demand, "wait": 0.01 * GB}, threads, MS)


DRAWN = {each.__name__: each for each in (drawn, drawn_bursts)}
ALL = (
    *(imbalance, own_spin_wait, task_mix, short_regions, coupled_codes, saturated, inseparable, multigrid, neighbour),
    *(many_regions, long_steps, transpose, growing, uneven_ranks, coarse_samples, late_counts, choked),
)
SCENARIOS = {scenario.__name__: scenario for scenario in ALL}


def shown(name: str) -> str:
    return name.partition("#")[0]


def whole_calls(calls: list[Call]) -> list[Call]:
    whole: list[Call] = []
    for start, end, name in calls:
        whole.append((whole.pop()[0] if name.endswith("#more") else start, end, name))
    return whole


def serve(
    program: Program, threads: list[list[Call]], random: np.random.Generator, end: float, truth: dict[str, float]
):
    """One package's counter, as the times at which its slope changes and its values there. Adds to `truth`."""
    calls = [call for thread in threads for call in thread]
    starts, ends = (np.array([call[i] for call in calls]) for i in (0, 1))
    demands = np.array([program.demand[call[2]] for call in calls]) * random.lognormal(0, 0.15, len(calls))
    times = np.unique(np.concatenate([[0, end], starts, ends]))
    first, last = np.searchsorted(times, starts), np.searchsorted(times, ends)
    asked = np.cumsum(np.bincount(first, demands, len(times)) - np.bincount(last, demands, len(times)))[:-1]
    granted_seconds = np.diff(times) * np.minimum(1, program.limit / np.maximum(asked, 1))
    granted = np.concatenate([[0], np.cumsum(granted_seconds)])
    for call, moved in zip(calls, demands * (granted[last] - granted[first]), strict=True):
        truth[shown(call[2])] += moved
    others = BACKGROUND * times + program.start_up * np.minimum(times, starts.min())
    return times + program.lag, np.concatenate([[0], np.cumsum(asked * granted_seconds)]) + others


def write(program: Program, folder: Path, random: np.random.Generator) -> None:
    end = max(thread[-1][1] for thread in program.threads) + 0.01
    truth: dict[str, float] = defaultdict(float)
    with otf2.writer.open(str(folder), timer_resolution=SECOND) as trace:
        new = trace.definitions
        host = new.system_tree_node(
            "node1", class_name="node", parent=new.system_tree_node("cluster", class_name="machine")
        )
        wait = {"paradigm": Paradigm.MPI, "region_role": RegionRole.BARRIER}
        names = dict.fromkeys(filter(None, map(shown, program.demand)))
        regions = {name: new.region(name, **(wait if name in program.waits else {})) for name in names}
        main = new.region("main")
        ours = [calls for calls in program.threads if shown(calls[0][2])]
        processes = [new.location_group(f"MPI Rank {rank}", system_tree_parent=host) for rank in range(len(ours))]
        for process, index in zip(processes, random.permutation(len(ours)), strict=True):
            thread, calls = trace.event_writer("Master thread", group=process), whole_calls(ours[index])
            thread.enter(round(calls[0][0] * SECOND), main)
            for start, stop, name in calls:
                thread.enter(round(start * SECOND), regions[shown(name)])
                thread.leave(round(stop * SECOND), regions[shown(name)])
            thread.leave(round(calls[-1][1] * SECOND), main)
        half = len(program.threads) // 2
        for package, threads in enumerate((program.threads[:half], program.threads[half:])):
            times, values = serve(program, threads, random, end, truth)
            ticks = np.arange(0, end - program.interval / 10, program.interval)
            ticks += random.uniform(0, program.interval / 20, len(ticks))
            member = new.metric_member(
                f"memory_read_bytes [package {package}]",
                unit="B",
                value_type=Type.UINT64,
                metric_mode=MetricMode.ACCUMULATED_START,
            )
            recorder = new.location(f"package {package}", group=processes[0], type=LocationType.METRIC)
            metric = new.metric_instance(
                new.metric_class([member], occurrence=MetricOccurrence.ASYNCHRONOUS), recorder, scope=host
            )
            samples = trace.event_writer_from_location(recorder)
            for tick, value in zip(ticks, np.interp(ticks, times, values), strict=True):
                samples.metric(round(tick * SECOND), metric, [round(value)])
    truth.pop("", None)
    (folder / "truth.json").write_text(json.dumps(truth, indent=1))


def misplaced(truth: dict[str, float], found: dict[str, float]) -> float:
    """The share of the program's bytes that would have to move to make `found` true."""
    return sum(abs(found.get(name, 0) - truth.get(name, 0)) for name in {*truth, *found}) / 2 / sum(truth.values())


def make(name: str, folder: Path, seed: int, **factors: float) -> dict[str, float]:
    """`factors` scale regions' demands."""
    generator = np.random.default_rng(seed)
    program = (DRAWN | SCENARIOS)[name](generator)
    program.demand = {region: demand * factors.get(region, 1) for region, demand in program.demand.items()}
    write(program, folder, generator)
    return json.loads((folder / "truth.json").read_text())


def summed(rows: list[dict], figure: str) -> dict[str, float]:
    """A figure of a report's region rows, over all packages."""
    sums: dict[str, float] = defaultdict(float)
    for row in rows:
        if row["region"] is not None:
            sums[row["region"]] += row[figure]
    return sums


class Bounds(NamedTuple):
    """How a report's bounds stand to the truth. Sizes are shares of the program's bytes."""

    held: list[bool]
    widths: list[float]
    """Both go by the regions that move over 5% of the bytes."""
    worst_miss: float


def judge_bounds(truth: dict[str, float], rows: list[dict]) -> Bounds:
    low, high, total = summed(rows, "estimate_low"), summed(rows, "estimate_high"), sum(truth.values())
    large = [name for name, amount in truth.items() if amount > 0.05 * total]
    return Bounds(
        [low[name] <= truth[name] <= high[name] for name in large],
        [(high[name] - low[name]) / total for name in large],
        max(max(low[name] - amount, amount - high[name], 0) for name, amount in truth.items()) / total,
    )


if __name__ == "__main__":
    make(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 0)
