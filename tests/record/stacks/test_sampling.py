"""`record -g` on real programs, whose functions use CPU times that they measure themselves."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pytest import approx

from analysis_support import report
from engine_support import started, wait_for
from stacks_support import LIVES, OWN_FAULTS, built, sample, seconds
from support import uncore_trace

DWARF = ("--call-graph", "dwarf")
samples_kernel = pytest.mark.skipif(os.geteuid() != 0, reason="sampling in the kernel needs privilege")


def about(time):
    """A sample after a wait for the CPU stands for up to half a period more or less than it should."""
    return approx(time, rel=0.2)


def definitions(folder):
    return subprocess.check_output(["otf2-print", "-G", folder / "traces.otf2"], text=True)


@pytest.mark.parametrize("flags", [("-g",), (*DWARF, "-F", "2000")], ids=["fp", "dwarf"])
@pytest.mark.long
def test_a_child_is_followed_through_its_exec(tmp_path, flags):
    sample(tmp_path, built(LIVES, "-fno-omit-frame-pointer"), "fork", flags=flags)
    found = report(tmp_path)
    own = seconds(found)
    assert [own[name] for name in ("in_parent", "in_child", "after_exec")] == about([0.2, 0.3, 0.1])
    assert seconds(found, "inclusive_s")["main"] == about(0.6) and "lack callers" not in str(found["warnings"])
    assert len(re.findall(r'LOCATION_GROUP .*Name: "lives \d+"', definitions(tmp_path))) == 2


def test_without_frame_pointers_the_report_points_to_dwarf_which_finds_the_callers(tmp_path):
    sample(tmp_path / "fp", built(LIVES))
    assert "needs --call-graph dwarf" in str(report(tmp_path / "fp")["warnings"])
    sample(tmp_path / "dwarf", built(LIVES), flags=DWARF)
    paths = seconds(report(tmp_path / "dwarf", "--by", "path"))
    assert re.fullmatch(r"_start\W.*\Wmain\W+in_parent", paths.most_common(1)[0][0])


def test_a_killed_command_keeps_its_samples_and_its_status(tmp_path):
    sample(tmp_path, built(LIVES), "kill", status=128 + signal.SIGKILL)
    assert seconds(report(tmp_path))["in_parent"] == about(0.2)


@pytest.mark.long
def test_a_thousand_short_threads(tmp_path):
    sample(tmp_path, built(LIVES), "threads", flags=DWARF)
    assert 900 <= definitions(tmp_path).count("CPU_THREAD") <= 1001
    assert seconds(report(tmp_path))["in_thread"] == approx(2, rel=0.3)


@pytest.mark.long
def test_a_library_that_was_opened_and_closed_has_its_names_lines_and_module(tmp_path):
    sample(
        tmp_path, built(LIVES), "dlopen", shutil.copy(built(LIVES, "-shared", "-fPIC", "-DLIBRARY"), tmp_path / "x.so")
    )
    line = LIVES.read_text().splitlines().index("BUSY(in_library)") + 1
    assert seconds(report(tmp_path, "--by", "line"))[f"in_library at lives.c:{line}"] == about(0.3)
    modules = seconds(report(tmp_path, "--by", "module"))
    assert (modules["lives"], modules["x.so"]) == about((0.2, 0.3))


@samples_kernel
def test_time_in_the_kernel_counts_for_the_function_that_entered_it(tmp_path):
    sample(tmp_path, built(LIVES), "kernel", flags=DWARF)
    assert seconds(report(tmp_path), "inclusive_s")["in_kernel"] == about(0.3)


def test_an_outlined_function_counts_for_its_origin_on_every_thread(tmp_path):
    sample(tmp_path, built(LIVES), "openmp", flags=DWARF, env={"OMP_WAIT_POLICY": "passive"})
    found = report(tmp_path)
    assert seconds(found)["parallel_loop"] == about(0.3) and seconds(found, "inclusive_s")["main"] == about(0.5)
    assert not [name for name in seconds(found) if "omp_fn" in name]


def test_a_stripped_program_is_divided_by_its_unwind_table_with_a_hint(tmp_path):
    sample(tmp_path, built(LIVES, "-s"))
    found = report(tmp_path)
    assert max(time for name, time in seconds(found).items() if name.startswith("lives+0x")) == about(0.2)
    assert "is stripped" in str(found["warnings"])


@pytest.mark.parametrize("damage", ["rm $0", "truncate -s 100 $0", "echo text >$0"])
def test_a_program_that_is_gone_or_damaged_costs_at_most_its_names(tmp_path, damage):
    program = shutil.copy(built(LIVES), tmp_path)
    sample(tmp_path / "trace", "sh", "-c", f"$0; {damage}", program)
    assert seconds(report(tmp_path / "trace"))["in_parent" if "rm" in damage else "[lives]"] == about(0.2)


def test_a_running_process_is_followed_and_left_running(tmp_path):
    with subprocess.Popen([built(LIVES), "lasting"]) as process:
        try:
            time.sleep(0.5)
            words = ("-e", "task-clock", "-p", process.pid, "--duration", "500ms")
            uncore_trace("record", *DWARF, *words, "-o", tmp_path)
            counted = uncore_trace("stat", *words, "--json").stdout
            assert process.poll() is None
        finally:
            process.kill()
    found = report(tmp_path)
    (clock,) = found["series"]
    assert seconds(found, "inclusive_s")["main"] == about(clock["total"] / (1 if clock["unit"] == "s" else 1e9))
    assert "task-clock" in counted


def test_a_process_that_does_not_exist_is_refused():
    assert "no such process" in uncore_trace("stat", "-e", "task-clock", "-p", 2**22, status=1).stderr


def test_the_recording_ends_with_the_process(tmp_path):
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process,
        started("record", "-e", "task-clock", "-g", "-p", process.pid, "-o", tmp_path) as recorder,
    ):
        wait_for((tmp_path / "journal").exists)
        process.stdin.close()
        assert recorder.wait(30) == 0


@pytest.mark.long
def test_recover_keeps_the_samples_of_a_killed_recorder(tmp_path):
    with subprocess.Popen([built(LIVES), "lasting"]) as process:
        try:
            with started("record", "-e", "task-clock", "-g", "-p", process.pid, "-o", tmp_path) as recorder:
                wait_for((tmp_path / "journal").exists)
                time.sleep(2)
                recorder.kill()
        finally:
            process.kill()
    uncore_trace("recover", tmp_path)
    assert seconds(report(tmp_path))["in_child"] > 0.2


@pytest.mark.long
def test_merged_nodes_keep_their_functions(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("giving a process its own host name needs root")
    for host, way in (("n1", "kill"), ("n2", "again")):
        record = [sys.executable, "-m", "uncore_plugin", "record", "-g", *OWN_FAULTS, "-o", tmp_path / host]
        subprocess.run(["unshare", "--uts", "sh", "-c", f'hostname {host}; "$@"', "-", *record, built(LIVES), way])
    uncore_trace("merge", tmp_path / "n1", tmp_path / "n2", "-o", tmp_path / "both")
    times = {(row["host"], row["region"]): row["exclusive_s"] for row in report(tmp_path / "both")["region_times"]}
    assert (times["n1", "in_parent"], times["n2", "after_exec"]) == about((0.2, 0.1))
    assert not times.get(("n1", "after_exec"))


def test_a_jit_map_names_generated_code(tmp_path):
    program = """if True:
        import ctypes, mmap, os, time
        code = mmap.mmap(-1, 4096, prot=7)
        code.write(bytes.fromhex("b900000001 ffc9 75fc c3"))  # counts down from 2**24
        address = ctypes.addressof(ctypes.c_char.from_buffer(code))
        with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
            print(f"{address:x} 10 py::count_down:file.py", file=file)
        end = time.thread_time() + 0.3
        while time.thread_time() < end:
            ctypes.CFUNCTYPE(None)(address)()
        print(file.name)
    """
    if os.uname().machine != "x86_64":
        pytest.skip("the generated code is for x86-64")
    Path(sample(tmp_path, sys.executable, "-c", program).stdout.strip()).unlink()
    assert seconds(report(tmp_path))["count_down"] == about(0.3)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("-g",), "needs a command"),
        (("-F", "0", "true"), "at least 1"),
        (("-F", "100000000", "true"), "perf_event_max_sample_rate"),
        (("--call-graph", "lbr", "true"), "fp, dwarf or"),
        (("--call-graph", "dwarf,70000", "true"), "65528"),
        (("-p", "x"), "process"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(tmp_path, words, said):
    assert said in uncore_trace("record", "-e", "page-faults", "-o", tmp_path / "t", *words, status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(any(Path("/sys/bus/event_source/devices").glob("cpu*/caps/branches")), reason="has a branch stack")
def test_branches_are_refused_without_a_branch_stack(tmp_path):
    done = uncore_trace("record", "-b", *OWN_FAULTS, "-o", tmp_path / "t", "--", "touch", tmp_path / "ran", status=1)
    assert "no branch stack" in done.stderr and not list(tmp_path.iterdir())
