"""A trace that is missing, cut or corrupt gets an error that names the file."""

import random
import shutil
import subprocess
import sys

import otf2
import pytest

from analysis_support import making, report
from support import SHARED_DATA, uncore_trace
from uncore_plugin import UncoreError, read_trace
from uncore_plugin.trace.format.journal import JOURNAL

FLIP_BYTES = """
import io, random, sys
from pathlib import Path
from uncore_plugin import UncoreError, read_trace
from uncore_plugin.report.html.page import write_html
folder, choose, refused = Path(sys.argv[1]), random.Random(5), 0
files = sorted(file for file in folder.rglob("*") if file.suffix in (".otf2", ".def", ".evt"))
for _ in range(300):
    file = choose.choice(files)
    whole = file.read_bytes()
    at = choose.randrange(len(whole))
    file.write_bytes(whole[:at] + bytes([choose.choice([0, 255, choose.randrange(256)])]) + whole[at + 1:])
    try:
        write_html(read_trace(folder)._results, io.BytesIO())
    except UncoreError:
        refused += 1
    file.write_bytes(whole)
print(refused)
"""


@pytest.fixture
def trace(tmp_path):
    with making(tmp_path / "trace") as maker:
        maker.thread(*[("a", time, time + 0.5) for time in range(20)])
        maker.series("x", [(time, time) for time in range(20)])
    return tmp_path / "trace"


@pytest.mark.parametrize("name", ["traces.otf2", "traces.def", "traces/0.evt", "traces/1.evt", "traces/0.def"])
def test_every_cut_is_refused(trace, name, capfd):
    whole = (trace / name).read_bytes()
    lengths = range(len(whole) - 2)  # the last two bytes only say that the file ends
    for length in random.Random(1).sample(lengths, min(60, len(lengths))):
        (trace / name).write_bytes(whole[:length])
        with pytest.raises(UncoreError, match=name):
            read_trace(trace)
    assert capfd.readouterr().err == ""


def test_a_cut_at_the_end_of_a_chunk_is_refused(tmp_path):
    with making(tmp_path) as maker:
        maker.series("x", [(time, 10**15 + time) for time in range(50_000)])
    assert len(read_trace(tmp_path).series[0].time) == 50_000
    (tmp_path / "traces/0.evt").write_bytes((tmp_path / "traces/0.evt").read_bytes()[: 1 << 20])
    with pytest.raises(UncoreError, match="truncated"):
        read_trace(tmp_path)


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.shared_data)])
@pytest.mark.long
def test_no_flipped_byte_crashes(trace, real):
    if real:
        trace = shutil.copytree(SHARED_DATA / "otf2/ping-pong-otf2-papi", trace / "real", copy_function=shutil.copyfile)
    done = subprocess.run([sys.executable, "-Werror", "-c", FLIP_BYTES, trace], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert int(done.stdout) > 50


def test_no_huge_number_in_the_anchor_file_crashes(trace):
    whole, refused = (trace / "traces.otf2").read_bytes(), 0
    for at in range(len(whole)):
        (trace / "traces.otf2").write_bytes(whole[:at] + b"\x80" + whole[at + 1 :])
        try:
            assert read_trace(trace).totals[0].total == 19
        except UncoreError:
            refused += 1
    assert refused > 10


@pytest.mark.shared_data
def test_scoreps_local_definitions_are_needed(tmp_path):
    copy = shutil.copytree(
        SHARED_DATA / "otf2/ping-pong-otf2", tmp_path / "copy", ignore=shutil.ignore_patterns("1.def")
    )
    with pytest.raises(UncoreError, match=r"1\.def: no such file"):
        read_trace(copy)


def test_what_is_no_trace(trace, tmp_path):
    (tmp_path / "profile").mkdir()
    (tmp_path / "profile/profile.cubex").touch()
    (tmp_path / "text.otf2").write_text("hello")
    (tmp_path / "killed").mkdir()
    (tmp_path / "killed" / JOURNAL).touch()
    (trace / "traces/0.evt").unlink()
    complaints = {
        "nothing": "no such file",
        "profile": "SCOREP_ENABLE_TRACING=true",
        "text.otf2": "not an OTF2 anchor file",
        "trace/traces.def": "not an OTF2 anchor file",
        "killed": "did not finish.*uncore-trace recover .*killed",
        "trace": r"0\.evt: no such file",
    }
    for name, complaint in complaints.items():
        with pytest.raises(UncoreError, match=complaint):
            read_trace(tmp_path / name)


@pytest.mark.parametrize("words", [["report", "--html"], ["plot", "-o"], ["export", "--format=parquet", "-o"]])
def test_a_failure_leaves_the_earlier_output(trace, tmp_path, words):
    (tmp_path / "out.png").write_text("precious")
    assert "--force" in uncore_trace(*words, tmp_path / "out.png", trace, status=1).stderr
    (trace / "traces/1.evt").write_bytes(b"\x03\x42")
    done = uncore_trace(*words, tmp_path / "out.png", trace, "--force", status=1)
    assert (done.stdout, done.stderr.count("\n"), (tmp_path / "out.png").read_text()) == ("", 1, "precious")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["out.png", "trace"]


def test_a_newer_format_is_refused(tmp_path):
    with making(tmp_path) as maker:
        maker.series("x", [(0, 0)], about="[uncore-trace:2 {}]")
    with pytest.raises(UncoreError, match="Upgrade uncore-trace"):
        read_trace(tmp_path)


def test_another_tools_trace_may_overstate_its_events(tmp_path):
    """APEX gives every location the number of its regions."""
    with otf2.writer.open(str(tmp_path / "t"), timer_resolution=1) as trace:
        group = trace.definitions.location_group("process", system_tree_parent=trace.definitions.system_tree_node("n"))
        thread, task = trace.event_writer("thread", group=group), trace.definitions.region("task")
        thread.enter(0, task)
        thread.leave(1, task)
        next(iter(trace.definitions.locations))._number_of_events_written = 9
    assert "# Events: 9," in subprocess.check_output(["otf2-print", "-G", tmp_path / "t/traces.otf2"], text=True)
    assert report(tmp_path / "t")["region_times"][0]["exclusive_s"] == 1
