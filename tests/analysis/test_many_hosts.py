"""Hosts are analysed one at a time, by processes or MPI ranks, with the results of a trace that is read whole."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from runpy import run_path

import pytest
from pytest import approx

from analysis_support import report
from engine_support import started, wait_for
from support import ENVIRONMENT, TESTS, mpirun, needs, uncore_trace
from uncore_plugin import read_trace

with_regions = run_path(str(TESTS.parent / "benchmarks" / "made_up_traces.py"))["with_regions"]
NODES = 35


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """More than are added up at once. All have the same counts."""
    folder = tmp_path_factory.mktemp("nodes")
    for node in range(NODES):
        with_regions(folder / "run" / f"n{node}", host=f"n{node}", samples=60, calls=80, regions=3, names=1)
    uncore_trace("merge", folder / "run", "-o", folder / "merged")
    return folder


def on_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


@pytest.mark.long
def test_every_way_gives_the_same(nodes):
    whole = json.loads(json.dumps(read_trace(nodes / "merged").report()))
    assert report(nodes / "merged") == whole and len(whole["nodes"][0]["hosts"]) == NODES
    del whole["time_axis"]
    assert report(nodes / "run") == whole
    assert json.loads(uncore_trace("report", nodes / "run", "--json", preexec_fn=on_one_core).stdout) == whole


@pytest.mark.long
def test_the_ranking_is_the_sum_of_the_nodes(nodes):
    def first_row(trace):
        lines = uncore_trace("report", trace).stdout.partition("Regions by s0")[2].splitlines()
        name, calls, estimate, unit, *_ = lines[2].split()
        return lines[0], name, int(calls.replace(",", "")), float(estimate) * {"MB": 1e6, "GB": 1e9}[unit]

    (_, name, calls, estimate), (title, *summed) = first_row(nodes / "run" / "n0"), first_row(nodes / "run")
    assert summed == [name, NODES * calls, approx(NODES * estimate, rel=0.002)] and f"over {NODES} hosts" in title


@pytest.mark.long
@needs("mpirun")
def test_mpi_ranks_give_the_same_and_a_damaged_node_ends_them_all(nodes, tmp_path):
    def by_ranks(trace):
        command = mpirun("-n", 2, "uncore-trace", "report", trace, "--json", "--mpi")
        return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)

    assert json.loads(by_ranks(nodes / "run").stdout) == report(nodes / "run")
    damaged = shutil.copytree(nodes / "run", tmp_path / "run")
    (damaged / "n3" / "traces" / "0.evt").write_bytes(b"")
    done = by_ranks(damaged)
    assert (done.returncode, done.stdout) == (1, "") and "n3/traces/0.evt" in done.stderr
    assert "n3/traces/0.evt" in uncore_trace("report", damaged, status=1).stderr


def test_a_folder_gets_a_page_and_one_host_twice_is_refused(nodes, tmp_path):
    for name in ("n0", "n1"):
        shutil.copytree(nodes / "run" / name, tmp_path / "run" / name)
    assert "over 2 hosts" in uncore_trace("report", tmp_path / "run", "--html", tmp_path / "page.html").stdout
    shutil.copytree(nodes / "run" / "n1", tmp_path / "run" / "other")
    assert "both of the host n1" in uncore_trace("report", tmp_path / "run", status=2).stderr


@pytest.mark.long
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_ctrl_c_ends_the_workers(tmp_path):
    for node in range(40):
        with_regions(tmp_path / f"n{node}", host=f"n{node}", samples=5000, calls=20000, regions=100)
    with started("report", tmp_path, stdout=subprocess.DEVNULL) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        wait_for(lambda: len(children.read_text().split()) > 1)
        workers = children.read_text().split()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 128 + signal.SIGINT)
    assert not any(Path("/proc", worker).exists() for worker in workers)


@pytest.mark.long
def test_a_wide_trace_shows_the_figures_of_its_json(tmp_path):
    with_regions(tmp_path, samples=400, calls=1600, regions=400, names=7, boxes=4)
    shown = uncore_trace("report", tmp_path, "--top", 1).stdout
    name, _, estimate, unit, *_ = shown.partition("Regions by s0")[2].splitlines()[2].split()
    rows = [row for row in read_trace(tmp_path, series="s0").regions if row.region == name]
    assert sum(row.estimate for row in rows) == approx(float(estimate) * {"MB": 1e6, "GB": 1e9}[unit], rel=0.002)
    assert len(rows) == 8 and "Only 6 of the 7 series" in shown
