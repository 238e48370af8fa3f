"""A session's life, and the ways in which it can end."""

import gc
import os
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from pytest import approx

import uncore_plugin
from api_support import FAULTS, events_of, inclusive, python, steps_of, touch
from support import TESTS, uncore_trace
from uncore_plugin import Session, UncoreError, UsageError, read_trace

READS = "memory_read_bytes"
# The simulator's load, for control 0x304 on channels 0, 1, 4 and 5 of package 0. Package 1 has twice as much.
READ_RATE = 64 * sum(1e6 * 1.05 ** ((0x304 + channel) % 97) for channel in (0, 1, 4, 5))


@pytest.mark.parametrize("freeze", [False, True])
def test_the_uncore_is_attributed_to_regions_and_read_agrees_with_the_trace(tmp_path, freeze):
    output = tmp_path / "{HOSTNAME}"
    with Session(simulate="haswell-ep", interval="2ms", freeze=freeze, output=output) as session:
        with session.region("solve"):
            time.sleep(0.2)
        early = session.read()
    assert session.output == tmp_path / os.uname().nodename
    assert session.trace.report() == read_trace(session.output).report()
    rates = [row.rate_while_active for row in session.trace.regions if (row.region, row.series) == ("solve", READS)]
    assert rates == approx([READ_RATE, 2 * READ_RATE], rel=0.02)
    final = session.read()
    assert [count.value for count in final.counts if count.name == READS] == [
        each.total for each in session.trace.totals if each.name == READS
    ]
    assert final.simulated
    assert 0.2 * 3 * READ_RATE * 0.5 < early[READS] < final[READS]
    assert final.where(package=1)["memory_read_bandwidth"] == final.where(package=1).rate(READS)


def test_a_pause_stops_the_uncore_and_the_threads_together(tmp_path):
    with Session(metrics="memory", events=FAULTS, simulate="haswell-ep", output=tmp_path) as session:
        session.pause()
        before = session.read()
        touch(2000)
        time.sleep(0.05)
        assert session.read().counts == before.counts
        session.resume()
        time.sleep(0.01)
        assert session.read()[READS] > before[READS]
    pauses = {
        name: value
        for events in events_of(tmp_path).values()
        for _, values in events
        for name, value in values.items()
        if name.startswith("paused")
    }
    assert sorted(pauses) == ["paused", "paused [package 0]", "paused [package 1]"]
    assert min(pauses.values()) >= 50e6


def test_delay_and_duration_bound_the_counting():
    began = time.monotonic()
    with Session(events=FAULTS, delay="100ms", duration=timedelta(milliseconds=100)) as session:
        while "closed" not in repr(session):
            time.sleep(0.01)
        elapsed = time.monotonic() - began
        touch(5000)
    (count,) = session.read().counts
    assert 0 < count.seconds <= elapsed - 0.1
    assert elapsed >= 0.2
    assert count.value < 1000


@pytest.mark.system_wide
def test_system_wide_counts_other_processes_too():
    with Session(events="page-faults", system_wide=True) as session:
        python("touch(20_000)", TESTS)
    assert all(count.package is not None for count in session.read().counts)
    assert session.read()["page-faults"] > 20_000


def test_a_session_without_output_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    with Session(events=FAULTS, metrics="memory", simulate="haswell-ep", sample_addresses=True) as session:
        touch(3000)
    assert session.output is None
    assert len(os.listdir("/proc/self/fd")) == descriptors
    trace = session.trace
    del session
    gc.collect()
    assert not list(tmp_path.iterdir())
    assert next(each.total for each in trace.totals if each.name == FAULTS) == approx(3000, rel=0.02)


def test_an_exception_passes_through_and_leaves_a_whole_trace(tmp_path):
    with pytest.raises(ZeroDivisionError), Session(events=FAULTS, output=tmp_path) as session, session.region("fails"):
        touch(3000) / 0
    assert steps_of(tmp_path) == {"MainThread": "+fails -fails"}
    assert inclusive(session.trace)["fails"] == approx(3000, rel=0.01)


@pytest.mark.parametrize("ending", ["", "sys.exit(3)", "raise KeyboardInterrupt"])
def test_interpreter_exit_closes_the_session_and_its_regions(tmp_path, ending):
    program = f"""
        import threading
        os.environ["TMPDIR"] = "."
        Session(events="page-faults:u").start()
        session = Session(events="page-faults:u", metrics="memory", simulate="haswell-ep", output="trace").start()
        threading.Thread(target=session.region("forever")(time.sleep), args=[999], name="idler", daemon=True).start()
        session.region("open").__enter__()
        touch(3000)
        time.sleep(0.1)
        os.chdir("/")
        {ending}
    """
    python(program, tmp_path, status={"": 0, "sys.exit(3)": 3}.get(ending, -signal.SIGINT))
    assert os.listdir(tmp_path) == ["trace"]
    assert steps_of(tmp_path / "trace") == {"MainThread": "+open -open", "idler": "+forever -forever"}
    assert inclusive(read_trace(tmp_path / "trace"))["open"] == approx(3000, rel=0.02)


