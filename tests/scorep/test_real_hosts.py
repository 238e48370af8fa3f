"""Under a real Score-P or lo2s, where one is on PATH."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest

from analysis_support import report
from scenarios import summed
from scorep_support import (
    CLEAN,
    INSTALLED,
    OWN_STATUS,
    TRACING,
    counting_python,
    helpers,
    increase_within,
    read_with_otf2,
    running,
    scorep_application,
    wait_until,
)
from support import mpirun, needs, uncore_trace

pytestmark = pytest.mark.system_wide
PAGES = 50000
MPIRUN = " ".join(mpirun("-n", 2, bind_to="core:overload-allowed"))


def script(folder, selection, command, status=OWN_STATUS, **variables):
    """Runs a job script with the lines of `env`, and returns its standard error."""
    text = f'eval "$(uncore-trace env {selection} 2>/dev/null)"; {command}' if selection else command
    environment = CLEAN | {"SCOREP_EXPERIMENT_DIRECTORY": "result"} | variables
    done = subprocess.run(["bash", "-c", text], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


def check_faults_are_in_their_region(folder, region="touch", ranks=1):
    printed = subprocess.run(["otf2-print", "-Werror", "--silent", folder / "traces.otf2"], capture_output=True)
    assert printed.returncode == 0, printed.stderr
    trace = read_with_otf2(folder)
    entries, exits = zip(*trace.regions[region], strict=True)
    assert len(entries) == ranks
    assert increase_within(trace.samples.values(), min(entries), max(exits)) >= ranks * PAGES
    return trace


@pytest.mark.parametrize("timer", ["", "clock_gettime", "gettimeofday"])
def test_a_serial_program(tmp_path, timer):
    variables = {"SCOREP_TIMER": timer} if timer else {}
    assert script(tmp_path, "-e page-faults -I 1ms", scorep_application(), **variables) == ""
    assert os.listdir(tmp_path) == ["result"]
    assert "page-faults [package 0]" in check_faults_are_in_their_region(tmp_path / "result").members


def test_report_finds_units_formulas_and_regions(tmp_path):
    script(tmp_path, "--simulate haswell-ep -M memory", scorep_application())
    report = json.loads(uncore_trace("report", "--json", tmp_path / "result").stdout)
    assert report["simulated"] and report["metrics"]
    rows = {(row["region"], row["series"], row["package"]) for row in report["regions"]}
    assert ("touch", "memory_read_bytes", 1) in rows
    assert {series["unit"] for series in report["series"]} == {"B"}


def test_two_mpi_ranks(tmp_path):
    python, starts = counting_python(tmp_path)
    command = f"UNCORE_PYTHON={python} {MPIRUN} {scorep_application(mpi=True)}"
    assert "uncore-trace" not in script(tmp_path, "-e page-faults -I 1ms", command, status=0)
    trace = check_faults_are_in_their_region(tmp_path / "result", ranks=2)
    assert all(samples == sorted(samples) for samples in trace.samples.values())
    assert len(starts.read_text()) <= 2


def test_python_bindings(tmp_path):
    scorep_application()
    if not find_spec("scorep") or not find_spec("scorep._bindings"):
        pytest.skip("Score-P's Python bindings are not installed")
    (tmp_path / "program.py").write_text(
        "import mmap\n"
        "def touch(memory):\n"
        f"    memory[::mmap.PAGESIZE] = bytes({PAGES})\n"
        f"memory = mmap.mmap(-1, {PAGES} * mmap.PAGESIZE)\n"
        "touch(memory)\n"
        f"raise SystemExit({OWN_STATUS})\n"
    )
    assert "uncore-trace" not in script(tmp_path, "-e page-faults -I 1ms", f"{sys.executable} -m scorep program.py")
    check_faults_are_in_their_region(tmp_path / "result", "__main__:touch")


@pytest.mark.parametrize("ranks", [1, 2])
def test_synchronous_counts_reach_the_profile(tmp_path, ranks):
    command = scorep_application() if ranks == 1 else f"{MPIRUN} {scorep_application(mpi=True)}"
    script(tmp_path, "--mode sync -e page-faults", command, status=OWN_STATUS if ranks == 1 else 0)
    assert not (tmp_path / "result" / "traces.otf2").exists()
    if not shutil.which("cube_dump"):
        pytest.skip("cube_dump is not on PATH")
    dump = ["cube_dump", "-m", "all", "-z", "incl", tmp_path / "result" / "profile.cubex"]
    tables = subprocess.run(dump, capture_output=True, text=True, check=True).stdout.split("Print out the data")
    rows = [re.search(r"^\s*touch\S*\s+(.*)", table, re.MULTILINE)[1].split() for table in tables if "faults" in table]
    by_rank = [sum(map(float, column)) for column in zip(*rows, strict=True)]
    assert len(by_rank) == ranks and min(by_rank) >= PAGES


def test_an_old_job_script(tmp_path):
    old = {"SCOREP_METRIC_PLUGINS": "upe_plugin", "SCOREP_METRIC_UPE_PLUGIN": "PERF_COUNT_SW_PAGE_FAULTS"}
    old |= {"UPE_INTERVAL_US": "1000", "UPE_BUF_SIZE": "4K", "LD_LIBRARY_PATH": str(INSTALLED), **TRACING}
    assert script(tmp_path, "", scorep_application(), **old) == ""
    trace = check_faults_are_in_their_region(tmp_path / "result")
    assert "Package: 0 Event: perf::PERF_COUNT_SW_PAGE_FAULTS:u=1:k=1:mg=0:mh=1" in trace.members
    report = json.loads(uncore_trace("report", "--json", tmp_path / "result").stdout)
    assert report["series"][0]["package"] == 0


@pytest.mark.parametrize("strict", [0, 1])
@pytest.mark.parametrize(
    ("change", "hint"),
    [
        ("SCOREP_METRIC_UNCORE_PLUGIN=page-fualts", "page-faults"),
        ("SCOREP_METRIC_UNCORE_PLUGIN=page-fualts UNCORE_MODE=sync", "page-faults"),
        ("UNCORE_PYTHON=/nowhere", "/nowhere"),
        ("UNCORE_SIMULATE=pentium", "pentium"),
        ("setpriv --bounding-set=-all --inh-caps=-all", "perf_event_paranoid"),
    ],
)
def test_failures(tmp_path, change, hint, strict):
    if "setpriv" in change and os.geteuid() != 0:
        pytest.skip("everyone may count on this machine")
    command = f"UNCORE_STRICT={strict} {change} {scorep_application()} 1"
    stderr = script(tmp_path, "-e page-faults", command, status=1 if strict else OWN_STATUS)
    assert hint in stderr and stderr.count("uncore-trace: ") == 1 + strict and "Score-P]" not in stderr
    assert strict or read_with_otf2(tmp_path / "result").regions["touch"]


@pytest.mark.parametrize("oddity", ["fork", "ignore-sigchld"])
def test_what_applications_do(tmp_path, oddity):
    stderr = script(tmp_path, "-e page-faults -I 1ms", f"UNCORE_STRICT=1 {scorep_application()} 100 {oddity}")
    assert "uncore-trace" not in stderr
    check_faults_are_in_their_region(tmp_path / "result")


def test_a_crash(tmp_path):
    stderr = script(tmp_path, "-e page-faults", f"exec {scorep_application()} 1 crash", status=-signal.SIGKILL)
    (folder,) = tmp_path.glob("uncore-trace-*")
    assert str(folder) in stderr
    assert sum(samples[-1][1] for samples in read_with_otf2(folder).samples.values()) >= PAGES


@pytest.mark.parametrize("strict", [0, 1])
def test_a_killed_helper(tmp_path, strict):
    text = f'eval "$(uncore-trace env -e page-faults)"; exec {scorep_application()} 600 pause'
    environment = CLEAN | {"SCOREP_EXPERIMENT_DIRECTORY": "result", "UNCORE_STRICT": str(strict)}
    with running(["bash", "-c", text], tmp_path, environment) as application:
        application.wait_for_pause()
        os.kill(*helpers(tmp_path), signal.SIGKILL)
        wait_until(lambda: not helpers(tmp_path))
        run = application.finish()
    assert run.status == (1 if strict else OWN_STATUS) and "ended early" in run.messages[0]
    trace = read_with_otf2(tmp_path / "result")
    assert trace.regions["touch"] and trace.samples


@pytest.mark.parametrize("trap", ["SCOREP_ENABLE_PROFILING", "SCOREP_TOTAL_MEMORY"])
def test_the_line_that_a_trap_gives_is_its_cure(tmp_path, trap):
    selection = "--simulate haswell-ep -M memory --per-box"
    stderr = script(tmp_path, selection, f"unset {trap}; {scorep_application()} 1")
    (line,) = re.findall(r"^    (export .*)", stderr, re.MULTILINE)
    assert trap in line
    stderr = script(tmp_path, selection, f"unset {trap}; {line}; {scorep_application()} 1")
    assert "export" not in stderr and len(read_with_otf2(tmp_path / "result").samples) >= 15


@needs("lo2s")
def test_lo2s(tmp_path):
    work = f"import mmap, time; time.sleep(.2); mmap.mmap(-1, {PAGES << 12})[::4096] = bytes({PAGES}); time.sleep(.2)"
    command = f"lo2s --no-instruction-sampling -o result -- {sys.executable} -c {shlex.quote(work)}"
    assert "uncore-trace" not in script(tmp_path, "-e page-faults,software/config=0,name=clock/", command, status=0)
    trace = read_with_otf2(tmp_path / "result")
    faults = [samples for name, samples in trace.samples.items() if name.startswith("page-faults")]
    assert sum(samples[-1][1] - samples[0][1] for samples in faults) >= min(
        PAGES, (PAGES << 12) // os.sysconf("SC_PAGESIZE")
    )
    clock = sum(trace.rate(name) for name in trace.samples if name.startswith("clock"))
    assert clock == pytest.approx(1e9 * os.cpu_count(), rel=0.05)
    assert os.listdir(tmp_path) == ["result"]


@pytest.mark.parametrize("selection", ["", pytest.param("-e page-faults -I 1ms", marks=pytest.mark.long)])
@pytest.mark.alone
def test_a_function_has_the_faults_of_its_parallel_loop(tmp_path, selection):
    """With each thread's own counter, and with the node's, which wants an idle machine."""
    program = scorep_application(source="imbalanced.c", flags=(), openmp=True)
    own = {} if selection else {**TRACING, "SCOREP_METRIC_PERF": "page-faults"}
    script(tmp_path, selection, program, status=0, OMP_WAIT_POLICY="passive", **own)
    inclusive = summed(report(tmp_path / "result")["regions"], "estimate_inclusive")
    assert inclusive["fill"] == pytest.approx(PAGES, rel=0.05)


@pytest.mark.long
@pytest.mark.alone
def test_a_rank_that_waits_is_not_charged_for_the_others_faults(tmp_path):
    program = scorep_application(mpi=True, source="imbalanced.c", flags=())
    script(tmp_path, "-e page-faults -I 1ms", f"{MPIRUN} {program}", status=0)
    reports = (report(tmp_path / "result", "--attribution", method) for method in ("fitted", "equal"))
    estimate, equal = (summed(each["regions"], "estimate") for each in reports)
    assert estimate["MPI_Barrier"] < 0.02 * PAGES < 0.3 * PAGES < equal["MPI_Barrier"]
    assert estimate["fill"] == pytest.approx(PAGES, rel=0.05)


@pytest.mark.long
@pytest.mark.alone
def test_the_threads_own_counters_divide_short_regions_that_run_in_one_order(tmp_path):
    program = scorep_application(mpi=True, source="in_order.c", flags=())
    script(tmp_path, "-e page-faults -I 10ms --thread-events", f"{MPIRUN} {program}", status=0)
    rows = [row for row in report(tmp_path / "result")["regions"] if row["package"] is not None]
    estimate = summed(rows, "estimate")
    assert [estimate[name] for name in ("heavy", "light")] == pytest.approx([120_000, 30_000], rel=0.02)
    assert estimate["none"] < 300 and {row["basis"] for row in rows} == {"events"}
