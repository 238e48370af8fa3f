import json
import os
import socket
import subprocess
import sys

import pytest

from engine_support import properties, samples, wait_for
from support import ENVIRONMENT, mpirun, needs, uncore_trace
from uncore_plugin.record.launchers import default_output, find_launch
from uncore_plugin.trace.format.addresses import load_profile


def run_ranks(folder, *words):
    return subprocess.run(mpirun(*words), cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)


@needs("mpirun")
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
    done = run_ranks(tmp_path, *loopback, *hosts, *record)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == [f"node-{'ab'[rank // 3]} {rank}" for rank in range(6)]
    assert done.stderr.count("wrote 4 series") == 2
    for host in ("node-a", "node-b"):
        assert samples(tmp_path / "run" / host)["memory_read_bytes [package 0]"][-1][0] > 1
    uncore_trace("merge", tmp_path / "run/node-a", tmp_path / "run/node-b", "-o", tmp_path / "all")
    report = json.loads(uncore_trace("report", "--json", tmp_path / "all").stdout)
    assert {series["host"] for series in report["series"]} == {"node-a", "node-b"}


@needs("mpirun")
def test_no_rank_runs_if_the_collector_cannot_start(tmp_path):
    done = run_ranks(tmp_path, "-n", "3", "uncore-trace", "record", "-e", "page-fault", "--", "touch", "ran")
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


