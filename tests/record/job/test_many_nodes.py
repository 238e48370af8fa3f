import json
import os
import shutil
import subprocess

import pytest

from engine_support import samples
from support import ENVIRONMENT, uncore_trace
from uncore_plugin.record.job.launchers import find_launch

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")


def mpirun(folder, *words):
    return subprocess.run([*MPIRUN, *words], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)


@needs_mpi
@pytest.mark.skipif(os.geteuid() != 0, reason="giving a process its own host name needs root")
def test_one_collector_a_node_stays_for_the_last_rank(tmp_path):
    """Open MPI starts a daemon for each host through `agent`, which gives it that name instead of logging in."""
    agent = tmp_path / "agent"
    agent.write_text('#!/bin/sh\nhost=$1; shift\nexec unshare --uts sh -c "hostname $host; $*"\n')
    agent.chmod(0o755)
    rank = 'sleep $((OMPI_COMM_WORLD_LOCAL_RANK == 2)); echo "$(hostname) $OMPI_COMM_WORLD_RANK"'
    record = ["uncore-trace", "record", "--simulate", "haswell-ep", "-o", "run/{HOSTNAME}", "--", "sh", "-c", rank]
    loopback = ["--mca", "oob_tcp_if_include", "lo", "--mca", "rtc", "^hwloc"]
    hosts = ["--mca", "plm_rsh_agent", agent, "--host", "node-a:3,node-b:3", "-x", "PATH", "-n", "6"]
    done = mpirun(tmp_path, *loopback, *hosts, *record)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == [f"node-{'ab'[rank // 3]} {rank}" for rank in range(6)]
    assert done.stderr.count("wrote 4 series") == 2
    for host in ("node-a", "node-b"):
        assert samples(tmp_path / "run" / host)["memory_read_bytes [package 0]"][-1][0] > 1
    uncore_trace("merge", tmp_path / "run/node-a", tmp_path / "run/node-b", "-o", tmp_path / "all")
    report = json.loads(uncore_trace("report", "--json", tmp_path / "all").stdout)
    assert {series["host"] for series in report["series"]} == {"node-a", "node-b"}


@needs_mpi
def test_no_rank_runs_if_the_collector_cannot_start(tmp_path):
    done = mpirun(tmp_path, "-n", "3", "uncore-trace", "record", "-e", "page-fault", "--", "touch", "ran")
    assert done.returncode == 2 and "page-faults" in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("environment", "ranks"),
    [
        ({"SLURM_STEP_NUM_TASKS": "11", "SLURM_STEP_TASKS_PER_NODE": "4(x2),3", "SLURM_NODEID": "1"}, 4),
        ({"SLURM_STEP_NUM_TASKS": "11", "SLURM_STEP_TASKS_PER_NODE": "4(x2),3", "SLURM_NODEID": "2"}, 3),
        ({"SLURM_STEP_NUM_TASKS": "2", "OMPI_COMM_WORLD_SIZE": "16", "OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, 8),
        ({"MPI_LOCALNRANKS": "5"}, 5),
    ],
)
def test_launchers_tell_how_many_ranks_share_the_node(environment, ranks):
    assert find_launch(environment).local_ranks == ranks


def test_a_batch_script_is_no_rank():
    assert find_launch({"SLURM_JOB_ID": "7", "SLURM_NTASKS": "64", "SLURM_LOCALID": "0"}) is None
