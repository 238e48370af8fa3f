"""Kokkos's kernels and regions, and the threads that work for a kernel."""

import json

import pytest
from pytest import approx

from markers_support import KOKKOS, build, calls_of, config, estimates_of, record, warnings_of
from stacks_support import OWN_FAULTS
from support import needs, uncore_trace
from uncore_plugin import read_trace


@needs("g++")
@pytest.mark.skipif(not (KOKKOS / "Kokkos_Core.hpp").exists(), reason="needs libtrilinos-kokkos-dev")
def test_kernels_regions_and_sections_appear_by_their_labels(tmp_path):
    program = build(tmp_path, "g++", "with_kokkos.cpp", f"-I{KOKKOS}", "-ltrilinos_kokkoscore")
    assert record(tmp_path, program).stdout == f"{sum(range(100))}\n"
    calls = calls_of(tmp_path / "t")
    wanted = {"step": 1, "fill": 3, "section": 1, "Kokkos::deep_copy": 1, "add": 1, "prefix": 1}
    assert {name: calls.get(name) for name in wanted} == wanted and warnings_of(tmp_path / "t") == []
    uncore_trace("profile", *OWN_FAULTS, "-o", tmp_path / "unasked", "--", program)
    assert calls_of(tmp_path / "unasked") == calls


def test_another_tool_keeps_its_place(tmp_path):
    show = "env | grep ^KOKKOS"
    done = record(tmp_path / "before", "sh", "-c", show, env={"KOKKOS_TOOLS_LIBS": "other.so"})
    assert done.stdout == "KOKKOS_TOOLS_LIBS=other.so\n" and "names another tool" in done.stderr
    for name in ("KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"):  # Kokkos aborts if the two differ
        assert record(tmp_path / name, "sh", "-c", f"{name}=other.so {show}").stdout == f"{name}=other.so\n"


@pytest.mark.parametrize("marked", ["", "marked"])
def test_workers_count_for_their_kernel(tmp_path, marked):
    program = build(tmp_path, "cc", "kernel_workers.c", "-fopenmp", "-ldl", *config("--cflags", "--libs"))
    events = ("-e", "page-faults:u", "--command-only", "-I", "1ms")
    truth = json.loads(record(tmp_path, program, marked, events=events, env={"OMP_WAIT_POLICY": "passive"}).stdout)
    report = read_trace(tmp_path / "t").report()
    found = estimates_of(report, "page-faults:u", "estimate_inclusive")
    assert {name: found[name] for name in truth} == approx(truth, rel=0.1)
    calls = {"large": 12, "small": 12} | ({"sweep": 2, "part": 24} if marked else {})
    assert {row["region"]: row["calls"] for row in report["region_times"]} == calls
