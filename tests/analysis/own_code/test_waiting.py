"""Real MPI and OpenMP programs with unequal work, which print how long they waited."""

import re
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from analysis_support import making, report
from stacks_support import sample, seconds
from support import ENVIRONMENT, UNPACKED, mpirun, needs, uncore_trace

pytestmark = pytest.mark.alone
PROGRAMS = Path(__file__).parent / "programs"
DWARF = ("--call-graph", "dwarf")
LIBRARIES = next(UNPACKED.glob("usr/lib/*-linux-gnu"), UNPACKED)


def waiting(found):
    return [each for each in found["findings"] if each["kind"] == "waiting"]


def assert_rank_0_waits(trace, waited_s):
    found = report(trace, "--by", "rank,own-function")
    (row,) = (each for each in found["region_times"] if each["region"] == "rank 0 / MPI_Allreduce")
    assert row["exclusive_s"] + (row["off_cpu_s"] or 0) == approx(waited_s, rel=0.1)
    (finding,) = waiting(found)
    assert finding["region"] == "MPI_Allreduce" and "at unequal_ranks.c:18 for rank 1," in finding["text"]
    ranks = {each["region"]: each for each in report(trace, "--by", "rank")["region_times"]}
    assert (
        ranks["rank 1"]["busy_s"] > 2 * ranks["rank 0"]["busy_s"] and ranks["rank 0"]["waiting_s"] >= row["exclusive_s"]
    )


@needs("mpicc", "mpirun")
def test_open_mpi(tmp_path):
    subprocess.run(["mpicc", "-O2", "-g", PROGRAMS / "unequal_ranks.c", "-o", tmp_path / "app"], check=True)
    assert_rank_0_waits(
        tmp_path / "t", float(sample(tmp_path / "t", *mpirun("-n", 2, tmp_path / "app"), flags=DWARF).stdout)
    )


@pytest.mark.long
@pytest.mark.skipif(
    not (UNPACKED / "usr/bin/mpiexec.hydra").exists(), reason="needs MPICH, which `make test-all` unpacks"
)
def test_mpich(tmp_path):
    flags = [
        f"-I{UNPACKED}/usr/include/{LIBRARIES.name}/mpich",
        f"-L{LIBRARIES}",
        f"-Wl,-rpath-link,{LIBRARIES}",
        "-lmpich",
    ]
    subprocess.run(["gcc", "-O2", "-g", PROGRAMS / "unequal_ranks.c", *flags, "-o", tmp_path / "app"], check=True)
    variables = {"LD_LIBRARY_PATH": str(LIBRARIES), "PATH": f"{UNPACKED}/usr/bin:{ENVIRONMENT['PATH']}"}
    done = sample(tmp_path / "t", "mpiexec.hydra", "-n", 2, tmp_path / "app", flags=DWARF, env=variables)
    assert_rank_0_waits(tmp_path / "t", float(done.stdout))


@pytest.mark.parametrize(
    ("compiler", "policy"),
    [
        ("gcc", "active"),
        pytest.param("gcc", "", marks=pytest.mark.long),
        pytest.param("clang", "", marks=[pytest.mark.long, needs("clang")]),
    ],
)
def test_openmp(tmp_path, compiler, policy):
    subprocess.run(
        [compiler, "-O2", "-g", "-fopenmp", PROGRAMS / "unequal_threads.c", "-o", tmp_path / "app"], check=True
    )
    done = sample(tmp_path / "t", tmp_path / "app", flags=DWARF, env={"OMP_WAIT_POLICY": policy} if policy else {})
    found = seconds(report(tmp_path / "t", "--by", "activity"))
    assert found["waiting for threads"] + found["off the CPU"] >= 0.9 * float(done.stdout)
    found = report(tmp_path / "t", "--by", "thread,own-function")
    (finding,) = waiting(found)
    row = max(
        (each for each in found["region_times"] if each["keys"]["own-function"] == finding["region"]),
        key=lambda each: each["exclusive_s"],
    )
    assert row["exclusive_s"] + (row["off_cpu_s"] or 0) == approx(float(done.stdout), rel=0.1)
    assert "mostly in work" in finding["text"] and row["keys"]["thread"].split()[-1] not in finding["text"]


@pytest.mark.long
@needs("lmp", "mpirun")
@pytest.mark.parametrize(("end", "waits"), [(22, True), (40, False)])
def test_lammps_agrees_with_its_own_table(tmp_path, end, waits):
    """The atoms fill the box up to `end`, and rank 0 has its first half."""
    script = "units lj\nlattice fcc 0.8442\nregion box block 0 40 0 16 0 16\ncreate_box 1 box\n"
    script += f"region some block 0 {end} 0 16 0 16\n"
    script += (
        "create_atoms 1 region some\nmass 1 1\npair_style lj/cut 2.5\npair_coeff 1 1 1 1\nfix 1 all nve\nrun 100\n"
    )
    (tmp_path / "in").write_text(script)
    log = sample(tmp_path / "t", *mpirun("-n", 2, "lmp", "-in", tmp_path / "in", "-log", "none"), flags=DWARF).stdout
    least, _, most = map(float, re.search(r"Pair +\| (\S+) +\| (\S+) +\| (\S+)", log).groups())
    found = report(tmp_path / "t", "--by", "rank,own-function")
    pair = [seconds(found, "inclusive_s")[f"rank {rank} / LAMMPS_NS::PairLJCut::compute"] for rank in (1, 0)]
    assert (pair if waits else sorted(pair)) == approx([least, most], rel=0.2)
    assert [" for rank 0," in each["text"] for each in waiting(found)] == [True] * waits


def test_sleep_and_output_are_activities(tmp_path):
    source = "#include <time.h>\n#include <unistd.h>\n#include <fcntl.h>\nchar block[1 << 20];\nint main(void) {\n"
    source += "while (clock() < CLOCKS_PER_SEC / 5) for (volatile int i = 0; i < 100000; i++) {}\n"
    source += 'int zeros = open("/dev/zero", O_RDONLY);\n'
    source += "while (clock() < CLOCKS_PER_SEC / 2) read(zeros, block, sizeof block);\nusleep(700000); }"
    subprocess.run(["gcc", "-O1", "-xc", "-", "-o", tmp_path / "app"], input=source, text=True, check=True)
    sample(tmp_path / "t", tmp_path / "app", flags=DWARF)
    found = report(tmp_path / "t", "--by", "activity")
    times = seconds(found)
    assert times["compute"] == approx(0.2, abs=0.04) and sum(times.values()) == approx(found["duration_s"], abs=0.1)
    assert times["off the CPU"] > 0.68 and not waiting(found)
    assert times["I/O"] == approx(0.3, abs=0.04) or "in the kernel was not sampled" in str(found["warnings"])


def test_score_ps_regions_give_busy_and_waiting_time(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("solve", 0, 1), ("MPI_Barrier", 1, 3), ("MPI_File_write", 3, 3.5))
        maker.thread(("solve", 0, 3), ("!$omp implicit barrier @a.c:3", 3, 3.25))
    assert seconds(report(tmp_path, "--by", "activity")) == approx(
        {"compute": 4, "MPI": 2, "I/O": 0.5, "waiting for threads": 0.25}
    )
    rows = report(tmp_path, "--by", "thread")["region_times"]
    assert [(each["busy_s"], each["waiting_s"]) for each in rows] == [(1.5, 2), (3, 0.25)]
    assert "no call-stack samples" in uncore_trace("report", tmp_path, "--by", "own-line", status=2).stderr