def test_a_forked_child_leaves_the_session_to_its_parent_and_can_have_its_own(tmp_path):
    program = """
        both = {"events": "page-faults:u", "metrics": "memory", "simulate": "haswell-ep", "sample_addresses": True}
        with Session(**both, output="parent") as session, Session(**both) as nameless:
            with session.region("fork"):
                if os.fork() == 0:
                    session.pause()
                    session.unregister_thread()
                    with session.region("child"), Session(**both, output="child") as own, own.region("own"):
                        touch(6000)
                    try:
                        session.read()
                    except UsageError:
                        sys.exit(7)
                assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
            touch(1)
            with session.region("after"):
                touch(20_000)
        assert nameless.trace.series
    """
    assert python(program, tmp_path).stderr == ""
    assert steps_of(tmp_path / "parent") == {"MainThread": "+fork -fork +after -after"}
    assert steps_of(tmp_path / "child") == {"MainThread": "+own -own"}
    parent = inclusive(read_trace(tmp_path / "parent"))
    assert parent["after"] == approx(20_000, rel=0.01)
    assert parent["fork"] < 1000
    assert inclusive(read_trace(tmp_path / "child"))["own"] == approx(6000, rel=0.01)


def test_two_sessions_at_once_each_get_the_right_counts(tmp_path):
    both = {"events": FAULTS, "metrics": "memory", "simulate": "haswell-ep"}
    with Session(**both, output=tmp_path / "a") as first, first.region("first"):
        with pytest.raises(UncoreError, match="another session is writing"):
            Session(**both, output=tmp_path / "a", force=True).start()
        with Session(**both, output=tmp_path / "b") as second, second.region("second"):
            with first.region("both"):
                touch(5000)
            first.pause()
            touch(3000)
    assert steps_of(tmp_path / "a") == {"MainThread": "+first +both -both -first"}
    assert steps_of(tmp_path / "b") == {"MainThread": "+second -second"}
    assert inclusive(first.trace)["both"] == approx(5000, rel=0.01)
    assert inclusive(second.trace)["second"] == approx(8000, rel=0.01)


def test_recover_restores_regions_counts_and_addresses_after_a_kill(tmp_path):
    program = """
        session = Session(events="page-faults:u", sample_addresses="page-faults:u", output="trace").start()
        with session.region("open"):
            with session.region("done"):
                touch(3000)
            while b'"pages":[[' not in (journal := open("trace/journal", "rb").read()) or b"done" not in journal:
                time.sleep(0.1)
            time.sleep(1)
            os.kill(os.getpid(), 9)
    """
    python(program, tmp_path, status=-signal.SIGKILL)
    uncore_trace("recover", tmp_path / "trace")
    assert steps_of(tmp_path / "trace") == {"MainThread": "+open +done -done -open"}
    trace = read_trace(tmp_path / "trace")
    assert inclusive(trace)["done"] == approx(3000, rel=0.01)
    assert len(trace.addresses.pages) >= 3000


def test_an_earlier_trace_is_replaced_only_by_force(tmp_path):
    with Session(events=FAULTS, output=tmp_path, sample_addresses=True) as session, session.region("old"):
        pass
    with pytest.raises(UncoreError, match="already holds a trace"):
        Session(events=FAULTS, output=tmp_path).start()
    assert steps_of(tmp_path) == {"MainThread": "+old -old"}
    with Session(events=FAULTS, output=tmp_path, force=True) as session, session.region("new"):
        pass
    assert steps_of(tmp_path) == {"MainThread": "+new -new"}
    assert session.trace.addresses is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"events": "page-fault"}, "page-faults"),
        ({"events": [3]}, "events takes a name"),
        ({"metrics": "memroy"}, "memory"),
        ({"interval": 0.01}, "has no unit"),
        ({"interval": "1us"}, "too short"),
        ({"backend": "msr"}, "unknown back end"),
        ({"simulate": True}, "name of a chip"),
        ({"sample_period": 10}, "no effect"),
        ({"sample_addresses": True, "sample_period": 0}, "positive whole number"),
        ({"sample_addresses": "page-faults,task-clock"}, "one core or software event"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(tmp_path, arguments, words):
    with pytest.raises(UsageError, match=words):
        Session(**{"events": FAULTS, "output": tmp_path / "trace", **arguments})
    assert not list(tmp_path.iterdir())


def test_calls_at_the_wrong_time_say_what_to_do():
    session = Session(events=FAULTS)
    for call in (session.read, session.pause, session.register_thread, lambda: session.trace):
        with pytest.raises(UsageError, match="has not started"):
            call()
    with session, pytest.raises(UsageError, match="still running"):
        session.trace  # noqa: B018
    with pytest.raises(UsageError, match="only once"):
        session.start()
    with pytest.raises(KeyError, match=FAULTS):
        session.read()["cycles"]


def test_every_public_name_resolves_and_a_session_needs_no_numpy():
    assert all(getattr(uncore_plugin, name).__name__ == name for name in uncore_plugin.__all__)
    program = "import sys, uncore_plugin\nwith uncore_plugin.Session(events=[]): assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
