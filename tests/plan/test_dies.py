"""Packages of several dies. The cpumasks are those that Linux's RAPL driver gives: the first CPU of each die."""

import os
import time
from dataclasses import replace

import pytest

from engine_support import samples
from events_support import Tree
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording
from uncore_plugin.record.storage import Output

PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY = 1, 9  # linux/perf_event.h


def two_packages(root, dies, **cpu):
    """Each die has one CPU."""
    tree = Tree(root, **cpu).power("pkg")
    for number in range(2 * dies):
        tree.write(f"sys/devices/system/cpu/cpu{number}/topology/physical_package_id", number // dies)
        tree.write(f"sys/devices/system/cpu/cpu{number}/topology/die_id", number % dies)
    return tree.write("sys/bus/event_source/devices/power/cpumask", f"0-{2 * dies - 1}")


@pytest.mark.parametrize(("family", "model"), [(25, 0x11), (26, 0x02), (26, 0xF0)], ids=["zen4", "zen5", "unknown"])
def test_amds_package_energy_is_read_once_and_its_caches_each(tmp_path, family, model):
    tree = two_packages(tmp_path, 4, vendor="AuthenticAMD", family=family, model=model).pmu("amd_l3", cpumask="0-7")
    lanes = make_plan(Request(events=("amd_l3/event=4/",), metrics=("power",)), tree.machine).lanes
    assert [[group.cpu for group in lane.groups if group.pmu == "power"] for lane in lanes] == [[0], [4]]
    assert [series.boxes for series in lanes[0].series] == [4, 1]


@pytest.mark.parametrize(("dies", "others"), [(1, []), (2, [(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, ())])])
def test_intels_dies_are_each_read_on_their_own_cpu(tmp_path, dies, others):
    """A group keeps PERF_EV_CAP_READ_ACTIVE_PKG only if each member has it: see perf_group_attach in Linux."""
    lanes = make_plan(Request(metrics=("power",)), two_packages(tmp_path, dies).machine).lanes
    groups = [group for lane in lanes for group in lane.groups]
    assert [group.cpu for group in groups] == list(range(2 * dies))
    for group in groups:
        assert [(counter.type, counter.event.config, counter.series) for counter in group.counters[1:]] == others


@pytest.mark.system_wide
@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_the_kernel_takes_such_a_group_and_both_dies_add_up(tmp_path):
    """The stand-in for a box is the software PMU, whose event 0 counts each CPU's nanoseconds."""
    tree = Tree(tmp_path).pmu("uncore_x", number=PERF_TYPE_SOFTWARE)
    tree.write("sys/devices/system/cpu/cpu1/topology/physical_package_id", 0)
    tree.write("sys/devices/system/cpu/cpu1/topology/die_id", 1)
    plan = make_plan(Request(events=("uncore_x/event=0,name=ns/",)), replace(tree.machine, chip=None))
    assert [len(group.counters) for group in plan.lanes[0].groups] == [2, 2]
    recording = Recording(plan, [CounterProducer(plan)], Output(tmp_path / "trace"))
    recording.start()
    time.sleep(0.3)
    recording.stop()
    (start, first), *_, (end, last) = samples(tmp_path / "trace")["ns [package 0]"]
    assert (last - first) / (end - start) == pytest.approx(2e9, rel=0.1)
