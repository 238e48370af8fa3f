"""The direct back end's register accesses a tick, and its frozen time, counted by the simulator."""

import time

from benchmarks.harness import print_table
from uncore_plugin.machine.boxes import MSR
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.direct import simulator
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording

INTERVAL_NS, SECONDS = 10**6, 3


def _count(metrics: str, freeze: bool) -> tuple[object, ...]:
    plan = make_plan(Request(metrics=(metrics,), simulate="haswell-ep", freeze=freeze, interval_ns=INTERVAL_NS))
    recording, others = Recording(plan, [CounterProducer(plan)]), set(simulator.running)
    recording.start()
    packages = set(simulator.running) - others

    def state() -> list[float]:
        due = len(packages) * time.monotonic_ns() / INTERVAL_NS - recording.status().missed_ticks
        return [due, sum(package.accesses for package in packages), sum(package.frozen_ns for package in packages)]

    before = state()
    time.sleep(SECONDS)
    ticks, accesses, frozen_ns = (after - earlier for after, earlier in zip(state(), before, strict=True))
    recording.stop()
    # One access for a counter in an MSR, one for each half in PCI space, and two writes for a freeze.
    least = sum(len(planned.counters) * (1 if planned.box.space == MSR else 2) for planned in plan.lanes[0].boxes)
    frozen = f"{frozen_ns / ticks / 1000:.1f} us" if freeze else "-"
    return f"`{metrics}`", "yes" if freeze else "no", f"{accesses / ticks:.1f}", least + 2 * freeze, frozen


def main() -> None:
    rows = [_count(metrics, freeze) for metrics in ("memory", "memory,llc,interconnect") for freeze in (False, True)]
    print_table(("Metrics", "Freeze", "Accesses a tick and package", "Least possible", "Frozen a tick"), rows)


if __name__ == "__main__":
    main()
