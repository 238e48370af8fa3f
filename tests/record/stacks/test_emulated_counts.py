"""tests/traffic.c on the emulator's stand-in core PMU, by the program's own count of its lines."""

import json
import shutil
import subprocess
from runpy import run_path

import numpy as np
import pytest
from pytest import approx

from analysis_support import report
from scenarios import summed
from stacks_support import AS_USER, FAULTS, built, seconds
from support import TESTS, xeon_vm
from uncore_plugin.analysis.series.loading import load
from uncore_plugin.analysis.series.selection import Part

pytestmark = pytest.mark.xeon_vm
CHIPS = run_path(str(TESTS / "xeon-vm" / "core_events.py"))["CORE_PMUS"]
WITH_WRITES = ("icelake-sp", "sapphire-rapids", "emerald-rapids", "granite-rapids")
PROFILE = "uncore-trace profile -I 500ms"
AS_ANY_USER = f"sysctl -q kernel.perf_event_paranoid=2; chmod 777 .; {AS_USER}"


def boot(out, script, *options):
    build = ["gcc", "-O2", "-g", "-fno-omit-frame-pointer", "-pthread", "-I", TESTS / "xeon-vm", TESTS / "traffic.c"]
    subprocess.run([*build, "-o", out / "traffic"], check=True)
    return xeon_vm(out, script, *options)


def assert_bytes(out, trace, series, figure, error=0.03):
    """Each function within that share of its own bytes, and in its bounds."""
    truth = json.loads((out / f"{trace}.json").read_text())["functions"]
    rows = [row for row in report(out / trace)["regions"] if row["series"] == series]
    estimate, low, high = (summed(rows, key) for key in ("estimate", "estimate_low", "estimate_high"))
    total = 64 * sum(each[figure] for each in truth.values())
    for name, lines in truth.items():
        assert estimate[name] == approx(64 * lines[figure], rel=error, abs=0.003 * total), name
        assert low[name] <= 64 * lines[figure] <= high[name], name
    assert {row["basis"] for row in rows} == {"events"}


def test_the_uncores_reads_and_writes_go_to_the_functions_that_caused_them(tmp_path):
    script = f"{PROFILE} -c 1009 -o both -- ./traffic 100 >both.json"
    boot(tmp_path, script, "--cpu", "sapphire-rapids", "--core-pmu", "--idle-memory")
    assert_bytes(tmp_path, "both", "memory_read_bytes", "read")
    assert_bytes(tmp_path, "both", "memory_write_bytes", "written")


@pytest.mark.long
def test_one_thread_its_remote_reads_and_an_ordinary_user_beside_an_uncore(tmp_path):
    script = f"""{PROFILE} -c 1009 -o one -- ./traffic 100 1 >one.json
        {PROFILE} -c 1009 --sample-on thread_remote_read_bytes -o remote -- ./traffic 100 1 >remote.json
        {AS_ANY_USER} {PROFILE} -c 1009 -o user -- ./traffic 100 1 >user.json
        ! {AS_USER} {PROFILE} -M memory -o refused -- true"""
    boot(tmp_path, script, "--cpu", "sapphire-rapids", "--core-pmu", "--idle-memory")
    assert_bytes(tmp_path, "one", "memory_read_bytes", "read")
    assert_bytes(tmp_path, "remote", "thread_remote_read_bytes", "remote_read", 0.1)
    assert_bytes(tmp_path, "user", "thread_memory_write_bytes", "written")
    assert "perf_event_paranoid=0" in str(report(tmp_path / "user")["warnings"])


@pytest.mark.long
@pytest.mark.parametrize("chip", CHIPS)
def test_an_ordinary_user_in_a_cloud_gets_the_cores_own_counts(tmp_path, chip):
    script = f"{AS_ANY_USER} {PROFILE} -c 1009 -o user -- ./traffic >user.json"
    boot(tmp_path, script, "--cpu", chip, "--core-pmu", "--no-uncore")
    assert_bytes(tmp_path, "user", "thread_memory_read_bytes", "read")
    if chip in WITH_WRITES:
        assert_bytes(tmp_path, "user", "thread_memory_write_bytes", "written")
    elif chip != "zen2":
        assert_bytes(tmp_path, "user", "thread_remote_read_bytes", "remote_read", 0.1)
    assert "they leave out other programs, DMA, the kernel's own traffic" in str(report(tmp_path / "user")["warnings"])


