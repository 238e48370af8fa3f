"""Job scripts of score-p/scorep_plugin_uncore run unchanged."""

from itertools import pairwise
from statistics import median

import pytest

from scorep_support import INSTALLED, OWN_STATUS, TICKS_PER_S, job, run_host

READS = "hswep_unc_imc0::UNC_M_CAS_COUNT:RD"


def old_script(selection, **variables):
    return job(selection, "upe_plugin", LD_LIBRARY_PATH=INSTALLED, UNCORE_PYTHON=None, **variables)


def interval_s(run):
    samples = next(iter(run.samples.values()))
    return median(b[0] - a[0] for a, b in pairwise(samples[1:-1])) / TICKS_PER_S


@pytest.mark.system_wide
def test_names_and_default_interval(tmp_path):
    run = run_host(tmp_path, old_script("PERF_COUNT_SW_CPU_CLOCK"), "sleep=1200")
    assert (run.status, run.stderr) == (OWN_STATUS, "")
    metric = run.metrics["Package: 0 Event: perf::PERF_COUNT_SW_CPU_CLOCK:u=1:k=1:mg=0:mh=1"]  # as the old one wrote it
    assert tuple(vars(metric).values()) == ("", "#", 0, 1, 1, 0)
    assert interval_s(run) == pytest.approx(0.1, rel=0.2)


def test_a_small_buffer_loses_nothing(tmp_path):
    variables = {"UPE_INTERVAL_US": "1000", "UPE_BUF_SIZE": "1K", "UNCORE_SIMULATE": "haswell-ep"}
    run = run_host(tmp_path, old_script(READS, **variables), "sleep=600", "mark=end")
    assert [name.partition(" Event: hswep_unc_imc0::UNC_M_CAS_COUNT:RD")[0] for name in run.metrics] == [
        "Package: 0",
        "Package: 1",
    ]
    for samples in run.samples.values():
        assert len(samples) > 1024 // 16 and samples[-1][0] >= run.marks["end"]


@pytest.mark.parametrize(("text", "used"), [("soon", "100ms"), ("0", "100ms"), ("1", "5us")])
def test_a_bad_interval_does_not_stop_the_recording(tmp_path, text, used):
    run = run_host(tmp_path, old_script(READS, UPE_INTERVAL_US=text, UNCORE_SIMULATE="haswell-ep"))
    assert f"the interval is {used}" in run.stderr and len(run.samples) == 2
