"""Programs that were linked against LIKWID."""

import json
import re
import subprocess
import sys

import pytest
from pytest import approx

from api_support import events_of
from markers_support import build, calls_of, record, steps_of_threads, warnings_of
from scenarios import misplaced, summed
from stacks_support import OWN_FAULTS
from support import TESTS, needs, uncore_trace
from uncore_plugin import read_trace

pytestmark = needs("likwid-perfctr")
LIKWID = ("-DLIKWID_PERFMON", "-llikwid")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("likwid"), "cc", "with_likwid.c", *LIKWID)


def test_regions_that_overlap_keep_their_calls_and_times(program, tmp_path):
    before, after = (line.split() for line in record(tmp_path, program).stdout.splitlines())
    assert steps_of_threads(tmp_path / "t") == [" ".join(["+a +b -b -a +b -b"] * 2)]
    times = {row["region"]: row for row in read_trace(tmp_path / "t").report()["region_times"]}
    assert (times["a"]["calls"], times["b"]["calls"]) == (2, 2)
    assert times["a"]["inclusive_s"] >= 0.04 and times["b"]["inclusive_s"] >= 0.08
    stamps = [time for name, events in events_of(tmp_path / "t").items() if "thread" in name for time, _ in events]
    assert times["b"]["inclusive_s"] == approx((stamps[5] - stamps[1] + stamps[11] - stamps[7]) / 1e9)

    assert before[:2] == ["0", "2"] and float(before[2]) == approx(times["b"]["inclusive_s"], rel=0.01)
    assert after == ["0", "0", "0.000000000"]
    (warning,) = warnings_of(tmp_path / "t")
    assert "were reset" in warning

    by_path = json.loads(uncore_trace("report", "--json", "--by", "path", tmp_path / "t").stdout)["region_times"]
    assert sum(row["exclusive_s"] for row in by_path if row["region"] in ("a > b", "b")) == approx(
        float(before[2]), 0.01
    )
    uncore_trace("merge", tmp_path / "t", "-o", tmp_path / "merged")
    assert calls_of(tmp_path / "merged") == {"a": 2, "b": 2}


def test_no_function_of_likwids_own_library_is_called(program, tmp_path):
    """The dynamic loader says which library each of the program's calls goes to."""

    def libraries(said):
        return set(re.findall(r"binding file \S+/with_likwid \S+ to \S+/(\w+)\.so.*`likwid_", said))

    command = ["env", "LD_DEBUG=bindings", "LD_BIND_NOW=1", program]
    assert libraries(subprocess.run(command, capture_output=True, text=True).stderr) == {"liblikwid"}
    assert libraries(record(tmp_path, *command).stderr) == {"libuncore_trace_preload"}


@needs("gfortran")
def test_fortran(tmp_path):
    program = build(tmp_path, "gfortran", "with_likwid.f90", "-fopenmp", "-I/usr/include", "-llikwid")
    assert record(tmp_path, program).stdout.split() == ["0", "1"]
    assert steps_of_threads(tmp_path / "t") == ["+sweep -sweep"] * 2


@pytest.mark.long
@pytest.mark.system_wide
def test_calls_of_two_milliseconds_get_their_page_faults(tmp_path):
    """Both threads need a CPU to themselves. So the first run that the kernel's own statistics show to be undisturbed
    is judged: the threads got their CPU time, and the machine had few page faults but theirs."""
    program = build(tmp_path, "cc", TESTS / "faults.c", "-O2", *LIKWID)
    seconds, call_ms, threads = 4, 2, 2
    faults = "awk '/^pgfault/ {print $2}' /proc/vmstat"
    for seed in range(5):
        script = f"{faults}; TIMEFORMAT='%U %S'; {{ time {program} {seconds} {call_ms} {seed}; }} 2>&1; {faults}"
        done = record(tmp_path / str(seed), "bash", "-c", script, events=("-e", "page-faults", "-I", "1ms"))
        before, truth, times, after = done.stdout.splitlines()
        truth, cpu_seconds = json.loads(truth), sum(map(float, times.split()))
        if int(after) - int(before) < 1.02 * sum(truth.values()) and cpu_seconds > 0.94 * threads * seconds:
            report = read_trace(tmp_path / str(seed) / "t").report()
            assert sum(row["calls"] for row in report["region_times"]) > 0.85 * threads * seconds * 1000 / call_ms
            assert misplaced(truth, summed(report["regions"], "estimate")) <= 0.03
            return
    pytest.skip("other programs disturbed every run")


def test_a_program_that_opens_likwid_at_run_time_and_asks_for_its_events(tmp_path):
    script = tmp_path / "app.py"
    script.write_text("""if True:
        import ctypes
        likwid = ctypes.CDLL("liblikwid.so.5")
        likwid.likwid_markerInit()
        likwid.likwid_markerStartRegion(b"solve")
        likwid.likwid_markerStopRegion(b"solve")
        print(likwid.perfmon_getNumberOfEvents(likwid.perfmon_getIdOfActiveGroup()), likwid.topology_init())
    """)
    done = uncore_trace("profile", *OWN_FAULTS, "-o", tmp_path / "t", "--", sys.executable, script)
    assert done.stdout == "0 0\n" and calls_of(tmp_path / "t") == {"solve": 1} and "initialized" not in done.stderr


def test_writing_likwids_file_succeeds(tmp_path):
    call = (
        "import ctypes; own = ctypes.CDLL(None); print(own.likwid_markerWriteFile(b'x')); own.likwid_markerwritefile_"
    )
    assert record(tmp_path, sys.executable, "-c", call).stdout == "0\n"


def test_profile_finds_likwid_behind_a_script_and_says_where_it_could_not(program, tmp_path):
    (tmp_path / "job.sh").write_text(f'#!/bin/sh\nenv X=1 "{program}" >/dev/null\n')
    uncore_trace("profile", *OWN_FAULTS, "-o", tmp_path / "found", "--", "sh", tmp_path / "job.sh")
    assert calls_of(tmp_path / "found") == {"a": 2, "b": 2}
    done = uncore_trace("profile", *OWN_FAULTS, "-o", tmp_path / "hidden", "--", "sh", "-c", f"{str(program)[:-1]}?")
    assert "loaded liblikwid" in done.stderr and "Add -m" in done.stderr
