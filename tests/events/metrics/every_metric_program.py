"""Runs in the guest: counts injected lines, and measures the rate of each metric. Prints all of it as JSON."""

import json
import os
import sys
import time
from operator import itemgetter
from pathlib import Path

from uncore_plugin import Counters
from uncore_plugin.doctor.checks import diagnose
from uncore_plugin.events.select import select
from uncore_plugin.events.target import Target
from uncore_plugin.machine.machine import discover
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request

job = json.loads(sys.argv[1])
machine = discover()


def inject(times=1):
    """From the CPU that has the package's counters, so that no line is sent while Linux changes their events."""
    cpus = os.sched_getaffinity(0)
    for package, (read, written) in enumerate(job["lines"]):
        os.sched_setaffinity(0, machine.topology.cpus(package)[:1])
        for _ in range(times):
            Path("/dev/memory-traffic").write_text(f"{package} {read} {written}\n")
            time.sleep(0.01)
    os.sched_setaffinity(0, cpus)


def injected(times=1, **selection):
    with Counters(**selection) as counters:
        counters.start()
        inject(times)
        counters.stop()
        return [(count.name, count.package, count.value) for count in counters.read().counts]


def reading(counters):
    """How long it took, which is how wrong its time can be, and its counts."""
    start = time.monotonic()
    counts = counters.read().counts
    return time.monotonic() - start, counts


def rates(**selection):
    """A busy host delays readings, so this goes on until their times can be off by 2% at most, or for 30 s."""
    with Counters(**selection) as counters:
        counters.start()
        took, first = min((reading(counters) for _ in range(5)), key=itemgetter(0))
        while True:
            time.sleep(0.3)
            took_last, last = reading(counters)
            if last[0].seconds - first[0].seconds > min(50 * max(took, took_last), 30):
                break
    pairs = zip(first, last, strict=True)
    return [(a.name, a.package, (b.value - a.value) / (b.seconds - a.seconds)) for a, b in pairs]


def rates_in_parts(metric, counters):
    """Its events, as many at a time as the box has counters. Taking turns would lose time in the emulator."""
    for series in select(machine, [], [metric]).series:
        names = [event.name for event in series.events]
        for start in range(0, len(names), counters):
            for _, package, rate in rates(events=names[start : start + counters]):
                yield series.name, package, float(series.scale) * rate


def self_test(share):
    """QEMU's memory moves nothing through the counters, so the buffer reports a share of its own size."""
    from uncore_plugin import UncoreError
    from uncore_plugin.doctor import self_test

    class Buffer:
        def __init__(self, words, _):
            self.lines = int(share * words / 8)

        def sum(self):
            Path("/dev/memory-traffic").write_text(f"0 {self.lines} 0\n")

        def fill(self, _):
            Path("/dev/memory-traffic").write_text(f"1 0 {self.lines}\n")

    self_test.np.ones = Buffer
    try:
        self_test.run_self_test(discover(), "perf")
    except UncoreError as error:
        return str(error)
    return "passed"


for path in Path("/sys/bus/event_source/devices").glob("amd_df/perf_event_mux_interval_ms"):
    path.write_text("100")  # the emulator loses 2 ms of each turn
with Counters(events="cpu-clock") as probe:
    offered = probe.supported_metrics()
result = {
    "offered": offered,
    "notes": make_plan(Request(), machine).notes,
    "link_notes": make_plan(Request(metrics=("interconnect",)), machine).notes if "interconnect" in offered else [],
    "doctor": diagnose(Target(machine)),
    "injected": [count for selection in job["inject"] for count in injected(**selection)],
    "rates": [
        *(rate for metrics in job["runs"] for rate in rates(metrics=metrics)),
        *(rate for metric in job["in_parts"] for rate in rates_in_parts(metric, counters=12)),
    ],
    "self_test": [self_test(share) for share in job["shares"]],
}
Path("result.json").write_text(json.dumps(result))
