"""Nothing in an output folder is given up until its replacement is complete."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from engine_support import properties, recording_of, samples, started, wait_for
from support import uncore_trace
from uncore_plugin import UncoreError
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording
from uncore_plugin.record.recovery import recover
from uncore_plugin.record.storage import Output
from uncore_plugin.trace.read.files import about_folder

NEW = ("record", "--simulate", "haswell-ep", "-I", "1ms")
NEW_SERIES = "memory_read_bytes [package 0]"
WHOLE = ["traces", "traces.def", "traces.otf2"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    uncore_trace("record", "-e", "page-faults:u", "--command-only", "-o", folder, "--", "true")
    return folder


@pytest.fixture
def earlier(first, tmp_path):
    return shutil.copytree(first, tmp_path / "run")


@pytest.fixture
def plan():
    return make_plan(Request(simulate="haswell-ep", interval_ns=1_000_000))


def kill_replacement(folder, journal):
    with started(*NEW, "--force", "-o", folder) as recorder:
        wait_for(lambda: (folder / journal).exists() and (folder / journal).stat().st_size > 10_000)
        recorder.send_signal(signal.SIGKILL)


def test_a_killed_replacement_leaves_the_earlier_trace_until_it_is_recovered(first, earlier):
    kill_replacement(earlier, "journal.replacement-1")
    assert samples(earlier) == samples(first) and "page-faults" in uncore_trace("report", earlier).stdout
    assert "earlier trace" in about_folder(earlier / "traces.otf2")[0]
    recover(earlier)
    assert NEW_SERIES in samples(earlier) and sorted(os.listdir(earlier)) == WHOLE
    assert about_folder(earlier / "traces.otf2") == []


def test_an_unfinished_recording_outlives_a_replacement_that_took_no_sample(tmp_path):
    kill_replacement(tmp_path, "journal")
    (tmp_path / "journal.replacement-1").write_bytes((tmp_path / "journal").read_bytes()[:40])
    recover(tmp_path)
    assert NEW_SERIES in samples(tmp_path) and sorted(os.listdir(tmp_path)) == WHOLE


def test_a_replacement_that_cannot_start_changes_nothing(first, earlier, plan):
    class Refusing(CounterProducer):
        def start(self, paused):
            raise UncoreError("refused")

    with pytest.raises(UncoreError, match="refused"):
        Recording(plan, [Refusing(plan)], Output(earlier, force=True)).start()
    assert samples(earlier) == samples(first) and sorted(os.listdir(earlier)) == WHOLE


@pytest.mark.parametrize("moves", range(4))
def test_a_merge_that_dies_at_any_move_leaves_one_trace_or_the_other(first, earlier, tmp_path, plan, moves):
    recording = recording_of(plan, tmp_path / "input")
    recording.start(), recording.stop()
    script = f"""if True:
        import os, sys
        from uncore_plugin.cli.main import main
        steps = iter(range({moves}))
        def die(event, arguments):
            if event == "os.rename" and ".uncore-trace" in str(arguments[0]) and next(steps, None) is None:
                os._exit(9)
        sys.addaudithook(die)
        main(["merge", "input", "-o", "run", "--force"])
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    recover(earlier)
    assert samples(earlier).keys() == samples(tmp_path / "input" if moves else first).keys()


def test_a_recorder_whose_folder_is_removed_saves_its_samples(tmp_path):
    done = uncore_trace(*NEW, "-o", "run", "--", "rm", "-r", "run", cwd=tmp_path)
    assert "was removed" in done.stderr and NEW_SERIES in samples(tmp_path / "run")


@pytest.mark.parametrize("how", ["rm -r run", "rm -r run/*", "mv run moved"])
def test_an_old_recorder_leaves_a_later_trace_alone(first, tmp_path, how):
    done = uncore_trace(*NEW, "-o", "run", "--", "sh", "-c", f"{how}; mkdir -p run; cp -r {first}/* run", cwd=tmp_path)
    (other,) = (path for path in tmp_path.iterdir() if path.name != "run")
    assert samples(tmp_path / "run") == samples(first) and sorted(os.listdir(tmp_path / "run")) == WHOLE
    assert NEW_SERIES in samples(other) and f"series to {other}/traces.otf2" in done.stderr


def test_samples_that_fit_nowhere_are_said_to_be_lost(tmp_path):
    script = "rm -r all; touch all"
    env = {"TMPDIR": str(tmp_path / "all")}
    done = uncore_trace(*NEW, "-o", "all/run", "--", "sh", "-c", script, cwd=tmp_path, env=env)
    assert "samples are lost" in done.stderr and "are safe" not in done.stderr


def test_a_sink_that_raises_is_noticed_and_costs_the_trace_nothing(tmp_path, plan):
    class Failing:
        def write(self, chunk):
            raise RuntimeError("broken sink")

    class Watching:
        def write(self, chunk):
            if any("broken sink" in warning for warning in recording.status().warnings):
                went_on.set()

    went_on = threading.Event()
    recording = recording_of(plan, tmp_path, sinks=[Failing(), Watching()])
    with pytest.raises(RuntimeError, match="broken sink"), ExitStack() as stack:
        recording.start()
        stack.callback(recording.stop)
        assert went_on.wait(60)
    assert "broken sink" in properties(tmp_path)["WARNINGS"] and len(samples(tmp_path)[NEW_SERIES]) > 2