@pytest.mark.parametrize(
    ("environment", "suffix"),
    [
        ({"SLURM_JOB_ID": "7"}, ""),
        ({"OMPI_COMM_WORLD_SIZE": "8", "OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, ""),
        ({"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, "-{HOSTNAME}"),
        ({"PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}, ""),
        ({"PMI_SIZE": "4", "MPI_LOCALNRANKS": "2"}, "-{HOSTNAME}"),
        ({"PALS_LOCAL_SIZE": "2"}, "-{HOSTNAME}"),
    ],
)
def test_the_default_output_names_the_host_where_there_may_be_several(environment, suffix):
    assert default_output(environment) == "uncore-trace-{DATE}" + suffix


def test_a_batch_script_is_no_rank():
    assert find_launch({"SLURM_JOB_ID": "7", "SLURM_NTASKS": "64", "SLURM_LOCALID": "0"}) is None


@needs("mpirun")
def test_counters_and_addresses_follow_every_rank(tmp_path):
    record = ["uncore-trace", "record", "-e", "page-faults:u", "--command-only", "--sample-addresses", "-o", "t"]
    done = run_ranks(tmp_path, "-n", "2", *record[:6], "page-faults:u", *record[6:], "--", "true")
    assert "left out" not in done.stderr + properties(tmp_path / "t")["WARNINGS"]
    assert len({page.pid for page in load_profile(tmp_path / "t").pages}) == 2


@needs("mpirun")
@pytest.mark.skipif(not os.cpu_count() == len(os.sched_getaffinity(0)) <= 8, reason="needs all of a small machine")
def test_ranks_that_are_bound_to_cores_have_the_node_together(tmp_path):
    rank = "exec taskset -c $OMPI_COMM_WORLD_RANK uncore-trace record --simulate haswell-ep -o t -- true"
    done = run_ranks(tmp_path, "-n", str(os.cpu_count()), "sh", "-c", rank)
    assert done.returncode == 0 and properties(tmp_path / "t")["WARNINGS"] == "[]"


PTY = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "40000"}


@pytest.mark.parametrize(("job_control", "is_rank"), [("-m", False), ("+m", True)])
def test_a_command_typed_into_the_shell_of_srun_is_no_rank(job_control, is_rank):
    """Without job control, the task is a script that every rank runs."""
    ask = "import os; from uncore_plugin.record.launchers import *; exit(7 + bool(find_launch(os.environ)))"
    script = f"export SLURM_TASK_PID=$$; set {job_control}; {sys.executable} -c '{ask}'; exit $?"
    ours, terminal = os.openpty()
    command = ["setsid", "--ctty", "--wait", "bash", "-c", script]
    done = subprocess.run(command, stdin=terminal, stderr=terminal, env={**ENVIRONMENT, **PTY})
    os.close(ours), os.close(terminal)
    assert done.returncode == 7 + is_rank


def test_the_tasks_of_an_srun_inside_that_shell_are_ranks():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as task:
        assert find_launch({**PTY, "SLURM_TASK_PID": str(task.pid)})
    assert find_launch({**PTY, "SLURM_PROCID": "1"})


def test_hydra_jobs_without_a_name_differ_by_their_proxy():
    def job(line):
        return find_launch({"MPI_LOCALNRANKS": "2", "PMI_FD": str(line.fileno())}).job

    (ours, theirs), (second, unused) = socket.socketpair(), socket.socketpair()
    proxy = "import socket; socket.send_fds(socket.socket(fileno=0), [b'.'], [socket.socketpair()[0].detach()])"
    subprocess.run([sys.executable, "-c", proxy], stdin=theirs, check=True)
    with ours, theirs, second, unused, socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]) as foreign:
        assert job(ours) == job(second) != job(foreign)


@needs("mpirun")
@pytest.mark.parametrize("measured", [3, pytest.param(2, marks=pytest.mark.long)])
def test_the_commands_own_events_count_in_every_rank_that_is_measured(tmp_path, measured):
    touch = "import mmap; m = mmap.mmap(-1, 30000 * 4096, 2); m.madvise(mmap.MADV_NOHUGEPAGE); m[::4096]"
    stat = ["uncore-trace", "stat", "--json", "-e", "page-faults:u", "--command-only", sys.executable, "-c", touch]
    done = run_ranks(tmp_path, "-n", str(measured), *stat, *[":", "-n", "1", "true"] * (3 - measured))
    assert ("counted in 2 ranks only" in done.stderr) == (measured == 2), done.stderr
    assert json.loads(done.stdout)["series"][0]["total"] == pytest.approx(measured * 30000, rel=0.15)


@pytest.mark.parametrize(
    "variables",
    [
        "FLUX_JOB_ID=f{job} FLUX_JOB_SIZE=3 FLUX_JOB_NNODES=1 FLUX_TASK_RANK={rank} FLUX_TASK_LOCAL_ID={rank}",
        "MPIRUN_ID={job} MV2_COMM_WORLD_SIZE=3 MV2_COMM_WORLD_LOCAL_SIZE=3 MV2_COMM_WORLD_RANK={rank}",
        "MPIRUN_ID={job} MVP_COMM_WORLD_SIZE=3 MVP_COMM_WORLD_LOCAL_SIZE=3 MVP_COMM_WORLD_RANK={rank}",
    ],
)
def test_every_rank_of_flux_and_mvapich_runs_and_one_that_fails_is_noted(tmp_path, variables):
    """They run inside a step of Slurm's, whose variables they inherit."""
    record = "uncore-trace record -e page-faults:u --command-only -o t -- sh -c"
    ranks = [
        subprocess.Popen(
            f"{variables.format(job=os.getpid(), rank=rank)} exec {record} '>ran{rank}; exit {5 * (rank == 2)}'",
            shell=True,
            cwd=tmp_path,
            env={**ENVIRONMENT, "SLURM_STEP_NUM_TASKS": "1", "SLURM_PROCID": "0"},
        )
        for rank in range(3)
    ]
    wait_for((tmp_path / "t" / "traces.otf2").exists)  # the ranks are not collected before, so /proc has their status
    assert [rank.wait() for rank in ranks] == [0, 0, 5] and len(list(tmp_path.glob("ran*"))) == 3
    run = json.loads(properties(tmp_path / "t")["RUN"])
    assert (run["ending"], run["status"]) == ("exit", 5)


@pytest.mark.parametrize(("size", "nodes", "ranks"), [(4, 1, 4), (5, 2, None)])
def test_flux_tells_a_nodes_ranks_only_for_one_node(size, nodes, ranks):
    environment = {"FLUX_JOB_ID": "f1", "FLUX_JOB_SIZE": str(size), "FLUX_JOB_NNODES": str(nodes)}
    assert find_launch(environment).local_ranks == ranks
    assert default_output(environment) == "uncore-trace-{DATE}-f1" + "-{HOSTNAME}" * (nodes > 1)
