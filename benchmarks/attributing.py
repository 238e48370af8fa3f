"""Time and memory of `report` on 2 million events of 32 threads in 200 regions.

Name another `uncore-trace`, such as an earlier release's, to get the ratios to it.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import UNCORE_TRACE, print_table
from benchmarks.made_up_traces import instrumented

ROUNDS = 5


def _measure(*command: object) -> tuple[float, float]:
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    commands = {"fitted": [UNCORE_TRACE, "report"], "equal": [UNCORE_TRACE, "report", "--attribution", "equal"]}
    if len(sys.argv) > 1:
        commands["the other"] = [sys.argv[1], "report"]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for label, step_ns in (("10 us", 10_000), ("1 ms", 1_000_000)):
            trace = instrumented(Path(scratch, str(step_ns)), 2_000_000, threads=32, regions=200, step_ns=step_ns)
            runs = [[_measure(*command, trace) for command in commands.values()] for _ in range(ROUNDS)]
            best = [tuple(map(min, zip(*column, strict=True))) for column in zip(*runs, strict=True)]
            ratios = (f"{ours / theirs:.2f}" for ours, theirs in zip(best[0], best[-1], strict=True))
            rows.append((label, *(f"{seconds:.2f} s, {size:.0f} MB" for seconds, size in best), *ratios))
    print_table(("An event every", *commands, "Ratio of times", "Of memory"), rows)


if __name__ == "__main__":
    main()