@pytest.mark.long
def test_the_default_period_and_events_that_take_turns(tmp_path):
    many = ",".join(f"r{number:x}" for number in range(0x101, 0x107))
    script = f"""uncore-trace record -g -o plain -- ./traffic 1000 >plain.json
        uncore-trace record -c1009 --sample-on thread_memory_read_bytes,{many} -o turns -- ./traffic 1000 >turns.json"""
    boot(tmp_path, script, "--cpu", "haswell-ep", "--core-pmu", "--no-uncore")
    assert_bytes(tmp_path, "plain", "thread_memory_read_bytes", "read", 0.1)
    found = report(tmp_path / "turns")
    (reads,) = (each for each in found["series"] if each["name"] == "thread_memory_read_bytes")
    assert reads["total"] == approx(64 * 2 * 1000 * 8400, rel=0.2) and "shared counter" in str(found["warnings"])


@pytest.mark.long
@pytest.mark.parametrize("chip", ["sapphire-rapids", "zen4"])
def test_an_event_that_counts_nothing_gives_time_and_no_bytes(tmp_path, chip):
    script = f"{AS_ANY_USER} {PROFILE} -c 1009 -o dead -- ./traffic; {AS_USER} uncore-trace doctor"
    run = boot(tmp_path, script, "--cpu", chip, "--core-pmu=dead", "--no-uncore")
    found = report(tmp_path / "dead")
    assert not found["series"] and not found["regions"] and seconds(found)["compute"] > 0
    assert "counted nothing" in str(found["warnings"]) and "0 B" not in run.stderr
    assert "Time by function and line, but no bytes" in run.stdout


@pytest.mark.long
def test_doctor_leads_with_what_a_user_gets_and_tests_the_cores_events(tmp_path):
    """The stand-in counts only what a program reports, so the self-test's buffer is not seen and the test must fail."""
    script = f"{AS_ANY_USER} uncore-trace doctor >found; ! {AS_USER} uncore-trace doctor --self-test"
    run = boot(tmp_path, script, "--cpu", "zen4", "--core-pmu", "--no-uncore")
    assert (tmp_path / "found").read_text().split()[1:4] == ["you", "can", "get"]
    assert "thread_memory_read_bytes: moved" in run.stdout and "what these events leave out" in run.stderr


SOON_SWITCHING = """
from uncore_plugin.cli.main import main
from uncore_plugin.record.stacks import periods
periods._SOFTWARE = periods._SOFTWARE._replace(allowances=(2000, 200))
periods._SAMPLES_A_TIME_SAMPLE = 0
main()
"""


@pytest.mark.long
def test_page_faults_on_a_kernel_that_shares_a_sample_among_events(tmp_path):
    """Linux 6.12 gives all samples of one fault the id of the first. Every period is used here."""
    shutil.copy(built(FAULTS), tmp_path)
    (tmp_path / "record.py").write_text(SOON_SWITCHING)
    script = """for graph in dwarf fp; do
        flags="-F 199 --call-graph $graph -e page-faults --command-only"
        python record.py record $flags -o $graph -- ./faults 4 >$graph.json
    done"""
    xeon_vm(tmp_path, script, "--kernel", "6.12", "--no-uncore")
    for graph in ("dwarf", "fp"):
        truth, found = json.loads((tmp_path / f"{graph}.json").read_text()), report(tmp_path / graph)
        stacks = load(tmp_path / graph, Part()).stacks
        periods = np.concatenate([stacks.of_event("page-faults", each)[1] for each in stacks.threads.values()])
        assert set(periods) == {1, 23, 509} and periods.sum() == approx(found["series"][0]["total"], abs=8 * 509)
        assert summed(found["regions"], "estimate")["heavy"] == approx(truth["heavy"], rel=0.2)
