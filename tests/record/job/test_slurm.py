"""Debian's Slurm and MPICH, on two nodes that are namespaces of this machine."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import otf2
import pytest

from engine_support import samples, simulated_rate, steady_rate, wait_for
from markers_support import config, steps_by_process
from support import ENVIRONMENT, TESTS, UNPACKED, uncore_trace

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(os.geteuid() != 0, reason="the cluster's namespaces need root"),
    pytest.mark.skipif(not (UNPACKED / "usr/bin/srun").exists(), reason="needs Slurm, which `make test-all` unpacks"),
]

HERE = Path(__file__).parent
PROFILE = "uncore-trace profile --simulate haswell-ep"
BY_NODE = f"{PROFILE} -o 'run/{{HOSTNAME}}' --"
SRUN = "srun --mpi=pmi2 -N 2 --ntasks-per-node 2"
RANKS = {"node-a": (0, 1), "node-b": (2, 3)}
LISTEN = """
import os, pathlib, signal
wanted, heard = {signal.SIGHUP, signal.SIGTERM}, []
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
pathlib.Path("worked." + os.environ["SLURM_PROCID"]).touch()
while received := signal.sigtimedwait(wanted, 1 if "SIGTERM" in heard else 60):
    heard.append(signal.Signals(received.si_signo).name)
pathlib.Path("heard." + os.environ["SLURM_PROCID"]).write_text(" ".join(heard))
"""


class Cluster:
    def __init__(self, first_process, state):
        self._enter = ["nsenter", "--target", first_process, "--net", "--mount", "--uts", "--pid"]
        self.app = state / "app"
        ours = {name: value for name, value in ENVIRONMENT.items() if not name.startswith(("SLURM", "SBATCH"))}
        self._environment = {**ours, "SLURM_CONF": str(state / "slurm.conf"), "APP": str(self.app)}

    def start(self, folder, script, **options):
        command = [*self._enter, "env", "--chdir", folder, "bash", "-ec", script]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
        return subprocess.Popen(command, env=self._environment, text=True, **options)

    def run(self, folder, script):
        process = self.start(folder, script)
        printed = process.communicate(timeout=120)[0]
        assert process.returncode == 0 and "Traceback" not in printed, printed
        return printed

    def submit(self, folder, line, flags=""):
        """Returns the job's number when four ranks have done their work, and wait."""
        (folder / "job").write_text(f"#!/bin/sh\n{line} $APP worked go\n")
        job = self.run(folder, f"sbatch --parsable -N 2 --ntasks-per-node 2 -o log {flags} job").strip()
        wait_for(lambda: len(list(folder.glob("worked.*"))) == 4)
        return job

    def wait_until_gone(self, folder, job):
        self.run(folder, f"while squeue -h -o %i | grep -qx {job}; do sleep 0.5; done")


@contextmanager
def started_cluster(state, settings=""):
    apart = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    command = [*apart, HERE / "slurm-cluster", UNPACKED, state, settings]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "ready\n"
        yield Cluster(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip(), state)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    state = tmp_path_factory.mktemp("slurm")
    with started_cluster(state) as cluster:
        cluster.run(state, f"mpicc.mpich -g {HERE}/working_rank.c {' '.join(config('--cflags', '--libs'))} -o app")
        yield cluster


@pytest.fixture(scope="module", autouse=True)
def limited_job(cluster, tmp_path_factory):
    """Slurm's shortest limit is a minute, which passes while the other tests run."""
    folder = tmp_path_factory.mktemp("limited")
    return folder, cluster.submit(folder, f"{SRUN} {BY_NODE}", "--time 1")


