"""`report` at scale: many events, many regions and series, and many nodes.

Name another `uncore-trace`, such as an earlier release's, to get the ratios to it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import UNCORE_TRACE, print_table
from benchmarks.made_up_traces import instrumented, sampled, with_regions

OTHER = sys.argv[1:2]
NODE = {"samples": 2000, "calls": 8000, "regions": 20}
_PEAK = "import os, sys; status = os.spawnvp(os.P_WAIT, sys.argv[1], sys.argv[1:]); import resource; "
_PEAK += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr); sys.exit(status)"
"""A small process in between, as a child's peak memory starts from its parent's."""


def _measure(*command: object) -> tuple[float, float]:
    """Seconds, and the megabytes of the largest process."""
    began, words = time.perf_counter(), [sys.executable, "-S", "-c", _PEAK, *map(str, command)]
    done = subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - began, int(done.stderr.split()[-1]) * 1024 / 1e6


def _cell(seconds: float, megabytes: float) -> str:
    return f"{seconds:.2f} s, {megabytes:.0f} MB"


def _beside_other(label: str, trace: Path, rounds: int = 1, page: bool = False) -> tuple[str, ...]:
    """The programs take turns, and each one's best round counts."""
    pages = {program: trace / f"page{number}.html" for number, program in enumerate((UNCORE_TRACE, *OTHER))}
    runs = [[_measure(each, "report", trace, *("--html", pages[each]) * page) for each in pages] for _ in range(rounds)]
    figures = [min(found) for found in zip(*runs, strict=True)]
    sizes = [f", page {each.stat().st_size / 1e6:.1f} MB" if page else "" for each in pages.values()]
    cells = [_cell(*each) + size for each, size in zip(figures, sizes, strict=True)]
    ratios = [f"{ours / theirs:.2f}" for ours, theirs in zip(*figures, strict=True)] if OTHER else []
    return label, *cells, *ratios


def _one_node(scratch: Path) -> Iterator[tuple[str, ...]]:
    for label, events, step_ns in (("2", 2, 10_000), ("2, over 56 s", 2, 1_000_000), ("20", 20, 10_000)):
        trace = instrumented(scratch / label, events * 10**6, threads=32, regions=200, step_ns=step_ns)
        yield _beside_other(f"Million events: {label}", trace, rounds=14 // events + 1)
        shutil.rmtree(trace)
    for label, samples in (("50,000", 50_000), ("500,000", 500_000)):
        trace = sampled(scratch / label, samples)
        yield _beside_other(f"{label} call-stack samples", trace, rounds=3)
        yield _beside_other("The same with the page", trace, rounds=3, page=True)
    for label, names, boxes, regions in (
        ("1,000 regions, 480 series of boxes", 4, 60, 1000),
        ("1,000 regions, 480 different series", 240, 1, 1000),
    ):
        trace = with_regions(scratch / label, samples=10_000, calls=100_000, regions=regions, names=names, boxes=boxes)
        yield _beside_other(label, trace)
        yield _beside_other("The same with the page", trace, page=True)
    trace = with_regions(scratch / "wide", samples=10_000, calls=100_000, regions=10_000, names=4, boxes=60)
    yield (
        "10,000 regions, 480 series of boxes",
        _cell(*_measure(UNCORE_TRACE, "report", trace)),
        *[""] * 3 * len(OTHER),
    )


def _many_nodes(scratch: Path) -> Iterator[tuple[str, ...]]:
    first, second = sorted(os.sched_getaffinity(0))[:2]
    for count in (100, 1000):
        folder = scratch / f"nodes{count}"
        for node in range(count):
            with_regions(folder / f"node{node}", host=f"node{node}", **NODE)
        report = [UNCORE_TRACE, "report", folder]
        one = _measure("taskset", "-c", first, *report)
        two = _measure("taskset", "-c", f"{first},{second}", *report)
        ranks = _measure("mpirun", "--allow-run-as-root", "-n", 2, *report, "--mpi")
        yield (
            f"{count:,}",
            *(_cell(*each) for each in (one, two, ranks)),
            *(f"{one[0] / each[0]:.2f}" for each in (two, ranks)),
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        beside = ("The other", "Ratio of times", "Of memory") * len(OTHER)
        print_table(("Trace", "`report`", *beside), _one_node(Path(scratch)))
        print_table(
            ("Nodes", "One core", "Two cores", "Two ranks", "Gain by cores", "By ranks"), _many_nodes(Path(scratch))
        )


if __name__ == "__main__":
    main()
