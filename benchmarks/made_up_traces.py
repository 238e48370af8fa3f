"""Large traces for the benchmarks of reading, reporting and merging, and a way to measure a command on them."""

from __future__ import annotations

import ctypes
import itertools
import json
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import otf2

from uncore_plugin._native.otf2_library import address_of
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Header, LaneLayout
from uncore_plugin.trace.format.members import Member
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.otf2.constants import UNDEFINED
from uncore_plugin.trace.write.writer import TraceWriter

START_NS = 10**12
_DATE_NS = 1_800_000_000 * 10**9
_SERIES = 4
_EVENT_LOOPS = """
#include <stdint.h>
typedef int (*Region)(void *, void *, uint64_t, uint32_t);
typedef int (*Metric)(void *, void *, uint64_t, uint32_t, uint8_t, const uint8_t *, const uint64_t *);

void calls(Region enter, Region leave, void *writer, uint64_t time, uint64_t step, uint64_t events, uint64_t regions) {
    uint64_t random = (uintptr_t)writer, depth = 0;
    uint32_t stack[8];
    for (; events; events--, time += step) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        uint64_t now = time + (random >> 20) % step;
        if (depth == 0 || (depth < 8 && depth < events && random >> 63))
            enter(writer, 0, now, stack[depth++] = (random >> 40) % regions);
        else
            leave(writer, 0, now, stack[--depth]);
    }
}

void samples(Metric metric, void *writer, uint64_t time, uint64_t step, uint64_t events, uint64_t id) {
    const uint8_t type = 4;
    for (uint64_t value = 0; events; events--, time += step, value += 1000000 + events % 1000 * 1000)
        metric(writer, 0, time, id, 1, &type, &value);
}
"""
_MEASURED = """
import resource, sys
from uncore_plugin.cli.main import main
if limit := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
status = main(sys.argv[2:])
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1], file=sys.stderr)
sys.exit(status)
"""


