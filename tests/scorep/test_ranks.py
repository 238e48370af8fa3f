"""Many ranks on a node share one helper, and nobody else can."""

import os
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from scorep_support import OWN_STATUS, counting_python, helpers, job, run_host, running_host, wait_until

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as a second user needs root")


def launch(folder, environment, count, *steps):
    """Every rank reaches MPI_Init before any leaves it. The responsible one is the last to start."""
    with ExitStack() as stack:
        ranks = []
        for rank in reversed(range(count)):
            variables = environment | {"OMPI_COMM_WORLD_LOCAL_RANK": str(rank)}
            begin = f"begin={int(rank == 0)}"
            ranks.insert(0, stack.enter_context(running_host(folder, variables, "pause", begin, *steps)))
        for rank in ranks:
            rank.wait_for_pause()
        return [rank.finish() for rank in ranks]


@pytest.mark.long
def test_128_ranks_start_at_most_two_interpreters(tmp_path):
    python, starts = counting_python(tmp_path)
    runs = launch(tmp_path, job("memory", UNCORE_SIMULATE="haswell-ep", UNCORE_PYTHON=python), 128)
    assert len(starts.read_text()) <= 2
    assert all(run.status == OWN_STATUS and run.metrics == runs[0].metrics for run in runs)
    assert [len(run.samples) for run in runs] == [4] + [0] * 127
    wait_until(lambda: not helpers(tmp_path))


def test_a_failure_is_told_once_a_node(tmp_path):
    python, starts = counting_python(tmp_path)
    runs = launch(tmp_path, job("page-fualts", UNCORE_PYTHON=python), 8)
    assert [run.stderr.count(f"uncore-trace on {os.uname().nodename}: ") for run in runs] == [1] + [0] * 7
    assert len(starts.read_text()) == 1


@pytest.mark.system_wide
def test_synchronous_ranks_share_their_counters(tmp_path):
    python, starts = counting_python(tmp_path)
    environment = job("page-faults", UNCORE_MODE="sync", UNCORE_PYTHON=python)
    runs = launch(tmp_path, environment, 8, "mark=enter", "touch=1000", "mark=exit")
    assert len(starts.read_text()) == 1
    assert all(sum(each["exit"] - each["enter"] for each in run.values.values()) >= 1000 for run in runs)


def test_no_answer_is_stale(tmp_path):
    python, starts = counting_python(tmp_path)
    group = tmp_path / "GROUP.txt"
    environment = job(group, UNCORE_SIMULATE="haswell-ep", UNCORE_PYTHON=python)
    group.write_text("EVENTSET\nMBOX0C0 CAS_COUNT_RD\n\nMETRICS\nLines MBOX0C0\n")
    with running_host(tmp_path, environment, "pause", "begin=1") as first:
        first.wait_for_pause()
        group.write_text("EVENTSET\nMBOX0C0 CAS_COUNT_WR\n\nMETRICS\nLines MBOX0C0\n")
        second = run_host(tmp_path, environment, "begin=0")
        assert len(starts.read_text()) == 1
        assert second.metrics and all("CAS_COUNT_WR" in name for name in second.metrics)
        run = first.finish()
    assert run.samples and all("CAS_COUNT_RD" in name for name in run.samples)


def test_two_programs_at_once_each_get_their_samples(tmp_path):
    environment = job("memory", UNCORE_SIMULATE="haswell-ep")
    with running_host(tmp_path, environment, "pause") as one, running_host(tmp_path, environment, "pause") as other:
        programs = one.wait_for_pause(), other.wait_for_pause()
        assert [len(program.finish().samples) for program in programs] == [4, 4]


def listening_name(helper):
    inode = os.readlink(f"/proc/{helper}/fd/4").removeprefix("socket:[").removesuffix("]")
    rows = map(str.split, Path("/proc/net/unix").read_text().splitlines())
    return next("\0" + row[7][1:] for row in rows if row[6] == inode)


@contextmanager
def socket_of_nobody():
    os.seteuid(NOBODY)
    try:
        with socket.socket(socket.AF_UNIX) as result:
            yield result
    finally:
        os.seteuid(0)


@as_root
def test_another_user_is_neither_answered_nor_believed(tmp_path):
    environment = job("memory", UNCORE_SIMULATE="haswell-ep")
    with running_host(tmp_path, environment, "pause", "begin=0") as leader:
        leader.wait_for_pause()
        name = listening_name(*helpers(tmp_path))
        with socket_of_nobody() as stranger:
            stranger.settimeout(5)  # a helper that took it for a rank would wait longer for its question
            stranger.connect(name)
            assert stranger.recv(1) == b""
    wait_until(lambda: not helpers(tmp_path))

    with socket_of_nobody() as squatter:
        squatter.bind(name)
        squatter.listen()
        os.seteuid(0)
        run = run_host(tmp_path, environment)
        assert squatter.accept()[0].recv(1) == b""
    assert len(run.samples) == 4
