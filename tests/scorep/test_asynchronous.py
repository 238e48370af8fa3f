"""The asynchronous mode when all is well, through our own host."""

import os
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from scorep_support import (
    INSTALLED,
    OWN_STATUS,
    TICKS_PER_S,
    helpers,
    host,
    increase_within,
    job,
    read_with_otf2,
    run_host,
    running_host,
    wait_until,
)
from support import uncore_trace

SIMULATED = {"UNCORE_SIMULATE": "haswell-ep"}
READS = "memory_read_bytes [package 0]"
TERMS = "uncore_imc/event=0x4,umask=0x3/"


@pytest.mark.system_wide
@pytest.mark.long
def test_a_step_lands_where_the_host_saw_it(tmp_path):
    steps = "mark=start", "sleep=200", "mark=enter", "touch=60000", "mark=exit", "sleep=200", "mark=end"
    run = run_host(tmp_path, job("page-faults", UNCORE_INTERVAL="1ms"), *steps)
    assert (run.status, run.stderr) == (OWN_STATUS, "")
    assert increase_within(run.samples.values(), run.marks["enter"], run.marks["exit"]) >= 60000
    for samples in run.samples.values():
        assert samples[0][0] <= run.marks["start"] and run.marks["end"] <= samples[-1][0]
        assert all(a[0] <= b[0] and a[1] <= b[1] for a, b in pairwise(samples))
    wait_until(lambda: not helpers(tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.system_wide
def test_a_clock_counter_keeps_pace_with_the_hosts_clock(tmp_path):
    run = run_host(tmp_path, job("cpu-clock", UNCORE_PER_BOX="yes", SCOREP_TOTAL_MEMORY="4000M"), "sleep=1000")
    assert len(run.samples) == os.cpu_count()
    for name, metric in run.metrics.items():
        seconds = 10.0**metric.exponent if metric.unit == "s" else 1e-9
        assert run.rate(name) * seconds == pytest.approx(1, rel=0.05)


def test_metrics_are_those_of_record(tmp_path):
    uncore_trace(
        "record", "--simulate=haswell-ep", "-M", "memory", "-e", TERMS, "--duration=20ms", "-o", tmp_path / "t"
    )
    recorded = read_with_otf2(tmp_path / "t").members
    run = run_host(tmp_path, job(f" Memory , {TERMS},,memory", **SIMULATED), "sleep=30")
    assert "token\tumask=0x3/" in run.lines
    assert run.metrics.keys() == run.samples.keys() == recorded.keys()
    assert {READS, f"{TERMS} [package 1]"} <= recorded.keys()
    for name, member in recorded.items():
        expected = (member.description, member.unit, 0, 1, member.base.value, member.exponent)
        assert tuple(vars(run.metrics[name]).values()) == expected
    assert len(run.messages) == 1 and "simulated" in run.stderr


def test_another_separator(tmp_path):
    run = run_host(tmp_path, job(f"{TERMS};memory", SCOREP_METRIC_PLUGINS_SEP=";", **SIMULATED))
    assert {READS, f"{TERMS} [package 0]"} <= run.samples.keys()


def test_the_host_gets_every_sample_that_was_taken(tmp_path):
    variables = {"UNCORE_INTERVAL": "20us", "UNCORE_OUTPUT": "kept-{HOSTNAME}", **SIMULATED}
    run = run_host(tmp_path, job(TERMS, **variables), "sleep=1000")
    kept = read_with_otf2(tmp_path / f"kept-{os.uname().nodename}")
    assert len(kept.samples) == 2
    for name, samples in kept.samples.items():
        assert [value for _, value in run.samples[name]] == [value for _, value in samples]
        span = (run.samples[name][-1][0] - run.samples[name][0][0]) / TICKS_PER_S
        assert span == pytest.approx(samples[-1][0] - samples[0][0], rel=1e-3)


def test_the_helper_leaves_the_ranks_core_and_descriptors(tmp_path):
    allowed = os.sched_getaffinity(0)
    with open(tmp_path / "private", "w") as private:
        options = {"before": ["taskset", "-c", str(min(allowed))], "pass_fds": [private.fileno()]}
        with running_host(tmp_path, job("memory", **SIMULATED), "pause", **options) as application:
            pid = application.wait_for_pause().process.pid
            (helper,) = helpers(tmp_path)
            ours = {os.readlink(f"/proc/{pid}/fd/{number}") for number in (0, 1, private.fileno())}
            assert not ours & {os.readlink(link) for link in Path(f"/proc/{helper}/fd").iterdir()}
            assert os.sched_getaffinity(helper) >= allowed
            assert os.sched_getaffinity(pid) == {min(allowed)}
            assert b"SCOREP_" not in Path(f"/proc/{helper}/environ").read_bytes()
            assert "python" not in Path(f"/proc/{pid}/maps").read_text()
            assert len(os.listdir(f"/proc/{pid}/task")) == 1
            assert application.finish().samples[READS]


@pytest.mark.parametrize("linked", [False, True])
def test_the_installed_library_finds_its_python(tmp_path, linked):
    (tmp_path / "libuncore_plugin.so").symlink_to(INSTALLED / "libuncore_plugin.so")
    spoilt = {"PATH": "/nowhere", "PYTHONHOME": "/nowhere", "PYTHONPATH": tmp_path, "UNCORE_PYTHON": None}
    (tmp_path / "json.py").write_text("raise SystemExit")
    run = run_host(tmp_path, job("memory", LD_LIBRARY_PATH=tmp_path if linked else INSTALLED, **spoilt, **SIMULATED))
    assert run.samples[READS]


def test_a_copied_library_takes_the_python_in_path(tmp_path):
    shutil.copy(INSTALLED / "libuncore_plugin.so", tmp_path)
    variables = {"LD_LIBRARY_PATH": tmp_path, "PATH": Path(sys.executable).parent, "UNCORE_PYTHON": None}
    assert run_host(tmp_path, job("memory", **variables, **SIMULATED)).samples[READS]


def test_settings_are_those_from_before_main(tmp_path):
    (tmp_path / "groups").mkdir()
    (tmp_path / "groups" / "MINE.txt").write_text("EVENTSET\nMBOX0C0 CAS_COUNT_RD\n\nMETRICS\nReads MBOX0C0\n")
    environment = job("groups/MINE.txt,memory", **SIMULATED)
    with running_host(tmp_path, environment, "pause", "begin=0") as leader:
        leader.wait_for_pause()
        run = run_host(tmp_path, environment, "chdir=/", "begin=1")
    assert len(run.metrics) == 6 and run.samples.keys() == run.metrics.keys()


@pytest.mark.long
def test_both_libraries_at_once(tmp_path):
    old = job("hswep_unc_imc0::UNC_M_CAS_COUNT:RD", "upe_plugin")
    environment = old | job("memory", SCOREP_METRIC_PLUGINS="upe_plugin,uncore_plugin", **SIMULATED)
    run = run_host(tmp_path, environment)
    assert len(run.samples) == 6 and not list(tmp_path.iterdir())


def test_lo2s_has_its_own_variables_and_no_traps(tmp_path):
    (tmp_path / "lo2s").symlink_to(host())
    variables = {"LO2S_METRIC_UNCORE_PLUGIN": TERMS, "SCOREP_ENABLE_PROFILING": None, **SIMULATED}
    as_lo2s = ["bash", "-c", 'shift; exec ./lo2s "$@"', "bash"]
    run = run_host(tmp_path, job("memory", **variables), before=as_lo2s)
    assert run.samples.keys() == {f"{TERMS} [package 0]", f"{TERMS} [package 1]"}
    assert "SCOREP" not in run.stderr
