"""Runs in the guest: counts injected lines, and measures the rate of each metric. Prints all of it as JSON."""

import json
import sys
import time
from pathlib import Path

from uncore_plugin import Counters
from uncore_plugin.doctor.checks import diagnose
from uncore_plugin.events.select import select
from uncore_plugin.events.target import Target
from uncore_plugin.machine.machine import discover
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request

job = json.loads(sys.argv[1])


def inject(times=1):
    for _ in range(times):
        for package, (read, written) in enumerate(job["lines"]):
            Path("/dev/memory-traffic").write_text(f"{package} {read} {written}\n")
        time.sleep(0.01)


def injected(times=1, **selection):
    with Counters(**selection) as counters:
        counters.start()
        inject(times)
        counters.stop()
        return [(count.name, count.package, count.value) for count in counters.read().counts]


def quickest_reading(counters):
    """A busy host delays readings, and the one that took least has the truest time."""
    found = []
    for _ in range(5):
        start = time.monotonic()
        found.append((counters.read().counts, time.monotonic() - start))
    return min(found, key=lambda pair: pair[1])


def rates(**selection):
    with Counters(**selection) as counters:
        counters.start()
        first, took = quickest_reading(counters)
        time.sleep(min(max(50 * took, 1), 6))
        last, _ = quickest_reading(counters)
    return [
        (a.name, a.package, (b.value - a.value) / (b.seconds - a.seconds)) for a, b in zip(first, last, strict=True)
    ]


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
    path.write_text("400")  # the emulator loses 2 ms of each turn
machine = discover()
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
