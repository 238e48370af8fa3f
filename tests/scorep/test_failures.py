"""Whatever goes wrong, there is one clear message and the application ends with its own status."""

import os
import signal
from pathlib import Path

import pytest

from scorep_support import (
    OWN_STATUS,
    PLUGINS,
    helpers,
    job,
    read_with_otf2,
    run_host,
    running_host,
    wait_until,
)
from support import uncore_trace

GOOD = "hswep_unc_imc0::UNC_M_CAS_COUNT:RD"
BOTH = pytest.mark.parametrize("plugin", PLUGINS)
POWERLESS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []

EARLY_FAILURES = {
    "misspelt event": ("page-fualts", {}, "page-faults"),
    "no uncore": ("memory", {}, "uncore"),
    "no permission": ("page-faults", {}, "perf_event_paranoid"),
    "missing helper": ("page-faults", {"UNCORE_PYTHON": "/nowhere/python"}, "/nowhere/python"),
    "helper that fails": ("page-faults", {"UNCORE_PYTHON": "false"}, "UNCORE_PYTHON"),
}


def simulated(plugin="uncore_plugin", selection=GOOD, **variables):
    return job(selection, plugin, **{"UNCORE_SIMULATE": "haswell-ep", "UNCORE_INTERVAL": "5ms", **variables})


def problems(run):
    return [text for text in run.messages if "simulated" not in text]


def own_trace(folder):
    (trace,) = folder.glob("uncore-trace-*")
    return trace


def wait_for_samples_on_disk(folder):
    journal = own_trace(folder) / "journal"
    for _ in range(2):
        size = journal.stat().st_size
        wait_until(lambda size=size: journal.stat().st_size > size)


