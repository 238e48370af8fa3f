"""The cost of a region's begin and end in C, beside two clock readings and Score-P, and the size of the trace."""

from __future__ import annotations

import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import UNCORE_TRACE, print_table
from uncore_plugin import read_trace

VISITS = 10_000_000
SOURCE = Path(__file__).with_name("marker_loop.c")
WAYS = ("name", "handle")


def costs(command: Sequence[object], **variables: str) -> list[str]:
    """The median burst, all bursts, the clock's median burst, their ratio, and all processes' CPU time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(list(map(str, command)), env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    visit, mean, clocks, _ = map(float, done.stdout.split())
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return [f"{visit:.1f} ns", f"{mean:.1f} ns", f"{clocks:.1f} ns", f"{visit / clocks:.2f}", f"{cpu_s:.1f} s"]


def contents(folder: Path, visits: int) -> list[str]:
    """The visits that the trace holds, and its size. It is removed."""
    counted = sum(row["calls"] for row in read_trace(folder).report()["region_times"] if "stencil" in row["region"])
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    shutil.rmtree(folder)
    return [f"{counted:,}", f"{size / 1e6:.0f} MB, {size / visits:.1f} B a visit"]


def ours(folder: Path, visits: int) -> Iterator[list[str]]:
    flags = shlex.split(subprocess.check_output([UNCORE_TRACE, "config", "--cflags", "--libs"], text=True))
    subprocess.run(["cc", "-O2", SOURCE, "-o", folder / "ours", *flags], check=True)
    record = [UNCORE_TRACE, "record", "-m", "-e", "page-faults:u", "--command-only", "-o", folder / "trace", "--"]
    for way in WAYS:
        yield [f"By {way}", *costs([*record, folder / "ours", way, visits]), *contents(folder / "trace", visits)]
    yield ["By name, without a recorder", *costs([folder / "ours", "name", visits // 10])[:-1], "", "", ""]


def scorep(folder: Path, visits: int) -> Iterator[list[str]]:
    command = ["scorep", "--user", "--nocompiler", "gcc", "-O2", SOURCE, "-o", "scorep"]
    subprocess.run(command, cwd=folder, check=True)
    variables = {
        "SCOREP_ENABLE_TRACING": "true",
        "SCOREP_ENABLE_PROFILING": "false",
        "SCOREP_TOTAL_MEMORY": "32M",  # it is used again after each flush, so the median burst has no page fault
        "SCOREP_EXPERIMENT_DIRECTORY": str(folder / "trace"),
    }
    for way in WAYS:
        figures = costs([folder / "scorep", way, visits], **variables)
        yield [f"Score-P, by {way}", *figures, *contents(folder / "trace", visits)]


def main() -> None:
    visits = int(sys.argv[1]) if sys.argv[1:] else VISITS
    with tempfile.TemporaryDirectory() as folder:
        rows = list(ours(Path(folder), visits))
        if shutil.which("scorep"):
            rows += scorep(Path(folder), visits)
        else:
            print("Score-P is left out, as `scorep` is not on the PATH.\n")
    headers = ("Median burst", "All bursts", "Two `clock_gettime`", "Ratio", "CPU time of all", "Counted", "Trace")
    print_table((f"{visits:,} visits", *headers), rows)


if __name__ == "__main__":
    main()
