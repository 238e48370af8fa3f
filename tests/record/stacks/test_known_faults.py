"""Which function caused the page faults, by the program's own count."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from analysis_support import report
from scenarios import misplaced, summed
from stacks_support import AS_USER, FAULTS, OWN_FAULTS, built, sample, seconds
from support import ENVIRONMENT, has_core_pmu, mpirun, needs, uncore_trace

BY_TIME = ("--sample-on", "time")


def error(truth, found):
    inclusive = summed(found["regions"], "estimate_inclusive")
    return misplaced(truth, {name: inclusive[name] for name in truth})


def assert_bounds_hold(truth, found):
    low, high = (summed(found["regions"], f"estimate_{end}") for end in ("low", "high"))
    assert [name for name in truth if not low[name] <= truth[name] <= high[name]] == []


@pytest.mark.parametrize(
    ("call_ms", "most"),
    [
        pytest.param(30, 0.04, marks=pytest.mark.long),
        pytest.param(10, 0.04, marks=pytest.mark.long),
        pytest.param(2, 0.08, marks=pytest.mark.long),
    ],
)
def test_by_time_the_faults_land_on_the_functions_that_caused_them(tmp_path, call_ms, most):
    truth = json.loads(sample(tmp_path, built(FAULTS), 4, call_ms, flags=BY_TIME).stdout)
    found = report(tmp_path)
    assert error(truth, found) <= most
    assert_bounds_hold(truth, found)


@pytest.mark.long
def test_by_time_calls_shorter_than_the_period_get_wide_bounds_and_a_warning(tmp_path):
    truth = json.loads(sample(tmp_path, built(FAULTS), 2, 0.3, flags=BY_TIME).stdout)
    found = report(tmp_path)
    assert_bounds_hold(truth, found)
    assert any("cannot separate" in each and "higher -F" in each for each in found["warnings"])


@pytest.mark.long
@needs("mpirun")
def test_two_ranks_of_a_program_that_is_then_deleted(tmp_path):
    program = shutil.copy(built(FAULTS), tmp_path)
    record = ["uncore-trace", "record", "-g", *OWN_FAULTS, "-o", "trace", "--"]
    command = ["sh", "-c", "./faults 4 10 $OMPI_COMM_WORLD_RANK"]
    lines = subprocess.check_output(mpirun("-n", 2, *record, *command), cwd=tmp_path, env=ENVIRONMENT).splitlines()
    os.unlink(program)
    truth = Counter(json.loads(lines[0]))
    truth.update(json.loads(lines[1]))
    assert error(truth, report(tmp_path / "trace")) <= 0.015
    assert set(seconds(report(tmp_path / "trace", "--by", "rank"))) == {"rank 0", "rank 1"}


@pytest.mark.long
def test_an_ordinary_user_profiles_with_the_commands_own_events():
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("kernel.perf_event_paranoid is not 2")
    with TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        profile = [sys.executable, "-m", "uncore_plugin", "profile", "-e", "page-faults", "-o", "trace", "--"]
        command = [*AS_USER.split() * (os.geteuid() == 0), *profile, shutil.copy(built(FAULTS), folder), "1", "0.3"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "Own functions by page-faults" in done.stderr and "kernel was not sampled" in done.stderr
        assert Path(folder, "trace", "report.html").exists()
        assert error(json.loads(done.stdout.splitlines()[0]), report(Path(folder, "trace"))) <= 0.015


@pytest.mark.parametrize("flags", [("-g",), ("-c", "7")])  # at 101, chance alone can move 1.5%
def test_by_count_the_length_of_a_call_does_not_matter(tmp_path, flags):
    truth = json.loads(sample(tmp_path, built(FAULTS), 1.5, 0.3, flags=flags).stdout)
    found = report(tmp_path)
    assert error(truth, found) <= 0.015 and {row["basis"] for row in found["regions"]} == {"events"}
    assert_bounds_hold(truth, found)
    assert 0 < found["series"][0]["total"] - sum(truth.values()) < 200  # those of its start


@pytest.mark.system_wide
def test_another_programs_faults_are_in_the_series_and_on_no_function(tmp_path):
    program, other = built(FAULTS), built(FAULTS, "-DOTHER")
    with subprocess.Popen([other, "60", "5"]) as neighbour:
        try:
            done = uncore_trace("record", "-g", "-e", "page-faults", "-o", tmp_path, "--", program, 1.5, 0.3)
        finally:
            neighbour.kill()
    truth, found = json.loads(done.stdout), report(tmp_path)
    estimates = summed(found["regions"], "estimate")
    assert estimates["heavy"] == pytest.approx(truth["heavy"], rel=0.02)
    assert sum(row["estimate"] for row in found["regions"] if row["region"] is None) > truth["heavy"] / 4
    assert "No sampled thread's events explain" in str(found["warnings"])


@pytest.mark.skipif(any(Path("/sys/bus/event_source/devices").glob("*_[iud][mf]*")), reason="has an uncore")
def test_without_an_uncore_profile_still_gives_time_but_memory_is_refused(tmp_path):
    done = uncore_trace("profile", "-o", "t", "--", built(FAULTS), 0.3, cwd=tmp_path)
    found = report(tmp_path / "t")
    assert "no uncore counters" in done.stderr and seconds(found)["heavy"] > 0
    assert has_core_pmu() or ("No memory traffic is measured" in done.stderr and not found["series"])
    uncore_trace("profile", "-M", "memory", "--", "touch", "ran", cwd=tmp_path, status=1)
    assert not (tmp_path / "ran").exists()


NUMPY_LOOP = """
import numpy as np
for _ in range(1500):
    a = np.ones(40_000)
    b = np.sqrt(a) + a
    c = np.concatenate([a, b]).cumsum()
    del a, b, c
"""
LAMMPS = "units lj\nlattice fcc 0.8442\nregion box block 0 20 0 20 0 20\ncreate_box 1 box\ncreate_atoms 1 box\n"
LAMMPS += "mass 1 1\nvelocity all create 1.44 87287\npair_style lj/cut 2.5\npair_coeff 1 1 1 1\nfix 1 all nve\nrun 40\n"


def perfs_faults(command, folder):
    """By module, with every fault sampled."""
    record = ["perf", "record", "-q", "-N", "-m", "4096", "-e", "page-faults:u", "-c", "1", "-o", folder / "perf.data"]
    subprocess.run([*record, *command], check=True, cwd=folder, capture_output=True, env=ENVIRONMENT | FRESH_PAGES)
    script = ["perf", "script", "-i", folder / "perf.data", "-F", "ip,dso"]
    lines = subprocess.check_output(script, text=True).splitlines()
    return Counter(Path(line.rpartition("(")[2][:-1]).name for line in lines)


FRESH_PAGES = {"MALLOC_MMAP_THRESHOLD_": "65536", "OPENBLAS_NUM_THREADS": "1"}


@pytest.mark.long
@needs("perf")
@pytest.mark.parametrize("program", ["numpy", pytest.param("lammps", marks=needs("lmp"))])
def test_real_programs_agree_with_perfs_every_fault(tmp_path, program):
    (tmp_path / "input").write_text(NUMPY_LOOP if program == "numpy" else LAMMPS)
    command = [sys.executable, "input"] if program == "numpy" else ["lmp", "-in", "input", "-log", "none"]
    uncore_trace("profile", "-e", "page-faults:u", "-o", "t", "--", *command, cwd=tmp_path, env=FRESH_PAGES)
    ours = summed(report(tmp_path / "t", "--by", "module")["regions"], "estimate")
    assert misplaced(perfs_faults(command, tmp_path), ours) <= 0.015
