"""`stat --format jsonl` and `csv`."""

import csv
import fcntl
import io
import json
import os
import signal
import subprocess
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from statistics import median

import pytest

from engine_support import started, wait_for
from monitoring_support import STAT, bytes_a_second, interval_of, series
from support import uncore_trace
from uncore_plugin.analysis.summary.records import Metric
from uncore_plugin.cli.main import main
from uncore_plugin.report.handover import Handover
from uncore_plugin.report.monitoring.lines import FORMATS

JSONL = (*STAT, "--format", "jsonl")
BOTH_WAYS = ("memory_bandwidth", 1)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_beside_a_chatty_command_each_interval_is_written_when_it_ends(tmp_path):
    """The command ends only when it has seen ten lines."""
    chatter = 'until [ "$(wc -l <out)" -ge 10 ]; do seq 1000; echo "{" >&2; done; exit 3'
    before = time.time()
    words = (*JSONL, "-I", "30ms", "-o", "out", "--json", "--", "sh", "-c", chatter)
    printed = uncore_trace(*words, cwd=tmp_path, status=3).stdout
    found, totals = records((tmp_path / "out").read_text()), json.loads(printed[printed.index("{") :])
    assert len(found) >= 10 and all(each["simulated"] and before < each["time"] < time.time() for each in found)
    assert [each["elapsed_s"] for each in found] == pytest.approx(list(accumulate(e["interval_s"] for e in found)))
    for index, whole in enumerate(totals["series"]):
        rows = [each["series"][index] for each in found]
        assert sum(row["value"] or 0 for row in rows) == rows[-1]["total"] == whole["total"]
        expected = bytes_a_second(whole["name"], whole["package"])
        assert median(row["rate"] for row in rows if row["rate"]) == pytest.approx(expected, rel=0.02)
    both = [row["value"] for e in found for row in e["metrics"] if (row["name"], row["package"]) == BOTH_WAYS]
    expected = bytes_a_second("memory_read_bytes", 1) + bytes_a_second("memory_write_bytes", 1)
    assert median(filter(None, both)) == pytest.approx(expected, rel=0.02)


def test_csv_has_standard_output_to_itself():
    printed = uncore_trace(*STAT, "--format", "csv", "--per-box", "-I", "50ms", "--duration", "300ms").stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert {(row["kind"], row["simulated"]) for row in rows} == {("counter", "true"), ("metric", "true")}
    place = ("memory_read_bytes", "1", "imc4")
    rates = [float(row["rate"]) for row in rows if (row["name"], row["package"], row["box"]) == place and row["rate"]]
    assert median(rates) == pytest.approx(bytes_a_second("memory_read_bytes", 1, [4]), rel=0.02)


def test_names_stay_text_and_a_gap_is_no_zero():
    rows = [series('a "b",\nc', 5), series("=1+1", None, incomplete=True)]
    interval = interval_of(rows, [Metric("m", "node", 0, "", float("inf")), Metric("n", "node", 0, "", -2.0)])
    (record,) = records(FORMATS["jsonl"].lines(interval))
    found = [(row["name"], row["value"], row["rate"], row["incomplete"]) for row in record["series"]]
    assert found == [('a "b",\nc', 5, 5, False), ("=1+1", None, None, True)] and record["metrics"][0]["value"] is None
    table = csv.DictReader(io.StringIO(FORMATS["csv"].header + FORMATS["csv"].lines(interval)))
    assert [(row["name"], row["value"]) for row in table] == [
        ('a "b",\nc', "5"),
        ("'=1+1", ""),
        ("m", ""),
        ("n", "-2.0"),
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--format prometheus", "needs -o FILE"),
        ("--format csv --json", "--json and --format"),
        ("--format jsonl -o out -r 2", "Leave out -r"),
        ("--listen 0 -r 2", "Leave out -r"),
        ("--listen 65536", "--listen takes a port"),
        ("--listen localhost", "--listen takes a port"),
        ("-I 1s --peak 40", "--peak takes"),
    ],
)
def test_wrong_calls_are_refused(words, cause, capsys):
    assert main([*STAT, *words.split(), "--", "no-such-command"]) == 2
    assert cause in capsys.readouterr().err


def test_a_file_that_exists_is_kept(tmp_path):
    (tmp_path / "out").write_text("earlier")
    error = uncore_trace(*JSONL, "-o", "out", "--", "touch", "ran", cwd=tmp_path, status=1).stderr
    assert "--force" in error and os.listdir(tmp_path) == ["out"] and (tmp_path / "out").read_text() == "earlier"


