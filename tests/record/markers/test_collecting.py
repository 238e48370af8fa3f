"""Markers reach the trace from threads, children and ranks, by each command."""

import json
import os
import re
import subprocess
import sys
from collections import Counter

import pytest

from api_support import events_of
from markers_support import (
    SIMULATE,
    build,
    calls_of,
    config,
    record,
    steps_by_process,
    steps_of_threads,
    warnings_of,
)
from support import ENVIRONMENT, mpirun, needs, uncore_trace

NESTED = "+outer +inner +outer -outer -inner -outer"
FAULTS = ("-e", "page-faults:u", "--command-only")


def test_names_and_handles_nest(cases, tmp_path):
    record(tmp_path, cases, "nested")
    ((process, threads),) = steps_by_process(tmp_path / "t").items()
    assert re.fullmatch(r"cases \d+", process) and threads == [NESTED]
    assert warnings_of(tmp_path / "t") == []


def test_times_are_on_the_monotonic_clock(cases, tmp_path):
    printed = record(tmp_path, cases, "timed").stdout
    events = [event for name, found in events_of(tmp_path / "t").items() if "thread" in name for event in found]
    begins, ends = ([time for time, step in events if step == wanted] for wanted in ("+timed", "-timed"))
    slack_ns = 2000
    for line, begin, end in zip(printed.splitlines(), begins, ends, strict=True):
        before, inside, after = map(int, line.split())
        assert before - slack_ns < begin < inside + slack_ns and inside - slack_ns < end < after + slack_ns


