"""Programs that were linked against LIKWID."""

import json
import re
import subprocess

import pytest
from pytest import approx

from api_support import events_of
from markers_support import build, calls_of, record, steps_of_threads, warnings_of
from scenarios import misplaced, summed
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
    """All CPUs count, and both threads need one to themselves. So the first run that nothing disturbed is judged."""
    program = build(tmp_path, "cc", TESTS / "faults.c", "-O2", *LIKWID)
    seconds, call_ms, threads = 4, 2, 2
    for seed in range(5):
        events = ("-e", "page-faults", "-I", "1ms")
        truth = json.loads(record(tmp_path / str(seed), program, seconds, call_ms, seed, events=events).stdout)
        report = read_trace(tmp_path / str(seed) / "t").report()
        calls = sum(row["calls"] for row in report["region_times"])
        faults = sum(series["total"] for series in report["series"])
        assert calls > 0
        if faults < 1.02 * sum(truth.values()) and calls > 0.92 * threads * seconds * 1000 / call_ms:
            assert misplaced(truth, summed(report["regions"], "estimate")) <= 0.03
            return
    pytest.skip("other programs disturbed every run")