def test_a_queue_that_nobody_empties_keeps_the_latest():
    queue = Handover(capacity=25)
    assert sum(queue.put(number, 10) for number in range(1000)) == 998
    queue.close()
    assert list(queue) == [998, 999]


def test_a_closed_reader_ends_stat_but_not_a_command():
    for command, status in (((), 141), (("--", "sh", "-c", "sleep 0.3; exit 3"), 3)):
        with started(*JSONL, "-I", "10ms", *command, stdout=subprocess.PIPE) as process:
            assert json.loads(process.stdout.readline())["series"]
            process.stdout.close()
            assert process.wait(30) == status and "Traceback" not in process.stderr.read()


@pytest.mark.long
@pytest.mark.parametrize("form", ["csv", "prometheus"])
@pytest.mark.parametrize("path", [".", "/dev/null/out", "/proc/out"])
def test_a_file_that_cannot_be_written_is_refused_before_the_command(tmp_path, form, path):
    status = 2 if (form, path) == ("prometheus", ".") else 1
    done = uncore_trace(*STAT, "--format", form, "-o", path, "--", "touch", "ran", cwd=tmp_path, status=status)
    assert os.path.normpath(tmp_path / path) in done.stderr and not os.listdir(tmp_path)


@pytest.mark.long
def test_force_replaces_a_file_and_markers_keep_the_interval(tmp_path):
    (tmp_path / "out").write_text("earlier\n" * 10000)
    words = (*JSONL, "-m", "--json", "-I", "200ms", "-o", "out", "--force", "--peak", "50GB/s", "--", "sleep", "0.5")
    totals = json.loads(uncore_trace(*words, cwd=tmp_path).stdout)
    found = records((tmp_path / "out").read_text())
    assert 2 <= len(found) <= totals["duration_s"] / 0.2 + 2 and totals["limits"][0]["bandwidth"] == 50e9
    assert [row["total"] for row in found[-1]["series"]] == [row["total"] for row in totals["series"]]


@pytest.mark.long
def test_a_reader_that_never_reads_costs_no_sample(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    words = (*JSONL, "-I", "5ms", "-o", "pipe", "--json", "--", "sh", "-c", "sleep 6; exit 3")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        done = uncore_trace(*words, cwd=tmp_path, status=3)
        assert records(pipe.read())
    totals = json.loads(done.stdout)
    assert "was too slow" in done.stderr and totals["series"][0]["samples"] > 0.8 * totals["duration_s"] / 0.005


@pytest.mark.long
def test_a_named_pipe_may_get_its_reader_after_the_command(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with started(*JSONL, "-o", "pipe", "--", "touch", "ran", cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        wait_for((tmp_path / "ran").exists)
        assert records((tmp_path / "pipe").read_text()) and process.wait(30) == 0


@pytest.mark.long
@needs_root
def test_a_full_disk_leaves_whole_lines_and_is_outlasted(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400k", "none", tmp_path], check=True)
    try:
        (tmp_path / "other").write_bytes(bytes(380_000))
        with started(*JSONL, "-I", "20ms", "-o", tmp_path / "out", stdout=subprocess.PIPE) as process:
            assert any("each interval tries again" in line for line in process.stderr)
            (tmp_path / "other").unlink()
            wait_for(lambda: (tmp_path / "out").stat().st_size > 40_000)
            process.send_signal(signal.SIGTERM)
            printed, error = process.communicate()
        assert process.returncode == 1 and "no space left" in error and "Left out" in error and "totals of" in printed
        assert len(records((tmp_path / "out").read_text())) > 20
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.long
@needs_root
@pytest.mark.parametrize("form", ["jsonl", "prometheus"])
def test_under_sudo_the_file_is_the_callers(tmp_path, form):
    sudo, words = {"SUDO_UID": "65534", "SUDO_GID": "65534"}, (*STAT, "--format", form, "--duration", "10ms", "-o")
    with tempfile.TemporaryDirectory() as name:
        assert "permission denied" in uncore_trace(*words, f"{name}/out", env=sudo, status=1).stderr
        os.chown(name, 65534, 65534)
        uncore_trace(*words, f"{name}/out", env=sudo)
        assert Path(name, "out").stat().st_uid == 65534
