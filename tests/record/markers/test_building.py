"""C++ and Fortran, and each way to find the library."""

import re
import shlex
import subprocess

import pytest

from markers_support import PROGRAMS, build, config, record, steps_of_threads
from support import ENVIRONMENT, TESTS, needs, uncore_trace
from uncore_plugin import read_trace

GUARD = "+outer +inner -inner -outer"
TEAM = ["+sweep +row -row +row -row -sweep"] * 3


@pytest.mark.parametrize("name", ["libuncore_trace.so", "libuncore_trace_preload.so"])
def test_the_libraries_need_no_version_of_libc(name):
    library = f"{config('--prefix')[0]}/lib/{name}"
    needed = re.findall(r"NEEDED +(\S+)", subprocess.check_output(["objdump", "-p", library], text=True))
    assert needed == ["libc.so.6"]
    assert "Version References" not in subprocess.check_output(["objdump", "-p", library], text=True)
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split()
    allowed = (
        "uncore_",
        *["likwid_marker", "perfmon_", "kokkosp_", "dlsym@", "GLIBC_", "__asan_default"] * ("preload" in name),
    )
    assert [each for each in symbols if not each.startswith(allowed)] == []


def test_config_needs_a_flag():
    assert "--cflags" in uncore_trace("config", status=2).stderr


@needs("g++", "pkg-config")
def test_the_scope_guard_by_pkg_config(tmp_path):
    variables = {**ENVIRONMENT, "PKG_CONFIG_PATH": config("--pkg-config-path")[0]}
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "uncore-trace"], env=variables, text=True)
    program = build(tmp_path, "g++", "guard.cpp", "-std=c++11", "-Wall", "-Wextra", "-Werror", *shlex.split(flags))
    subprocess.run([program], env={}, check=True)
    record(tmp_path, program)
    assert steps_of_threads(tmp_path / "t") == [GUARD]


@needs("gfortran")
def test_fortran_with_openmp(tmp_path):
    flags = ["-fopenmp", "-std=f2008", "-Wall", "-Werror", *config("--fortran-module", "--libs")]
    record(tmp_path, build(tmp_path, "gfortran", "team.f90", *flags))
    assert steps_of_threads(tmp_path / "t") == TEAM
    work = read_trace(tmp_path / "t").report()["work"]
    assert {(row["region"], row["amount"], row["unit"]) for row in work} == {
        ("row", 21, "cells"),
        ("sweep", 3, "sweeps"),
    }
    assert {row["model_per_unit"] for row in work} == {16, None}


@needs("g++", "gfortran")
@pytest.mark.long
def test_the_cmake_package(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user CXX Fortran)
        find_package(UncoreTrace 0.1 REQUIRED)
        add_executable(guard "{PROGRAMS}/guard.cpp")
        target_link_libraries(guard UncoreTrace::markers)
        add_executable(team "{PROGRAMS}/team.f90")
        target_link_libraries(team UncoreTrace::fortran)
    """)
    for words in (["-GNinja", "-B", "build", f"-DCMAKE_PREFIX_PATH={config('--prefix')[0]}"], ["--build", "build"]):
        subprocess.run(["cmake", *words], cwd=tmp_path, env=ENVIRONMENT, check=True)
    subprocess.run(["sh", "-c", "build/guard && build/team"], cwd=tmp_path, env={}, check=True)
    record(tmp_path, "sh", "-c", "build/guard && build/team", cwd=tmp_path)
    assert steps_of_threads(tmp_path / "t") == [GUARD, f"+sweep {'+row -row ' * 6}-sweep"]


def test_the_manuals_example_runs_and_the_page_names_every_call(tmp_path):
    page = (TESTS.parent / "docs" / "markers.md").read_text()
    (tmp_path / "app.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("-M memory", "--simulate haswell-ep")
    printed = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env=ENVIRONMENT, text=True, stderr=subprocess.STDOUT
    )
    assert re.search(r"scale +209.7 M cells +memory reads plus writes .* 24 B ", printed)
    header = (TESTS.parent / "markers" / "include" / "uncore_trace.h").read_text()
    assert [call for call in re.findall(r"\buncore_\w+\(", header) if call not in page] == []