def test_the_manuals_prolog_opens_the_uncore_to_exclusive_jobs_only(tmp_path):
    docs, level = TESTS.parent / "docs", "cat /proc/sys/kernel/perf_event_paranoid"
    settings = f"Prolog={docs}/slurm-prolog.sh\nEpilog={docs}/slurm-epilog.sh\nPrologFlags=Alloc"
    with started_cluster(tmp_path, settings) as cluster:
        seen = []
        for flag in ("", "--exclusive", "--exclusive=user", "--oversubscribe"):
            job = cluster.run(tmp_path, f"sbatch --parsable --wait {flag} -o seen --wrap '{level}'").strip()
            cluster.wait_until_gone(tmp_path, job)
            seen.append(((tmp_path / "seen").read_text().strip(), cluster.run(tmp_path, level).strip()))
    assert seen == [("2", "2"), ("0", "2"), ("2", "2"), ("2", "2")]
    page = (docs / "permissions.md").read_text()
    assert all((docs / f"slurm-{name}.sh").read_text() in page for name in ("prolog", "epilog"))


def samples_in_work(trace):
    found = Counter()
    with otf2.reader.open(str(trace / "traces.otf2")) as reader:
        for location, event in reader.events:
            if isinstance(event, otf2.events.CallingContextSample):
                found[location.group.name] += event.calling_context.region.name == "work"
    return +found


def check_trace(trace, ranks):
    """Rank r has r + 1 steps of 50 ms, each of which is worth 50 samples."""
    assert steps_by_process(trace) == {f"rank {rank}": [" ".join(["+step -step"] * (rank + 1))] for rank in ranks}
    sampled = samples_in_work(trace)
    assert sampled.keys() == {f"rank {rank}" for rank in ranks}
    assert all(sampled[f"rank {rank}"] > 25 * (rank + 1) for rank in ranks), sampled
    reads = samples(trace)["memory_read_bytes [package 1]"]
    assert steady_rate(reads) == pytest.approx(simulated_rate(1, 0x304, (0, 1, 4, 5)), rel=0.02)


def check_nodes(run):
    assert sorted(path.name for path in run.iterdir()) == list(RANKS)
    for node, ranks in RANKS.items():
        check_trace(run / node, ranks)


def test_srun_has_one_collector_a_node_and_needs_no_name_for_the_output(cluster, tmp_path):
    printed = cluster.run(tmp_path, f"{SRUN} {PROFILE} -- $APP")
    assert printed.count("wrote 4 series") == 2
    for node, ranks in RANKS.items():
        (trace,) = tmp_path.glob(f"uncore-trace-*.0-{node}")
        check_trace(trace, ranks)
    report = json.loads(uncore_trace("report", "--json", tmp_path).stdout)
    assert {row["host"]: row["calls"] for row in report["region_times"]} == {"node-a": 1 + 2, "node-b": 3 + 4}


def test_a_node_with_one_rank_beside_one_with_three(cluster, tmp_path):
    (tmp_path / "hosts").write_text("node-a\nnode-a\nnode-a\nnode-b\n")
    cluster.run(tmp_path, f"SLURM_HOSTFILE=hosts srun --mpi=pmi2 -n 4 -m arbitrary {BY_NODE} $APP")
    check_trace(tmp_path / "run/node-a", (0, 1, 2))
    check_trace(tmp_path / "run/node-b", (3,))


def test_mpich_across_the_nodes(cluster, tmp_path):
    printed = cluster.run(tmp_path, f"salloc -N 2 --ntasks-per-node 2 mpiexec.mpich {PROFILE} -- $APP")
    assert printed.count("wrote 4 series") == 2
    for node, ranks in RANKS.items():
        (trace,) = tmp_path.glob(f"uncore-trace-*-{node}")
        check_trace(trace, ranks)