@pytest.mark.parametrize("variables", [{}, {"UNCORE_TRACE_MARKERS": "uncore-trace-of-a-recorder-that-has-ended"}])
def test_without_a_recorder_the_calls_do_nothing(cases, variables):
    for case in ("nested", "names", "unmatched", "forks", "pauses", "work"):
        done = subprocess.run([cases, case], env=variables, capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_without_the_flag_nothing_is_collected(cases, tmp_path):
    uncore_trace("record", *SIMULATE, "-o", tmp_path, "--", cases, "nested")
    assert steps_of_threads(tmp_path) == []


@needs("strace")
def test_markers_after_the_first_make_no_system_call_but_for_more_memory(cases, tmp_path):
    script = f"strace -o few {cases} many 1; strace -o many {cases} many 200000"
    record(tmp_path, "sh", "-ec", script, cwd=tmp_path)
    few, many = (Counter(re.findall(r"^\w+", (tmp_path / name).read_text(), re.M)) for name in ("few", "many"))
    if many["clock_gettime"]:
        pytest.skip("this machine's clock takes a system call")
    mebibytes = 200000 * 32 // 2**20 + 1
    assert many - few <= Counter(mremap=mebibytes, munmap=mebibytes, madvise=64 * mebibytes)  # blocks have 16 KiB
    assert few["memfd_create"] == 1
    assert calls_of(tmp_path / "t") == {"hot": 200001}


def test_a_forked_child_goes_on_in_the_open_region_which_counts_once(cases, tmp_path):
    record(tmp_path, cases, "forks")
    assert sorted(steps_by_process(tmp_path / "t").values()) == [
        ["+around +child -child -around"],
        ["+around +parent -parent -around"],
        ["+hot -hot +hot -hot"],
    ]
    assert calls_of(tmp_path / "t") == {"around": 1, "child": 1, "parent": 1, "hot": 2}
    assert warnings_of(tmp_path / "t") == []


def test_a_thousand_short_threads(cases, tmp_path):
    record(tmp_path, cases, "threads", "1000")
    definitions = subprocess.check_output(["otf2-print", "-G", tmp_path / "t/traces.otf2"], text=True)
    assert len(re.findall(r'Name: "thread \d+".*# Events: 2,', definitions)) == 1000
    assert calls_of(tmp_path / "t") == {"short": 1000} and warnings_of(tmp_path / "t") == []


@pytest.mark.long
def test_ten_million_visits_in_bursts_are_all_counted(cases, tmp_path):
    record(tmp_path, cases, "bursts", "10000000")
    assert calls_of(tmp_path / "t") == {"hot": 10_000_000} and warnings_of(tmp_path / "t") == []


@needs("mpirun", "mpicc")
@pytest.mark.parametrize("recorder_first", [False, True])
def test_two_ranks_are_in_the_nodes_trace(tmp_path, recorder_first):
    program = build(tmp_path, "mpicc", "ranks.c", *config("--cflags", "--libs"))
    recorder = ["uncore-trace", "record", "-m", *SIMULATE, "-o", tmp_path / "t", "--"]
    launch = mpirun("-n", 2, "--mca", "btl", "self,vader", "--mca", "pml", "ob1", "--mca", "oob_tcp_if_include", "lo")
    subprocess.run(
        [*(recorder + launch if recorder_first else launch + recorder), program], env=ENVIRONMENT, check=True
    )
    assert steps_by_process(tmp_path / "t") == {"rank 0": ["+step -step"], "rank 1": ["+step -step +step -step"]}


def test_python_needs_no_session_and_nests_with_c(tmp_path):
    program = """
import ctypes, threading
from uncore_plugin import region, region_work
library = ctypes.CDLL("libuncore_trace.so")

@region
def bare():
    library.uncore_region_begin(b"c")
    library.uncore_region_end(b"c")

@region("steps")
def steps():
    yield

with region("caf\\xe9"):
    bare()
    list(steps())
    region_work("caf\\xe9", 3, "cells")
    threading.Thread(target=bare).start()
print("ran")
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "ran\n"
    record(tmp_path, sys.executable, "-c", program)
    bare = "+bare +c -c -bare"
    assert steps_of_threads(tmp_path / "t") == [bare, f"+café {bare} +steps -steps +steps -steps -café"]
    report = json.loads(uncore_trace("report", "--json", tmp_path / "t").stdout)
    assert {(row["region"], row["amount"], row["unit"]) for row in report["work"]} == {("café", 3, "cells")}


def test_stat_prints_the_regions_and_keeps_no_file(cases, tmp_path):
    options = {"cwd": tmp_path, "env": {"TMPDIR": str(tmp_path)}}
    script = f"{cases} work; sleep 0.2; exit 3"
    printed = uncore_trace("stat", "-m", *SIMULATE, "-I", "100ms", "--", "sh", "-c", script, status=3, **options).stderr
    seconds = float(re.search(r"totals of ([\d.]+) s", printed)[1])
    assert 1 <= printed.count("The interval up to") <= seconds / 0.1 + 1
    assert re.search(r"Regions by memory reads plus writes.*\n.*\n(.*\n)?  solve +5 ", printed)
    report = json.loads(uncore_trace("stat", "-m", "--json", *SIMULATE, "--", cases, "nested", **options).stdout)
    assert {row["region"]: row["calls"] for row in report["region_times"]} == {"outer": 2, "inner": 1}
    assert not list(tmp_path.iterdir())


def test_profile_collects_markers_unasked(cases, tmp_path):
    printed = uncore_trace("profile", *FAULTS, "-o", tmp_path, "--", cases, "work").stderr
    assert calls_of(tmp_path) == {"solve": 5}
    assert "Counts per unit of work" in printed and "Counts per unit of work" in (tmp_path / "report.html").read_text()


def test_a_program_without_markers_gets_a_warning_only_if_they_were_asked_for(tmp_path):
    script = "ls /proc/$$/fd; grep -c memfd /proc/$$/maps; echo $LD_PRELOAD"
    own = {"env": {"LD_PRELOAD": "libm.so.6"}}
    done = uncore_trace("profile", *FAULTS, "-o", tmp_path / "p", "--", "sh", "-c", script, **own)
    assert re.match(r"0\n1\n2\n0\nlibm.so.6\n", done.stdout)
    assert "marker" not in (done.stdout + done.stderr).replace(str(tmp_path), "").partition("libm.so.6")[2]
    assert "called no marker" in record(tmp_path, "true").stderr


def test_a_program_of_another_architecture_gets_no_preloaded_library(tmp_path):
    from uncore_plugin.record.producers.markers.environment import marker_environment

    with open(sys.executable, "rb") as own:
        header = bytearray(own.read(64))
    header[4] ^= 3  # 32 bits for 64
    (tmp_path / "other").write_bytes(header)
    variables, notes = marker_environment("name", str(tmp_path / "other"), None, {}, preload=True)
    assert variables == {"UNCORE_TRACE_MARKERS": "name"} and "another architecture" in notes[0]
    assert "LD_PRELOAD" in marker_environment("name", sys.executable, None, {}, preload=True).variables


@pytest.mark.parametrize("command", ["record", "stat"])
def test_markers_need_a_command(command, tmp_path):
    assert "-m needs a command" in uncore_trace(command, "-m", *SIMULATE, status=2, cwd=tmp_path).stderr
    said = uncore_trace(command, "-m", *SIMULATE, "-p", os.getpid(), status=2, cwd=tmp_path).stderr
    assert "-m cannot follow a running process" in said
