"""Sessions against Linux's uncore driver and the registers of the emulated Xeon."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from api_support import steps_of
from support import emulated_rate, xeon_vm
from uncore_plugin import read_trace

pytestmark = [pytest.mark.xeon_vm, pytest.mark.parametrize("backend", ["perf", "direct"])]

REGION_SECONDS = 2
BYTES = {
    (name, package): 64 * emulated_rate(package, "imc", [0, 1, 4, 5], control)
    for name, control in (("memory_read_bytes", 0x304), ("memory_write_bytes", 0xC04))
    for package in (0, 1)
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    program = Path(__file__).with_name("emulated_program.py")
    return xeon_vm(tmp_path_factory.mktemp("vm"), f"python {program}", "--cpu", "haswell-ep")


@pytest.fixture
def seen(run, backend):
    return json.loads(run.stdout)[backend]


def tolerance(trace):
    """2%, and the scatter of the samples about a straight line: a busy host makes the emulator's time stamps late."""
    scatter = 0
    for series in trace.series:
        pauses = np.flatnonzero(np.diff(series.values) == 0) + 1
        for time, values in zip(np.split(series.time, pauses), np.split(series.values, pauses), strict=True):
            if len(time) > 2:
                scatter = max(scatter, np.ptp(time - np.polynomial.Polynomial.fit(values, time, 1)(values)))
    return 0.02 + min(2 * scatter / REGION_SECONDS, 0.2)


def check_rates(folder, region, expected=BYTES):
    trace = read_trace(folder)
    found = {(row.series, row.package): row.rate_while_active for row in trace.regions if row.region == region}
    assert found == approx(expected, rel=tolerance(trace))


def test_each_region_has_the_formulas_bandwidth(run, backend):
    folder = run.out / f"{backend}-regions"
    assert steps_of(folder) == {"MainThread": "+setup -setup +solve -solve"}
    check_rates(folder, "setup")
    check_rates(folder, "solve")


def test_a_pause_stops_the_counters_and_is_left_out_of_rates(run, seen, backend):
    assert seen["moving"] == [8, 0, 8]
    trace = read_trace(run.out / f"{backend}-regions")
    found = {(each.name, each.package): each.mean_rate for each in trace.totals}
    assert found == approx(BYTES, rel=tolerance(trace))


def test_every_ending_leaves_a_valid_trace_and_clean_registers(run, seen, backend):
    assert seen["enabled"] == {"running": 16, "close": 0, "exception": 0, "exit": 0, "two": 0, "disable": 0}
    assert steps_of(run.out / f"{backend}-exception") == {"MainThread": "+fails -fails"}
    assert steps_of(run.out / f"{backend}-exit") == {"MainThread": "+open -open"}
    assert (run.leftovers, run.stderr) == ("", "")


def test_a_fork_and_other_sessions_leave_the_first_counting(run, seen, backend):
    assert steps_of(run.out / f"{backend}-first") == {"MainThread": "+first -first"}
    check_rates(run.out / f"{backend}-first", "first")
    if backend == "perf":
        check_rates(run.out / "perf-second", "second")
    else:
        assert "another recording is using the registers" in seen["refusal"]
        assert not (run.out / "direct-second").exists()
        expected = {("ha", package): emulated_rate(package, "ha", [0, 1], 0x301) for package in (0, 1)}
        check_rates(run.out / "perf-beside", "second", expected)


def test_counters_give_the_formulas_bandwidth(seen):
    least, most = seen["counters"]
    assert least <= BYTES["memory_read_bytes", 1] <= most
