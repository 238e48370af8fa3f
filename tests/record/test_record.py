"""`record` and `stat` on this machine's software counters."""

import csv
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import otf2
import pytest

from engine_support import increases, properties, rate, samples, simulated_rate, started
from support import BIN, ENVIRONMENT, uncore_trace

SIMULATE = ("--simulate", "haswell-ep")
TOUCH = "import mmap; m = mmap.mmap(-1, 4096 * {0}); m.madvise(mmap.MADV_NOHUGEPAGE); m[::4096] = bytes({0})"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def total(found, name):
    return sum(points[-1][1] for member, points in found.items() if member.startswith(name))


@pytest.mark.system_wide
@pytest.mark.skipif(not os.path.exists("/sys/bus/event_source/devices/msr/events/tsc"), reason="needs the msr PMU")
def test_totals_agree_with_perf_stat(tmp_path):
    """perf runs inside the recording, so it sees a little less, and both see the other processes."""
    pages, events = 200_000, "page-faults,msr/tsc/"
    perf = ["perf", "stat", "-a", "-x,", "-o", tmp_path / "perf.csv", "-e", events]
    uncore_trace(
        "record", "-e", events, "-I", "1ms", "-o", tmp_path, "--", *perf, sys.executable, "-c", TOUCH.format(pages)
    )
    rows = {row[2]: row for row in csv.reader((tmp_path / "perf.csv").read_text().splitlines()) if len(row) > 3}
    found = samples(tmp_path)
    assert pages < int(rows["page-faults"][0]) <= total(found, "page-faults") < 1.25 * int(rows["page-faults"][0])
    tsc_per_cpu = int(rows["msr/tsc/"][0]) / int(rows["msr/tsc/"][3]) * 1e9
    ours = sum(rate(points) for name, points in found.items() if name.startswith("msr/tsc/"))
    assert ours == pytest.approx(tsc_per_cpu * os.sysconf("SC_NPROCESSORS_ONLN"), rel=0.01)


@pytest.mark.system_wide
def test_command_only_counts_the_command_and_its_children():
    def faults(pages):
        script = f"{sys.executable} -c '{TOUCH.format(pages)}'; true"
        done = uncore_trace("stat", "--json", "--command-only", "-e", "page-faults", "--", "sh", "-c", script)
        (series,) = json.loads(done.stdout)["series"]
        assert series["package"] is None
        return series["total"]

    assert faults(21_000) - faults(1000) == pytest.approx(20_000, rel=0.01)


def test_the_trace_says_when_and_where(tmp_path):
    before = time.time()
    uncore_trace("record", *SIMULATE, "-o", tmp_path / "{HOSTNAME}-{DATE}", "--", "sleep", "0.1")
    (folder,) = tmp_path.iterdir()
    assert re.fullmatch(rf"{os.uname().nodename}-\d{{4}}-\d\d-\d\dT\d\d-\d\d-\d\d", folder.name)
    assert sorted(path.name for path in folder.iterdir()) == ["traces", "traces.def", "traces.otf2"]
    printed = subprocess.check_output(["otf2-print", "-G", folder / "traces.otf2"], text=True, env={"TZ": "UTC"})
    date = datetime.fromisoformat(re.search(r"Date: (\S+ [\d:]+\.\d{6})", printed)[1] + "+00:00")
    assert before < date.timestamp() < time.time()
    with otf2.reader.open(str(folder / "traces.otf2")) as trace:
        nodes = [(node.name, node.parent and node.parent.name) for node in trace.definitions.system_tree_nodes]
        member = next(iter(trace.definitions.metric_members))
    host = os.uname().nodename
    assert nodes == [(host, None), ("package 0", host), ("package 1", host)]
    assert (member.name, member.unit) == ("memory_read_bytes [package 0]", "B")
    assert (member.base, member.exponent, member.metric_mode) == (
        otf2.Base.BINARY,
        6,
        otf2.MetricMode.ACCUMULATED_START,
    )
    assert properties(folder)["FORMAT_VERSION"] == "1"
    assert json.loads(properties(folder)["ENCODINGS"])[0]["control"] == "0x304"


def test_the_samples_enclose_the_command(tmp_path):
    done = uncore_trace(
        "record",
        *SIMULATE,
        "-I",
        "10s",
        "-o",
        tmp_path,
        "--",
        sys.executable,
        "-c",
        "import time; print(time.monotonic_ns())",
    )
    with otf2.reader.open(str(tmp_path / "traces.otf2")) as trace:
        times = [event.time for _, event in trace.events]
    assert len(times) == 4 and times[1] < int(done.stdout) < times[2]


