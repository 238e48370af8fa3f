"""Builds programs with markers, and records them."""

import json
import shlex
import subprocess
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import otf2

from engine_support import properties
from support import TESTS, uncore_trace
from uncore_plugin import read_trace

PROGRAMS = TESTS / "record" / "markers" / "programs"
SIMULATE = ("--simulate", "haswell-ep", "-M", "memory")
KOKKOS = Path("/usr/include/trilinos")


@cache
def config(*flags):
    return shlex.split(uncore_trace("config", *flags).stdout)


def build(folder, compiler, source, *flags):
    """`source` is one of `PROGRAMS`, or a path."""
    program = folder / Path(source).stem
    ahead = [flag for flag in flags if str(flag).endswith(".f90")]
    behind = [flag for flag in flags if flag not in ahead]
    subprocess.run([compiler, "-pthread", *ahead, PROGRAMS / source, *behind, "-o", program], cwd=folder, check=True)
    return program


def record(folder, *command, events=SIMULATE, **options):
    """Into `folder`/t."""
    return uncore_trace("record", "-m", *events, "-o", folder / "t", "--", *command, **options)


def warnings_of(folder):
    return json.loads(properties(folder)["WARNINGS"])


def steps_by_process(folder):
    """Each thread's entries and exits as one string, as the `otf2` package reads them. otf2-print must agree."""
    anchor = str(folder / "traces.otf2")
    checked = subprocess.run(["otf2-print", "-Werror", "--silent", anchor], capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    threads, processes = defaultdict(list), defaultdict(list)
    with otf2.reader.open(anchor) as trace:
        for location, event in trace.events:
            if isinstance(event, otf2.events.Enter | otf2.events.Leave):
                threads[location].append(("+" if isinstance(event, otf2.events.Enter) else "-") + event.region.name)
    for location, steps in threads.items():
        processes[location.group.name].append(" ".join(steps))
    return dict(processes)


def steps_of_threads(folder):
    return sorted(steps for threads in steps_by_process(folder).values() for steps in threads)


def calls_of(folder):
    return {row["region"]: row["calls"] for row in read_trace(folder).report()["region_times"]}


def estimates_of(report, series, figure="estimate"):
    sums = Counter()
    for row in report["regions"]:
        sums[row["region"]] += row[figure] if row["series"] == series else 0
    return sums