def measure(*words: object, most_files: int = 0) -> tuple[float, float]:
    """Seconds and peak resident megabytes of an uncore-trace command."""
    began = time.perf_counter()
    command = [sys.executable, "-c", _MEASURED, str(most_files), *map(str, words)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - began, int(done.stderr.split()[-1]) * 1024 / 1e6


def recording(folder: Path, samples: int, series: int, host: str = "node") -> Path:
    """As `record` writes it: two packages with `series` each, sampled every millisecond."""
    lanes = tuple(
        LaneLayout(package, tuple(Member(f"s{n}", package, "", "B", Fraction(64)) for n in range(series)))
        for package in (0, 1)
    )
    writer = TraceWriter(folder, Header(host, lanes, START_NS, _DATE_NS, {"FORMAT_VERSION": "1"}))
    for first in range(0, samples, 10_000):
        ticks = np.arange(first, min(samples, first + 10_000), dtype=np.uint64)[:, None]
        rows = np.zeros((len(ticks), lanes[0].row_words), np.uint64)
        rows[:, :1] = START_NS + ticks * 10**6
        rows[:, 2 : 2 + series] = ticks * (100_000 + np.arange(series, dtype=np.uint64)) + ticks % 7 * 1000
        for lane in range(len(lanes)):
            writer.write(Chunk(ChunkKind.ROWS, lane, rows.tobytes()))
    writer.close()
    return folder


def with_regions(
    folder: Path, *, samples: int, calls: int, regions: int, names: int = 2, boxes: int = 1, host: str = "node"
) -> Path:
    """A recording of eight threads in random regions, with `names` series on each of two packages' `boxes`."""
    random, threads = np.random.default_rng(0), 8
    places = [(f"s{name}", f"imc{box}" * (boxes > 1)) for name in range(names) for box in range(boxes)]
    lanes = tuple(
        LaneLayout(package, tuple(Member(name, package, box, "B", Fraction(64)) for name, box in places))
        for package in (0, 1)
    )
    writer = TraceWriter(folder, Header(host, lanes, START_NS, _DATE_NS, {"FORMAT_VERSION": "1"}))
    definitions = {
        "members": [],
        "threads": [f"worker {thread}" for thread in range(threads)],
        "regions": [f"function_{region}" for region in range(regions)],
    }
    writer.write(Chunk(ChunkKind.THREAD_DEFINITIONS, 0, json.dumps(definitions).encode()))
    ticks, intensities, lines = np.arange(samples) * 10**6, random.lognormal(-3, 1, regions), np.zeros((2, samples))
    for thread in range(threads):
        edges = np.sort(random.integers(0, ticks[-1], calls // threads + 1))
        visited = random.integers(0, regions, len(edges) - 1)
        records = np.column_stack([START_NS + edges[:-1], 1 + 256 * visited, START_NS + edges[1:], 2 + 256 * visited])
        writer.write(Chunk(ChunkKind.THREAD_EVENTS, thread, records.astype(np.uint64).tobytes()))
        lines[thread % 2] += np.interp(ticks, edges, np.append(0, np.cumsum(np.diff(edges) * intensities[visited])))
    for lane, layout in enumerate(lanes):
        rows = np.zeros((samples, layout.row_words), np.uint64)
        rows[:, 0] = START_NS + ticks
        rows[:, 2 : 2 + len(places)] = lines[lane][:, None] * random.uniform(0.8, 1.2, len(places)) / boxes
        writer.write(Chunk(ChunkKind.ROWS, lane, rows.tobytes()))
    writer.close()
    return folder


def sampled(folder: Path, samples: int, *, threads: int = 16, functions: int = 300) -> Path:
    """Ranks that are sampled every millisecond in a random tree of calls, and two packages' reads and writes."""
    random, count = np.random.default_rng(0), samples // threads
    with otf2.writer.open(str(folder), timer_resolution=10**9) as trace:
        new = trace.definitions
        host = new.system_tree_node("node", class_name="node")
        timer = new.interrupt_generator("cpu-clock", otf2.InterruptGeneratorMode.TIME, otf2.Base.DECIMAL, -3, 1)
        regions = [new.region(f"function_{number}") for number in range(functions)]
        contexts, owners = [None], random.integers(0, functions, 10 * functions)
        for owner in owners:
            line = new.source_code_location(f"file_{owner}.c", int(random.integers(1, 20)))
            contexts.append(new.calling_context(regions[owner], line, contexts[random.integers(len(contexts))]))
        chances, rates = random.lognormal(0, 2, len(owners)), random.lognormal(0, 1, functions) * 1e6
        moved = np.zeros((2, count))
        for rank in range(threads):
            group = new.location_group(f"rank {rank}", system_tree_parent=host)
            hit = random.choice(len(owners), count, p=chances / chances.sum())[
                np.cumsum(random.random(count) < 0.3) - 1
            ]
            writer = trace.event_writer("thread", group=group)
            for tick, context in enumerate(hit.tolist()):
                writer.calling_context_sample(tick * 10**6 + 500_000, contexts[context + 1], 2, timer)
            moved[rank % 2] += rates[owners[hit]]
        for package, (name, part) in itertools.product(range(2), (("read", 1), ("write", 0.4))):
            member = new.metric_member(
                f"memory_{name}_bytes [package {package}]",
                unit="B",
                value_type=otf2.Type.UINT64,
                metric_mode=otf2.MetricMode.ACCUMULATED_START,
            )
            meter = new.location(f"{name} {package}", group=group, type=otf2.LocationType.METRIC)
            kind = new.metric_class([member], occurrence=otf2.MetricOccurrence.ASYNCHRONOUS)
            metric, writer = new.metric_instance(kind, meter, scope=host), trace.event_writer_from_location(meter)
            for tick, value in enumerate(np.append(0, np.cumsum(part * moved[package])).tolist()):
                writer.metric(tick * 10**6, metric, [round(value)])
    return folder


@cache
def _event_loops() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", f"{folder}/loops.so"]
        subprocess.run(command, input=_EVENT_LOOPS, text=True, check=True)
        return ctypes.CDLL(f"{folder}/loops.so")


def instrumented(folder: Path, events: int, *, threads: int = 8, regions: int = 100, step_ns: int = 10_000) -> Path:
    """As Score-P writes it: nine tenths are the calls of ranks, and the rest four series, a value a record."""
    archive, loops = Archive(folder), _event_loops()
    calls, samples = events * 9 // 10 // threads // 2 * 2, events // 10 // _SERIES
    length = calls * step_ns
    enter, leave, metric = (address_of(f"EvtWriter_{kind}") for kind in ("Enter", "Leave", "Metric"))
    archive.define("ClockProperties", 10**9, START_NS, length, _DATE_NS)
    archive.define("SystemTreeNode", 0, "node", "node", UNDEFINED)
    for region in range(regions):
        archive.define("Region", region, f"function_{region}", "", "", 1, 1, 0, "", 0, 0)
    for rank in range(threads):
        arguments = enter, leave, archive.open_location(rank), START_NS, step_ns, calls, regions
        loops.calls(*map(ctypes.c_uint64, arguments))
        archive.close_location(rank)
        archive.define("LocationGroup", rank, f"MPI Rank {rank}", 1, 0, UNDEFINED)
        archive.define("Location", rank, "Master thread", 1, calls, rank)
    for series in range(_SERIES):
        location, name = threads + series, f"s{series // 2} [package {series % 2}]"
        arguments = metric, archive.open_location(location), START_NS + series % 2, length // samples, samples
        loops.samples(*map(ctypes.c_uint64, (*arguments, 2 * series + 1)))
        archive.close_location(location)
        archive.define("Location", location, "", 3, samples, 0)
        archive.define("MetricMember", series, name, "", 0, 0, 4, 1, 0, "B")
        archive.define("MetricClass", 2 * series, 1, [series], 2, 1)
        archive.define("MetricInstance", 2 * series + 1, 2 * series, location, 2, 0)
    archive.close("node", {})
    return folder
