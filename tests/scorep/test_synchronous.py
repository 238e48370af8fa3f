"""UNCORE_MODE=sync, through our own host."""

import os

import pytest

from scorep_support import OWN_STATUS, helpers, job, run_host, running_host, wait_until

pytestmark = pytest.mark.system_wide


def synchronous(selection="page-faults", **variables):
    return job(selection, UNCORE_MODE="sync", SCOREP_ENABLE_PROFILING=None, SCOREP_ENABLE_TRACING=None, **variables)


def increase(run, event, start, end):
    return sum(values[end] - values[start] for name, values in run.values.items() if name.startswith(event))


def test_regions_get_their_counts(tmp_path):
    steps = "mark=a", "touch=20000", "mark=b", "sleep=500", "mark=c"
    run = run_host(tmp_path, synchronous("page-faults,cpu-clock"), *steps)
    assert (run.status, run.stderr) == (OWN_STATUS, "")
    assert all(values["a"] == 0 for values in run.values.values())
    assert increase(run, "page-faults", "a", "b") >= 20000
    nanoseconds = (run.marks["c"] - run.marks["a"]) / 2.5
    assert increase(run, "cpu-clock", "a", "c") == pytest.approx(nanoseconds * os.cpu_count(), rel=0.1)
    assert not list(tmp_path.iterdir())


def test_a_thread_sees_the_whole_package_and_the_user_is_told(tmp_path):
    run = run_host(tmp_path, synchronous(), "mark=before", "thread=20000", "mark=after")
    assert increase(run, "page-faults", "thread-enter", "thread-exit") >= 20000
    assert increase(run, "page-faults", "before", "after") >= 20000
    (text,) = run.messages
    assert "whole package" in text
    assert all("whole package" in metric.description for metric in run.metrics.values())


def test_no_helper_stays(tmp_path):
    with running_host(tmp_path, synchronous(), "mark=a", "pause", "fork=0", "reap", "touch=100", "mark=b") as program:
        program.wait_for_pause()
        wait_until(lambda: not helpers(tmp_path))
        run = program.finish()
    assert increase(run, "page-faults", "a", "b") >= 100 and "reaped\t0" in run.lines


@pytest.mark.parametrize("strict", [0, 1])
def test_reused_descriptors_are_not_read(tmp_path, strict):
    run = run_host(tmp_path, synchronous(UNCORE_STRICT=strict), "mark=a", "reuse-descriptors", "mark=b")
    assert run.status == (1 if strict else OWN_STATUS) and "too low" in run.messages[0]


def test_more_metrics_than_score_p_can_read(tmp_path):
    run = run_host(tmp_path, synchronous(",".join(f"software/config=2,name=faults{n}/" for n in range(256))))
    assert (run.status, run.metrics) == (OWN_STATUS, {}) and "255" in run.stderr


def test_the_application_keeps_room_for_its_own_files(tmp_path):
    events = ",".join(f"software/config={n}/" for n in range(9))
    run = run_host(tmp_path, synchronous(events), before=["prlimit", "--nofile=16:"])
    assert (run.status, run.metrics) == (OWN_STATUS, {}) and "ulimit -n" in run.stderr
