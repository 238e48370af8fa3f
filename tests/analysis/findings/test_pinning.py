"""A program that moves itself between two CPUs 19 times."""

import os
import shutil
from pathlib import Path

import pytest
from pytest import approx

from analysis_support import report
from stacks_support import built, sample
from support import uncore_trace, xeon_vm

WANDERER = Path(__file__).with_name("wanderer.c")


def kinds(found):
    return [each["kind"] for each in found["findings"]]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_threads_cpus_and_moves(tmp_path):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    sample(tmp_path, built(WANDERER), *cpus)
    (thread,) = report(tmp_path, "--by", "thread")["thread_placement"]
    assert set(thread["cpus"]) >= set(cpus) and 19 <= thread["moves"] <= 22
    assert "Where the threads ran" in uncore_trace("report", tmp_path, "--by", "thread").stdout
    assert "thread_placement" not in report(tmp_path, "--by", "thread", "--start", "0.1s")


@pytest.mark.long
@pytest.mark.xeon_vm
def test_only_moves_between_numa_nodes_are_a_finding(tmp_path):
    shutil.copy(built(WANDERER), tmp_path)
    script = """cpus() { tr ,- '  ' </sys/devices/system/node/node$1/cpulist; }
        set -- $(cpus 1); far=$1; set -- $(cpus 0)
        uncore-trace record -g -F 499 -e page-faults --command-only -o far -- ./wanderer $1 $far
        uncore-trace record -g -F 499 -e page-faults --command-only -o near -- ./wanderer $1 $2"""
    xeon_vm(tmp_path, script, "--no-uncore")
    far, near = (report(tmp_path / name, "--by", "thread") for name in ("far", "near"))
    (thread,) = far["thread_placement"]
    assert thread["nodes"] == approx({"0": 0.5, "1": 0.5}, abs=0.1) and 19 <= thread["node_moves"] <= 22
    assert (kinds(far), kinds(near)) == (["unpinned"], [])