def test_the_command_is_left_alone(tmp_path):
    script = (
        "cat; echo err >&2; grep -E '^(Sig(Blk|Ign)|Cpus_allowed):' /proc/self/status; ls /proc/self/fd; env; exit 7"
    )
    options = {
        "input": "in\n",
        "cwd": tmp_path,
        "env": {"PATH": ENVIRONMENT["PATH"]},
        "capture_output": True,
        "text": True,
    }
    command = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    alone = subprocess.run([*command, "sh", "-c", script], **options)
    measured = subprocess.run([*command, "uncore-trace", "record", *SIMULATE, "--", "sh", "-c", script], **options)
    assert (measured.returncode, measured.stdout) == (7, alone.stdout)
    assert "\nerr\n" in measured.stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["-e", "page-fault"], 2, "page-faults"),
        ([*SIMULATE, "-I", "1us"], 2, "The limit is 5us"),
        ([*SIMULATE, "-I", "soon"], 2, "cannot read the interval"),
        ([*SIMULATE, "-e", "uncore_imc_2/cas_count_read/"], 2, "0, 1, 4, 5"),
        (["--simulate", "icelake-sp"], 2, "haswell-ep and broadwell-ep"),
        (["--freeze", "--backend", "perf"], 2, "cannot freeze"),
        ([*SIMULATE, "-o", "/proc/nowhere"], 1, "cannot write to /proc/nowhere"),
    ],
)
def test_a_refusal_comes_before_the_command(tmp_path, words, status, message):
    command = [BIN / "uncore-trace", "record", *words, "--", "touch", "ran"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status and message in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(
    any("uncore" in name or "amd_" in name for name in os.listdir("/sys/bus/event_source/devices")),
    reason="has an uncore",
)
def test_no_uncore_is_explained(tmp_path):
    message = uncore_trace("record", "--", "touch", "ran", status=1, cwd=tmp_path).stderr
    virtual = " hypervisor" in Path("/proc/cpuinfo").read_text()
    assert "--simulate" in message and ("virtual machine" if virtual else "driver") in message
    assert not list(tmp_path.iterdir())


def test_a_missing_command(tmp_path):
    assert "not found" in uncore_trace("record", *SIMULATE, "--", "no-such-program", status=127, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_a_trace_is_replaced_only_by_force_and_nothing_else_is(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    words = ("record", *SIMULATE, "-o", tmp_path, "--duration", "10ms")
    uncore_trace(*words)
    first = (tmp_path / "traces.def").read_bytes()
    assert "--force" in uncore_trace(*words, status=1).stderr
    assert (tmp_path / "traces.def").read_bytes() == first
    uncore_trace(*words, "--force")
    assert (tmp_path / "traces.def").read_bytes() != first and (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("with_command", [True, False])
def test_a_signal_ends_in_a_complete_trace(tmp_path, number, with_command):
    with started("record", *SIMULATE, "-o", tmp_path, *["--", "sleep", "60"] * with_command) as recorder:
        recorder.stderr.readline()
        recorder.send_signal(number)
        assert recorder.wait(30) == (128 + number if with_command else 0)
    assert len(samples(tmp_path)) == 4 and not (tmp_path / "journal").exists()


def test_delay_and_signals_pause_the_counting(tmp_path):
    script = "sleep 0.5; kill -USR1 $PPID; sleep 0.3; kill -USR2 $PPID; sleep 0.2"
    uncore_trace("record", *SIMULATE, "--delay", "200ms", "-o", tmp_path, "--", "sh", "-c", script)
    found = samples(tmp_path)
    pauses, points = [length / 1e9 for _, length in found["paused [package 1]"]], found["memory_read_bytes [package 1]"]
    assert len(pauses) == 2 and min(pauses) >= 0.2
    counting = points[-1][0] - points[0][0] - sum(pauses)
    assert points[-1][1] / counting == pytest.approx(simulated_rate(1, 0x304, (0, 1, 4, 5)), rel=0.01)


def test_after_a_stall_rates_are_right_and_ticks_stay_on_the_grid(tmp_path):
    with started("record", *SIMULATE, "-I", "20ms", "-o", tmp_path) as recorder:
        recorder.stderr.readline()
        for number, seconds in ((signal.SIGSTOP, 0.3), (signal.SIGCONT, 0.31), (signal.SIGINT, 0.6)):
            time.sleep(seconds)
            recorder.send_signal(number)
        recorder.wait(30)
    points = samples(tmp_path)["memory_read_bytes [package 0]"]
    length, increase = max(increases(points))
    assert length > 0.3 and increase / length == pytest.approx(simulated_rate(0, 0x304, (0, 1, 4, 5)), rel=0.01)
    assert int(properties(tmp_path)["MISSED_TICKS"]) >= 2 * 14

    def most_punctual(part):
        """A sample can only be late, so the others lag least behind the one that is closest to the grid."""
        return min((t for t, _ in part), key=lambda t: sum((other - t) % 0.02 for other, _ in part))

    shift = most_punctual(points[-14:-1]) - most_punctual(points[1:12])
    assert (shift + 0.01) % 0.02 == pytest.approx(0.01, abs=0.002)


@pytest.mark.system_wide
def test_the_open_file_limit_is_raised_for_us_and_not_for_the_command(tmp_path):
    cpus = os.sysconf("SC_NPROCESSORS_ONLN")
    events = ",".join(f"software/config=2,config1={n},name=e{n}/" for n in range(-(-704 // cpus)))
    words = ("record", "-e", events, "-o", tmp_path, "--force", "--", "sh", "-c", "ulimit -n")
    assert (
        uncore_trace(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 4096))).stdout
        == "256\n"
    )
    refused = uncore_trace(*words, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    assert int(re.search(r"needs (\d+) open files", refused.stderr)[1]) > 704


@needs_root
def test_under_sudo_the_command_and_the_output_are_the_callers():
    sudo = {"SUDO_UID": "65534", "SUDO_GID": "65534"}
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, 65534, 65534)
        assert uncore_trace("record", *SIMULATE, "-o", f"{name}/a/b", "--", "id", "-u", env=sudo).stdout == "65534\n"
        owners = {
            os.stat(os.path.join(top, entry)).st_uid
            for top, *lists in os.walk(name)
            for entries in lists
            for entry in entries
        }
        assert owners == {65534}
        assert (
            uncore_trace("record", *SIMULATE, "--as-root", "-o", f"{name}/c", "--", "id", "-u", env=sudo).stdout
            == "0\n"
        )
        assert os.stat(f"{name}/c/traces.otf2").st_uid == 0
        os.chmod(f"{name}/c", 0o755)
        refused = uncore_trace("record", *SIMULATE, "--force", "-o", f"{name}/c", "--", "true", env=sudo, status=1)
        assert "permission denied" in refused.stderr


def test_stat_gives_what_report_gives(tmp_path):
    uncore_trace("record", *SIMULATE, "--freeze", "-o", tmp_path, "--duration", "300ms")
    report = json.loads(uncore_trace("report", tmp_path, "--json").stdout)
    stat = json.loads(uncore_trace("stat", *SIMULATE, "--freeze", "--json", "--duration", "300ms").stdout)
    assert stat.keys() == report.keys() - {"findings"} and stat["simulated"]

    def figures(summary, table, key):
        return {(row["name"], row["package"], row["unit"]): row[key] for row in summary[table]}

    assert figures(stat, "series", "mean_rate") == pytest.approx(figures(report, "series", "mean_rate"), rel=0.01)
    assert figures(stat, "metrics", "value") == pytest.approx(figures(report, "metrics", "value"), rel=0.01)
    expected = 64 * simulated_rate(0, 0x304, (0, 1, 4, 5))
    assert figures(stat, "series", "mean_rate")["memory_read_bytes", 0, "B"] == pytest.approx(expected, rel=0.01)


def test_stat_prints_a_table_for_each_interval():
    text = uncore_trace("stat", *SIMULATE, "-I", "200ms", "--duration", "700ms").stdout
    assert text.count("The interval up to") >= 2 and "totals of" in text and "GB/s" in text and "simulator" in text


def test_the_sampler_is_pinned_to_the_package_that_it_reads(tmp_path):
    with started("record", *SIMULATE, "-o", tmp_path) as recorder:
        recorder.stderr.readline()
        tasks = Path(f"/proc/{recorder.pid}/task").iterdir()
        samplers = sorted(int(task.name) for task in tasks if (task / "comm").read_text() == "uncore-sampler\n")
        (cpu,) = os.sched_getaffinity(samplers[0])
    assert len(samplers) == 2
    assert int(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id").read_text()) <= 0
