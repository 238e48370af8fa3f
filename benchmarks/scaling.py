"""Cost against the number of boxes, at 1 kHz. A group of four software counters stands in for each box."""

import multiprocessing
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import cpu_seconds, megabytes, print_table
from uncore_plugin.machine.topology import Package
from uncore_plugin.plan.model import Lane
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording
from uncore_plugin.record.storage import Output

SECONDS = 8


def _measure(boxes: int) -> tuple[object, ...]:
    plan = make_plan(Request(events=("page-faults,context-switches,minor-faults,major-faults",), interval_ns=10**6))
    model, lanes = plan.lanes[0], []
    for package, group in enumerate((model.groups[0], model.groups[-1])):
        series = [replace(each, package=package, box=f"box{box}") for box in range(boxes) for each in model.series]
        groups = [
            replace(group, counters=tuple(replace(c, series=(4 * box + i,)) for i, c in enumerate(group.counters)))
            for box in range(boxes)
        ]
        lanes.append(Lane(Package(package), (group.cpu,), tuple(series), tuple(groups), ()))
    with tempfile.TemporaryDirectory() as folder:
        plan = replace(plan, lanes=tuple(lanes))
        recording = Recording(plan, [CounterProducer(plan)], Output(Path(folder)))
        recording.start()
        cpu, start = cpu_seconds("self"), time.monotonic()
        time.sleep(SECONDS)
        cpu, ticks = cpu_seconds("self") - cpu, (time.monotonic() - start) * 1000
        ticks -= recording.stop().missed_ticks / 2
    return 2 * boxes, 8 * boxes, f"{cpu / ticks * 1e6:.0f} us", f"{megabytes('self', 'VmHWM'):.0f} MB"


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.map(_measure, (1, 15, 30, 45, 60), chunksize=1)
    print_table(("Boxes", "Series", "CPU time a tick", "Peak resident memory"), rows)


if __name__ == "__main__":
    main()
