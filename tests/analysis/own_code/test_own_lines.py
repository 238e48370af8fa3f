"""Real programs whose page faults happen in libraries. Each prints their number by its own line or function."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from analysis_support import report
from scenarios import summed
from stacks_support import FAULTS, built, sample
from support import needs, uncore_trace

pytestmark = pytest.mark.alone  # on a busy machine, more samples of a flood of faults lack their callers

PROGRAMS = Path(__file__).parent / "programs"
DWARF = ("--call-graph", "dwarf")
NEWER_PYTHON = os.environ.get("PYTHON_WITH_TRAMPOLINES", sys.executable * (sys.version_info >= (3, 12)))


def recorded(folder, compiler, source, trace="t"):
    subprocess.run([compiler, "-O2", "-g", source, "-o", folder / "app"], check=True)
    printed = sample(folder / trace, folder / "app", flags=DWARF).stdout
    return folder / trace, dict(map(int, line.split()) for line in printed.splitlines())


@pytest.fixture(scope="module")
def containers(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("containers"), "g++", PROGRAMS / "containers.cpp")


def by_number(rows, file, figure="estimate"):
    found = {re.search(rf"{file}:(\d+)$", row["region"] or ""): row[figure] for row in rows if row["estimate"] > 100}
    return {int(place[1]): amount for place, amount in found.items() if place}


def test_the_standard_librarys_faults_go_to_the_lines_that_asked(containers):
    trace, truth = containers
    rows = report(trace, "--by", "own-line")["regions"]
    assert by_number(rows, "containers.cpp") == approx(truth, rel=0.03)
    libraries = {row["region"]: row["library_function"] for row in rows}
    assert (libraries["build at containers.cpp:23"], libraries["build at containers.cpp:24"]) == ("memset", "memcpy")
    assert max(report(trace)["regions"], key=lambda row: row["estimate"])["region"].startswith("__mem")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="elsewhere libraries keep frame pointers")
def test_frame_pointers_through_a_library_get_a_warning(tmp_path):
    subprocess.run(["g++", "-g", PROGRAMS / "containers.cpp", "-o", tmp_path / "app"], check=True)
    sample(tmp_path / "t", tmp_path / "app")
    assert "--call-graph dwarf" in str(report(tmp_path / "t")["warnings"])


def test_a_fortran_array_assignment(tmp_path):
    trace, truth = recorded(tmp_path, "gfortran", PROGRAMS / "assignment.f90")
    if "[always]" in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
        pytest.skip("huge pages change the number of faults")
    assert by_number(report(trace, "--by", "own-line")["regions"], "assignment.f90") == approx(truth, rel=0.03)


@pytest.mark.skipif(os.geteuid() != 0, reason="only then do samples by time fall into faults, and have their callers")
def test_faults_without_a_copy_of_the_stack_find_their_callers_or_widen_the_bounds(tmp_path):
    """The recorder is stopped, so the ring for whole stacks is full at once. Two lines call the same `memcpy`."""
    subprocess.run(["g++", "-O2", "-g", PROGRAMS / "containers.cpp", "-o", tmp_path / "app"], check=True)
    script = f"sleep 0.2; kill -STOP $PPID; {tmp_path}/app; kill -CONT $PPID"
    printed = sample(tmp_path / "t", "sh", "-c", script, flags=DWARF).stdout
    truth = dict(map(int, line.split()) for line in printed.splitlines())
    found = report(tmp_path / "t", "--by", "own-line")
    low, estimate, high = (by_number(found["regions"], "containers.cpp", f"estimate{e}") for e in ("_low", "", "_high"))
    assert all(low[line] - 10 <= truth[line] <= high[line] + 10 for line in estimate)
    assert (estimate[23], estimate[24]) == approx((truth[23], truth[24]), rel=0.03)
    in_doubt = (estimate[23] - low[23]) / found["series"][0]["total"]
    assert "may have the wrong callers" in str(found["warnings"]) or in_doubt < 0.035


def test_the_default_report_and_the_page_lead_with_own_code_on_one_screen(containers, tmp_path):
    shown = uncore_trace("report", containers[0], "--html", tmp_path / "page.html", env={"COLUMNS": "100"}).stdout
    lines = shown.splitlines()
    assert len(lines) < 30 and "__mem" not in shown and "--annotate build" in lines[-1]
    assert re.search(r"\n  build .*\n    at containers.cpp:2[34] .*mem(set|cpy)\n", shown)
    assert "build at containers.cpp:23" in (tmp_path / "page.html").read_text()


def test_patterns_replace_the_guess(containers):
    trace, truth = containers
    found = summed(report(trace, "--by", "own-function", "--own", "main", "--own", "joi*")["regions"], "estimate")
    assert (found["joined"], found["main"]) == approx((truth[17], sum(truth.values()) - truth[17]), rel=0.03)
    assert "no code that matches 'zzz'" in uncore_trace("report", trace, "--own", "zzz", status=2).stderr


def test_callers_are_the_users_lines(containers):
    trace, truth = containers
    found = by_number(report(trace, "--callers", "memset")["regions"], "containers.cpp")
    assert found == approx({23: truth[23], 25: truth[25]}, rel=0.03)
    assert "build at containers.cpp:27" in uncore_trace("report", trace, "--callers", "joined").stdout
    assert "It has build" in uncore_trace("report", trace, "--callers", "buil", status=2).stderr


def test_annotate_and_diff_follow_lines_that_moved(tmp_path):
    source = Path(shutil.copy(PROGRAMS / "containers.cpp", tmp_path))
    before, truth = recorded(tmp_path, "g++", source, "before")
    shown = uncore_trace("report", before, "--annotate", "build").stdout
    assert re.search(r"10\.2\d k events .* ms +24 +COUNTED\(std::vector<char> copy", shown) and "changed" not in shown
    source.write_text("\ufeff//\n//\n" + source.read_text().replace("<< 20", "<< 21"), newline="\r\n")
    shown = uncore_trace("report", before, "--annotate", "build").stdout
    assert re.search(r" 24 +COUNTED\(std::vector<char> copy.*\n.* 25\n", shown) and "has changed since" in shown
    after, _ = recorded(tmp_path, "g++", source, "after")
    found = json.loads(uncore_trace("diff", before, after, "--by", "own-line", "--json").stdout)
    rows = {row["region"]: (row["before"], row["after"]) for row in found["regions"]}
    assert rows["build at containers.cpp:26"] == approx((truth[24], truth[24]), rel=0.03)
    assert rows["build at containers.cpp:27"] == approx((truth[25], 2 * truth[25]), rel=0.03)
    source.unlink()
    assert "Cannot read" in uncore_trace("report", after, "--annotate", "build").stdout


@pytest.mark.skipif(not NEWER_PYTHON, reason="needs Python 3.12 with NumPy, or one in PYTHON_WITH_TRAMPOLINES")
def test_numpys_faults_go_to_the_python_function(tmp_path):
    maps = set(Path("/tmp").glob("perf-*.map"))
    truth = json.loads(sample(tmp_path, NEWER_PYTHON, PROGRAMS / "arrays.py", flags=DWARF).stdout)
    rows = report(tmp_path, "--by", "own-function")["regions"]
    assert {name: summed(rows, "estimate")[name] for name in truth} == approx(truth, rel=0.03)
    assert summed(rows, "estimate_inclusive")["main"] == approx(sum(truth.values()), rel=0.03)
    assert set(Path("/tmp").glob("perf-*.map")) <= maps


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python has trampolines")
def test_an_older_python_is_told_what_it_needs(tmp_path):
    """Even if most samples are page faults outside the interpreter's loop."""
    script = f"{built(FAULTS)} 1 >/dev/null; {sys.executable} -c 'sum(each * each for each in range(40_000_000))'"
    sample(tmp_path, "sh", "-c", script, flags=DWARF)
    assert "needs Python 3.12 or later, and this is 3.11" in str(report(tmp_path)["warnings"])


def test_only_python_is_asked_and_the_users_choice_stands(tmp_path):
    script = "import os; print(os.environ['PYTHONPERFSUPPORT'])"
    assert sample(tmp_path / "a", sys.executable, "-c", script).stdout == "1\n"
    assert sample(tmp_path / "b", sys.executable, "-c", script, env={"PYTHONPERFSUPPORT": "0"}).stdout == "0\n"
    assert "PYTHONPERFSUPPORT" not in sample(tmp_path / "c", "env").stdout


@needs("xz")
def test_a_packaged_programs_own_library_is_divided_by_its_unwind_table(tmp_path):
    (tmp_path / "data").write_bytes(os.urandom(1 << 20))
    sample(tmp_path / "t", "xz", tmp_path / "data", flags=DWARF)
    times = report(tmp_path / "t", "--by", "own-function")["region_times"]
    own = [row["exclusive_s"] for row in times if row["region"].startswith("liblzma.so.5+0x") and row["exclusive_s"]]
    assert len(own) > 3 and sum(own) > 0.8 * sum(row["exclusive_s"] for row in times)