@BOTH
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("failure", EARLY_FAILURES)
def test_failures_at_the_start(tmp_path, failure, plugin, strict):
    selection, variables, hint = EARLY_FAILURES[failure]
    if failure == "no uncore" and any(Path("/sys/bus/event_source/devices").glob("*[_i]mc*")):
        pytest.skip("this machine has an uncore")
    if failure == "no permission" and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 1:
        pytest.skip("everyone may count on this machine")
    environment = job(selection, plugin, UNCORE_STRICT=int(strict), **variables)
    run = run_host(tmp_path, environment, before=POWERLESS if failure == "no permission" else ())
    assert hint in run.messages[0] and "Nothing is recorded" in run.messages[0]
    assert (run.status, "main" in run.lines, len(run.messages)) == ((1, False, 2) if strict else (OWN_STATUS, True, 1))
    assert not run.samples
    wait_until(lambda: not helpers(tmp_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("selection", "variables", "hint"),
    [
        ("memroy", {}, "'memory'|memory?"),
        ("uncore_imc/event=0x4,memory", {}, "uncore_imc/event=0x4"),
        ("%s%n\udcff", {}, "%s%n"),
        (" ", {}, "empty"),
        ("absent.toml", {}, "absent.toml"),
        ("memory", {"UNCORE_INTERVAL": "fast"}, "UNCORE_INTERVAL"),
        ("memory", {"UNCORE_BACKEND": "msr"}, "perf, direct"),
        ("memory", {"UNCORE_MODE": "synch"}, "UNCORE_MODE"),
        ("memory", {"UNCORE_STRICT": "maybe"}, "UNCORE_STRICT"),
        ("memory", {"UNCORE_MODE": " Sync\r"}, "perf only"),
    ],
)
def test_bad_settings(tmp_path, selection, variables, hint):
    run = run_host(tmp_path, simulated(selection=selection, **variables))
    (text,) = run.messages
    assert any(each in text for each in hint.split("|"))
    assert (run.status, run.metrics) == (OWN_STATUS, {})


def test_a_misspelt_event_does_not_cost_the_others(tmp_path):
    run = run_host(tmp_path, simulated(selection="page-fualts,memory"))
    (text,) = problems(run)
    assert "Going on without page-fualts" in text
    assert len(run.samples) == 4


@BOTH
@pytest.mark.parametrize(("number", "strict"), [(signal.SIGKILL, 0), (signal.SIGKILL, 1), (signal.SIGTERM, 0)])
@pytest.mark.long
def test_a_killed_helper_leaves_its_samples_so_far(tmp_path, plugin, number, strict):
    with running_host(tmp_path, simulated(plugin, UNCORE_STRICT=strict), "pause", "mark=end") as application:
        application.wait_for_pause()
        wait_for_samples_on_disk(tmp_path)
        (helper,) = helpers(tmp_path)
        os.kill(helper, number)
        wait_until(lambda: helper not in helpers(tmp_path))
        run = application.finish()
    assert (run.status, len(problems(run))) == ((1, 2) if strict else (OWN_STATUS, 1))
    assert "ended early. The series end where it stopped" in run.stderr and str(own_trace(tmp_path)) in run.stderr
    assert len(run.samples) == 2
    assert all(samples[-1][0] < run.marks["end"] for samples in run.samples.values())


def test_a_signal_just_before_the_exit_is_told_too(tmp_path):
    with running_host(tmp_path, simulated(), "pause") as application:
        application.wait_for_pause()
        os.kill(*helpers(tmp_path), signal.SIGTERM)
        wait_until(lambda: (own_trace(tmp_path) / "traces.otf2").exists())
        run = application.finish()
    assert (run.status, len(run.samples)) == (OWN_STATUS, 2) and "The series end where it stopped" in run.stderr


def test_a_helper_that_hangs_does_not_hang_the_application(tmp_path):
    silent = tmp_path / "python"
    silent.write_text("#!/bin/sh\ncat <&3 >/dev/null 2>&1 &\n")
    silent.chmod(0o755)
    run = run_host(tmp_path, simulated(UNCORE_PYTHON=silent, UNCORE_TIMEOUT_S=1), "timer")
    assert run.status == OWN_STATUS and len(run.messages) == 1 and "UNCORE_TIMEOUT_S" in run.stderr


@BOTH
@pytest.mark.parametrize("steps", [["ignore-sigchld"], ["fork=0", "reap"], ["timer"]], ids=lambda steps: steps[0])
def test_what_applications_do_is_no_failure(tmp_path, plugin, steps):
    run = run_host(tmp_path, simulated(plugin, UNCORE_STRICT=1), *steps, "sleep=50", "mark=end")
    assert (run.status, problems(run)) == (OWN_STATUS, [])
    assert [line for line in run.lines if "reaped" in line] == (["reaped\t0"] if "reap" in steps else [])
    assert len(run.samples) == 2
    assert all(samples[-1][0] >= run.marks["end"] for samples in run.samples.values())


def test_descriptors_that_the_application_reuses_are_left_alone(tmp_path):
    run = run_host(tmp_path, simulated(), "reuse-descriptors")
    assert run.status == OWN_STATUS and "closed its descriptor" in run.stderr
    assert read_with_otf2(own_trace(tmp_path)).samples


def test_closed_standard_streams(tmp_path):
    closing = ["bash", "-c", 'exec "$@" <&- 2>&-', "bash"]
    run = run_host(tmp_path, simulated(), before=closing)
    assert (run.status, len(run.samples)) == (OWN_STATUS, 2)


@BOTH
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_crash_leaves_a_trace(tmp_path, plugin, number):
    """The child outlives the crash, and must not keep the helper waiting."""
    with running_host(tmp_path, simulated(plugin), "sleep=300", "fork=1", f"raise={number.value}") as application:
        assert application.process.wait() == -number
        wait_until(lambda: not helpers(tmp_path))
        run = application.finish()
    (text,) = problems(run)
    assert str(own_trace(tmp_path)) in text
    samples = read_with_otf2(own_trace(tmp_path)).samples[f"{GOOD} [package 1]"]
    assert samples[-1][0] - samples[0][0] >= 0.3


def test_a_job_that_is_killed_whole_can_be_recovered(tmp_path):
    with running_host(tmp_path, simulated(), "pause") as application:
        application.wait_for_pause()
        wait_for_samples_on_disk(tmp_path)
        os.kill(*helpers(tmp_path), signal.SIGKILL)
    wait_until(lambda: not helpers(tmp_path))
    uncore_trace("recover", own_trace(tmp_path))
    assert len(read_with_otf2(own_trace(tmp_path)).samples) == 2


def test_an_earlier_trace_is_not_overwritten(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "traces.otf2").write_text("precious")
    run = run_host(tmp_path, simulated(UNCORE_OUTPUT="out"))
    (text,) = problems(run)
    assert "already holds a trace" in text and "--force" not in text
    assert len(run.samples) == 2 and (tmp_path / "out" / "traces.otf2").read_text() == "precious"


def test_a_folder_that_cannot_be_written(tmp_path):
    run = run_host("/proc", simulated(TMPDIR=tmp_path))
    assert (len(run.samples), problems(run)) == (2, [])


@pytest.mark.parametrize(
    "variables", [{"SCOREP_ENABLE_PROFILING": None}, {"SCOREP_ENABLE_PROFILING": "2"}, {"SCOREP_ENABLE_TRACING": "y"}]
)
def test_the_profiling_trap(tmp_path, variables):
    run = run_host(tmp_path, simulated(**variables), "no-collect")
    assert "\n    export SCOREP_ENABLE_PROFILING=false SCOREP_ENABLE_TRACING=true\n" in run.stderr
    assert run.status == OWN_STATUS and str(own_trace(tmp_path)) in run.messages[-1]
    assert len(read_with_otf2(own_trace(tmp_path)).samples) == 2


def test_the_memory_trap(tmp_path):
    events = ",".join(f"hswep_unc_cbo{box}::UNC_C_CLOCKTICKS" for box in range(2))
    events += "".join(f",hswep_unc_imc{box}::UNC_M_CAS_COUNT:{mask}" for box in (0, 1) for mask in ("RD", "WR", "ALL"))
    run = run_host(tmp_path, simulated(selection=events))
    assert 0 < len(run.samples) < 15 and len(run.samples) % 2 == 0
    assert len(read_with_otf2(own_trace(tmp_path)).samples) == 16
    (line,) = (line.split() for line in run.stderr.splitlines() if "export" in line)
    name, _, value = line[1].partition("=")
    assert name == "SCOREP_TOTAL_MEMORY"
    run = run_host(tmp_path, simulated(selection=events, **{name: value}))
    assert (len(run.samples), problems(run)) == (16, [])
