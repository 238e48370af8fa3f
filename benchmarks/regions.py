"""The cost of entering and leaving a region, with the writing of the trace included, beside other context managers."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import median

import numpy as np
import otf2

from uncore_plugin import Counters, Session

ROUNDS = 5


def visit(region: Callable[[str], AbstractContextManager[object]], visits: int) -> None:
    for _ in range(visits):
        with region("solve"):
            pass


def empty(visits: int) -> None:
    visit(nullcontext, visits)


def session_with(events: list[str], decorated: bool = False) -> Callable[[int], None]:
    def run(visits: int) -> None:
        with Session(events=events, metrics="memory", simulate="haswell-ep") as session:
            if decorated:
                function = session.region("solve")(lambda: None)
                for _ in range(visits):
                    function()
            else:
                visit(session.region, visits)

    return run


def otf2_package(visits: int) -> None:
    with tempfile.TemporaryDirectory() as folder, otf2.writer.open(folder, timer_resolution=10**9) as trace:
        node = trace.definitions.system_tree_node("node")
        writer = trace.event_writer("thread", group=trace.definitions.location_group("p", system_tree_parent=node))
        region = trace.definitions.region("solve")
        for _ in range(visits):
            writer.enter(time.monotonic_ns(), region)
            writer.leave(time.monotonic_ns(), region)


def array_reads(reads: int) -> None:
    with Counters(events="page-faults:u,task-clock:u") as counters:
        counters.start()
        out = np.empty(len(counters.labels))
        for _ in range(reads):
            counters.read_into(out)


CASES = [
    ("`contextlib.nullcontext`, which records nothing", empty, 2_000_000),
    ("`with session.region(name)`", session_with([]), 2_000_000),
    ("A decorated function, call included", session_with([], decorated=True), 2_000_000),
    ("A region with two thread counters", session_with(["page-faults:u", "task-clock:u"]), 400_000),
    ("Enter and leave through the `otf2` package", otf2_package, 50_000),
    ("`Counters.read_into`, two thread counters", array_reads, 400_000),
]


def main() -> None:
    """Time is that of all the process's threads, from opening the session to its finished trace."""
    costs: dict[str, list[float]] = {name: [] for name, _, _ in CASES}
    for _ in range(ROUNDS):
        for name, run, visits in CASES:
            began = time.process_time_ns()
            run(visits)
            costs[name].append((time.process_time_ns() - began) / visits)
    print("| Each | CPU time | Ratio to `nullcontext` |\n|---|---|---|")
    for name, samples in costs.items():
        print(f"| {name} | {median(samples):.0f} ns | {median(samples) / median(costs[CASES[0][0]]):.2f} |")


if __name__ == "__main__":
    main()
