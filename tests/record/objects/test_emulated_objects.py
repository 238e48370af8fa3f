"""Bytes by object on the emulator's stand-in core PMU, and first touch on its two NUMA nodes."""

import json
import subprocess

import pytest
from pytest import approx

from analysis_support import report
from objects_support import DOCS, findings_in, objects_in
from scenarios import summed
from stacks_support import AS_USER
from support import TESTS, xeon_vm

pytestmark = pytest.mark.xeon_vm
PROFILE = "uncore-trace profile --objects -I 500ms -c 1009"
AS_ANY_USER = f"sysctl -q kernel.perf_event_paranoid=2; chmod 777 .; {AS_USER}"


def boot(out, script, *options):
    build = ["gcc", "-O2", "-g", "-fno-omit-frame-pointer", "-pthread", "-I", TESTS / "xeon-vm", TESTS / "traffic.c"]
    subprocess.run([*build, "-o", out / "traffic"], check=True)
    return xeon_vm(out, script, "--core-pmu", *options)


def assert_bytes(out, trace, series, figure="read"):
    """Each array within 5% of its own bytes, and in its bounds. Of the reads, all of `table`'s are remote."""
    arrays = json.loads((out / f"{trace}.json").read_text())["arrays"]
    truth = {f"traffic.c:{each['malloc_line']}" if each["malloc_line"] else name: each for name, each in arrays.items()}
    found = report(out / trace, "--by", "object")
    rows = [row for row in found["regions"] if row["series"] == series]
    estimate, low, high = (summed(rows, key) for key in ("estimate", "estimate_low", "estimate_high"))
    for name, lines in truth.items():
        assert estimate[name] == approx(64 * lines[figure], rel=0.05), name
        assert low[name] <= 64 * lines[figure] <= high[name], name
        assert objects_in(found)[name]["remote_share"] == approx(lines["remote_read"] / lines["read"], abs=0.1)
    assert {row["basis"] for row in rows} == {"accesses"}


def test_precise_loads_and_stores_divide_the_uncores_bytes(tmp_path):
    boot(tmp_path, f"{PROFILE} -o t -- ./traffic 100 >t.json", "--cpu", "sapphire-rapids", "--idle-memory")
    assert_bytes(tmp_path, "t", "memory_read_bytes")
    assert_bytes(tmp_path, "t", "memory_write_bytes", "written")


@pytest.mark.long
def test_ibs_for_root_and_the_reason_for_others(tmp_path):
    script = f"{PROFILE} -o t -- ./traffic >t.json; {AS_ANY_USER} {PROFILE} -o user -- ./traffic 20"
    boot(tmp_path, script, "--cpu", "zen4", "--idle-memory")
    assert_bytes(tmp_path, "t", "memory_read_bytes")
    touched = objects_in(report(tmp_path / "t"))["table"]
    assert touched["first_touch_line"].startswith("main at traffic.c") and touched["first_touch_thread_share"] == 1
    found = report(tmp_path / "user", "--by", "object")
    assert {row["series"] for row in found["regions"]} == {"page-faults"}
    assert "IBS needs kernel.perf_event_paranoid=1" in str(found["warnings"])


@pytest.mark.long
@pytest.mark.parametrize("chip", ["haswell-ep", "granite-rapids"])
def test_an_ordinary_user_gets_bytes_by_object_on_intel(tmp_path, chip):
    boot(tmp_path, f"{AS_ANY_USER} {PROFILE} -o t -- ./traffic >t.json", "--cpu", chip, "--no-uncore")
    assert_bytes(tmp_path, "t", "thread_memory_read_bytes")


@pytest.mark.long
def test_only_a_serial_first_touch_is_a_finding(tmp_path):
    """There is no core PMU, so the threads' registers tell who uses an array."""
    for name, flags in (("serial", []), ("parallel", ["-DTUNED"])):
        subprocess.run(
            ["gcc", "-O2", "-g", "-fopenmp", *flags, DOCS / "first_touch.c", "-o", tmp_path / name], check=True
        )
    script = f"""export OMP_NUM_THREADS=2 OMP_PLACES='{{0}},{{2}}' OMP_PROC_BIND=true
        sysctl -q kernel.perf_event_paranoid=2; chmod 777 .
        run() {{ {AS_USER} uncore-trace record --objects -F 199 -o "$@"; }}
        sysctl -q kernel.numa_balancing=1; run balanced.t -- ./serial; run parallel.t -- ./parallel
        sysctl -q kernel.numa_balancing=0; run serial.t -- ./serial
        OMP_PLACES='{{0}},{{1}}' run near.t -- ./serial"""
    xeon_vm(tmp_path, script, "--no-uncore")
    serial, balanced, parallel, near = (report(tmp_path / f"{n}.t") for n in ("serial", "balanced", "parallel", "near"))
    for found in (serial, balanced):
        ((name, text),) = findings_in(found, "first_touch").items()
        assert name == "first_touch.c:9" and "main at first_touch.c:16" in text
    assert parallel["findings"] == near["findings"] == []
    assert objects_in(serial)["first_touch.c:9"]["pages_by_node"] == {"0": 1}
    assert objects_in(parallel)["first_touch.c:9"]["pages_by_node"] == approx({"0": 0.5, "1": 0.5}, abs=0.15)