def test_two_mpich_jobs_on_one_node(cluster, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    job = f"mpiexec.mpich -n 2 {PROFILE} -o t -- $APP worked"
    cluster.run(tmp_path, f"(cd a; {job} ../b/worked.1) & (cd b; {job} ../a/worked.1); wait $!")
    for name in "ab":
        check_trace(tmp_path / name / "t", (0, 1))


def test_two_steps_on_one_node_at_once(cluster, tmp_path):
    """Each waits until the other has worked."""
    step = f"srun --mpi=pmi2 --exact -n 2 {PROFILE} -- $APP"
    cluster.run(tmp_path, f"salloc -N 1 -n 4 sh -ec '{step} a b.1 & {step} b a.1; wait $!'")
    traces = list(tmp_path.glob("uncore-trace-*"))
    assert sorted(trace.suffix for trace in traces) == [".0", ".1"]
    for trace in traces:
        check_trace(trace, (0, 1))


def test_a_command_typed_into_srun_pty_waits_for_no_other_task(cluster, tmp_path):
    """If it took itself for a rank, it would record for ten seconds after its command."""
    ours, terminal = os.openpty()
    script = "exec setsid --ctty --wait srun -N 1 -n 4 --pty bash --norc"
    shell = cluster.start(tmp_path, script, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    while b"# " not in shown:
        shown += os.read(ours, 4096)
    os.write(ours, f"{PROFILE} -o t -- sleep 0.2 >printed 2>&1; exit\n".encode())
    assert shell.wait(60) == 0
    os.close(ours)
    assert 0.2 < samples(tmp_path / "t")["memory_read_bytes [package 0]"][-1][0] < 8


def test_srun_pty_with_ranks(cluster, tmp_path):
    ours, terminal = os.openpty()
    script = f"exec setsid --ctty --wait {SRUN} --pty {BY_NODE} $APP"
    srun = cluster.start(tmp_path, script, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    with subprocess.Popen(["cat"], stdin=ours, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        assert srun.wait(60) == 0
    os.close(ours)
    check_nodes(tmp_path / "run")


def test_stat_writes_one_file_a_node(cluster, tmp_path):
    cluster.run(tmp_path, f"{SRUN} uncore-trace stat --simulate haswell-ep --format jsonl -o '{{HOSTNAME}}' -- $APP")
    for node in RANKS:
        assert {json.loads(line)["host"] for line in (tmp_path / node).read_text().splitlines()} == {node}


def test_scancel_leaves_complete_traces(cluster, tmp_path):
    job = cluster.submit(tmp_path, f"{SRUN} {BY_NODE}")
    cluster.run(tmp_path, f"scancel {job}")
    cluster.wait_until_gone(tmp_path, job)
    assert "CANCELLED" in (tmp_path / "log").read_text()
    check_nodes(tmp_path / "run")


@pytest.mark.parametrize(("launcher", "cancel"), [(SRUN, "scancel {}.0"), ("mpiexec.mpich", "scancel {}")])
def test_what_a_launcher_kills_can_be_recovered(cluster, tmp_path, launcher, cancel):
    job = cluster.submit(tmp_path, f"{launcher} {BY_NODE}")
    cluster.run(tmp_path, f"sleep 2; {cancel.format(job)}")  # the journal may be a second behind
    cluster.wait_until_gone(tmp_path, job)
    cluster.run(tmp_path, "for node in run/*; do test -e $node/traces.otf2 || uncore-trace recover $node; done")
    check_nodes(tmp_path / "run")


def test_slurms_signals_reach_the_command_once(cluster, tmp_path):
    (tmp_path / "listen.py").write_text(LISTEN)
    job = cluster.submit(tmp_path, f"{SRUN} {BY_NODE} {sys.executable} listen.py")
    cluster.run(tmp_path, f"scancel --signal HUP {job}; sleep 0.5; scancel {job}")
    cluster.wait_until_gone(tmp_path, job)
    assert [path.read_text() for path in tmp_path.glob("heard.*")] == ["SIGHUP SIGTERM"] * 4
    for node in RANKS:
        report = json.loads(uncore_trace("report", "--json", tmp_path / "run" / node).stdout)
        assert report["series"][0]["counted_fraction"] == 1


def test_a_time_limit_leaves_complete_traces(cluster, limited_job):
    folder, job = limited_job
    cluster.wait_until_gone(folder, job)
    assert "DUE TO TIME LIMIT" in (folder / "log").read_text()
    check_nodes(folder / "run")
