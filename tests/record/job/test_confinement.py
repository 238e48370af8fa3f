"""A job that has a part of the node is told that the counts are the whole node's."""

import os
import subprocess
from dataclasses import replace

import pytest

from api_support import python
from engine_support import properties
from scorep_support import job, run_host
from support import uncore_trace
from uncore_plugin.machine.topology import Place, Topology
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.job import confinement

SIMULATE = ("--simulate", "haswell-ep")
CORES = len(set(subprocess.check_output(["lscpu", "-p=core,socket"], text=True).split("#")[-1].split()[1:]))
needs_two_cores = pytest.mark.skipif(CORES < 2, reason="needs two cores")
RANKS = {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_SIZE": "4"}


def bind():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


@needs_two_cores
def test_record_stat_and_a_session_say_so(tmp_path):
    words = f"at most 1 of the node's {CORES} cores"
    assert words in uncore_trace("record", *SIMULATE, "-o", tmp_path / "a", "--", "true", preexec_fn=bind).stderr
    assert words in uncore_trace("stat", *SIMULATE, "--json", "--", "true", preexec_fn=bind).stdout
    source = """
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), [min(os.sched_getaffinity(0))])
        Session(simulate="haswell-ep", output="b").start().close()
        Session(events="page-faults:u", output="c").start().close()
    """
    assert words in python(source, tmp_path).stderr
    assert [words in properties(tmp_path / name)["WARNINGS"] for name in "abc"] == [True, True, False]


@needs_two_cores
@pytest.mark.parametrize(
    ("selection", "times"), [("simulate='haswell-ep', metrics='memory'", 1), ("events='page-faults:u'", 0)]
)
def test_counters_say_so_once(tmp_path, selection, times):
    source = f"""
        import warnings
        warnings.simplefilter("always")
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), [min(os.sched_getaffinity(0))])
        with Counters({selection}) as counters:
            counters.start()
            counters.read(), counters.sample()
    """
    assert python(source, tmp_path).stderr.count(f"at most 1 of the node's {CORES} cores") == times


@needs_two_cores
@pytest.mark.parametrize(("cpus", "times"), [(1, 1), (os.cpu_count(), 0)])
def test_the_scorep_plugin_says_so_and_leaves_no_trace_of_its_own(tmp_path, cpus, times):
    run = run_host(tmp_path, job("memory", UNCORE_SIMULATE="haswell-ep", SLURM_CPUS_ON_NODE=cpus), "sleep=30")
    assert run.stderr.count(f"of the node's {CORES} cores") == times
    assert run.samples and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("own", "cpuset", "environment", "ranks", "cores"),
    [
        (range(8), range(8), {}, None, None),
        (range(4), range(8), {}, None, None),  # a hardware thread of each core
        ([0, 4], range(8), {}, None, 1),
        (range(8), range(8), {"SLURM_CPUS_ON_NODE": "2"}, None, 2),
        (range(8), range(8), {"SLURM_JOB_CPUS_PER_NODE": "2"}, None, None),  # salloc, on a login node
        ([0], [0], {"SLURM_STEP_ID": "0", "SLURM_CPUS_ON_NODE": "1", "SLURM_JOB_CPUS_PER_NODE": "8(x2)"}, None, None),
        ([0], range(8), RANKS, None, None),
        ([0], [0, 1], RANKS, None, 2),
        ([0], range(8), RANKS, {0, 1, 2, 3}, None),
        ([0], range(8), RANKS, {0, 1, 4, 5}, 2),
    ],
)
def test_what_a_job_has_of_four_cores_with_two_threads(monkeypatch, tmp_path, own, cpuset, environment, ranks, cores):
    plan = make_plan(Request(simulate="haswell-ep"))
    topology = Topology({cpu: Place(0, 0, cpu % 4) for cpu in range(8)})
    plan = replace(plan, machine=replace(plan.machine, topology=topology, root=tmp_path))
    monkeypatch.setattr(confinement, "cpus_of", lambda task: set(own))
    monkeypatch.setattr(confinement, "_cpuset", lambda: set(cpuset))
    found = confinement.Confinement(plan, environment, lambda: ranks).warnings()
    assert [text.split(",")[0] for text in found] == [f"This job has at most {cores} of the node's 4 cores"] * bool(
        cores
    )
