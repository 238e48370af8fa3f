"""`diff --fail-above` passes no regression, and gives no verdict on runs that cannot be compared."""

import json
import os
import random
import shutil
import subprocess

import pytest

from analysis_support import making, report
from engine_support import properties
from support import ENVIRONMENT, TESTS, uncore_trace
from uncore_plugin.analysis.compare.difference import compare
from uncore_plugin.analysis.compare.repeats import runs_of
from uncore_plugin.analysis.summary.records import RegionTime, SeriesSummary
from uncore_plugin.analysis.summary.summary import Breakdown, Summary

OWN_FAULTS = ("-e", "page-faults:u", "--command-only")
GATE = ("--fail-above", "15%")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="giving a process its own host name needs root")


def run_of(folder, moved):
    with making(folder) as maker:
        thread, metric, total = maker.thread(), maker.own_metric("bytes"), 0
        for second, (region, amount) in enumerate(moved.items()):
            steps = (second, total, "enter", region), (second + 1, total + amount, "leave", region)
            maker.counted(thread, metric, *steps)
            total += amount
    return folder


@pytest.mark.parametrize(
    ("after", "failed"),
    [
        ({"solve": 1000, "halo": 1000, "new": 8000}, [None]),
        ({"solve": 1000, "halo": 1000, "new": 100}, []),
        ({"solve": 1000, "exchange": 4000}, [None]),
        ({"solve": 1000, "exchange": 1000}, []),
        ({"sweep": 3000, "exchange": 1000}, [None]),
        ({"solve": 1500, "halo": 500}, ["solve"]),
        ({"solve": 1500, "halo": 20}, []),
        ({"solve": 2000, "halo": 1000}, [None, "solve"]),
    ],
)
def test_totals_are_always_judged_and_regions_unless_the_total_fell(tmp_path, after, failed):
    runs = run_of(tmp_path / "a", {"solve": 1000, "halo": 1000}), run_of(tmp_path / "b", after)
    found = json.loads(uncore_trace("diff", *runs, *GATE, "--json", status=3 * bool(failed)).stdout)
    assert [row["region"] for row in (*found["totals"], *found["regions"]) if row["failed"]] == failed


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    uncore_trace("record", *OWN_FAULTS, "-o", folder, "--", "sh", "-c", ": hunter2")
    return folder


def test_a_trace_says_what_ran_but_not_with_which_arguments(good, tmp_path):
    run = json.loads(properties(good)["RUN"])
    assert [run[key] for key in ("program", "counted", "ending", "status", "cut")] == [
        "sh",
        "command",
        "exit",
        0,
        False,
    ]
    assert not any(b"hunter2" in path.read_bytes() for path in good.rglob("*") if path.is_file())
    assert "sh exited with status 0. Counted: the command alone." in uncore_trace("report", good).stdout


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ((*OWN_FAULTS, "--", "sh", "-c", "exit 4"), 4, "sh exited with status 4"),
        ((*OWN_FAULTS, "--", "sh", "-c", "kill -KILL $$"), 137, "sh was killed by SIGKILL"),
        ((*OWN_FAULTS, "--", "sh", "-c", "trap 'exit 0' TERM; kill $PPID; while :; do :; done"), 0, "was interrupted"),
        ((*OWN_FAULTS, "--duration", "20ms", "--", "sh", "-c", "sleep 0.4"), 0, "cut by --duration"),
        ((*OWN_FAULTS, "--delay", "20ms", "--", "sh", "-c", "sleep 0.4"), 0, "after a delay"),
        pytest.param(("-e", "page-faults:u", "--", "sh", "-c", ":"), 0, "whole node", marks=pytest.mark.system_wide),
    ],
)
def test_the_gate_refuses_and_the_plain_diff_says_why_at_its_top(good, tmp_path, words, status, said):
    uncore_trace("record", "-o", tmp_path / "t", *words, status=status)
    for pair in ((good, tmp_path / "t"), (tmp_path / "t", good)):
        assert said in uncore_trace("diff", *pair, "--fail-above", "9999%", status=1).stderr
    assert said in uncore_trace("diff", good, tmp_path / "t").stdout.splitlines()[0]


@pytest.mark.parametrize("stored", ["trace-v1", "journal-v1"])
def test_a_stored_run_that_crashed_says_so_in_every_view(stored, tmp_path):
    folder = shutil.copytree(TESTS / "stored" / "run" / stored, tmp_path / "copy")
    uncore_trace("recover", folder)
    uncore_trace("merge", folder, "-o", tmp_path / "merged")
    for trace in (folder, tmp_path / "merged"):
        assert [report(trace)["run"][key] for key in ("program", "ending", "status")] == ["sh", "signal", 11]
    assert "sh was killed by SIGSEGV" in uncore_trace("report", folder, "--html", tmp_path / "page.html").stdout
    assert "<title>sh was killed by SIGSEGV: copy" in (tmp_path / "page.html").read_text()


def test_a_recording_that_was_killed_is_refused(tmp_path):
    folder = shutil.copytree(TESTS / "stored" / "journal-v1", tmp_path / "copy")
    uncore_trace("recover", folder)
    assert "not recorded to its end" in uncore_trace("diff", folder, folder, *GATE, status=1).stderr


def test_a_slice_is_not_called_the_whole_run(tmp_path):
    run = run_of(tmp_path / "a", {"solve": 1000, "halo": 1000})
    shown = uncore_trace("diff", run, run, "--end", "1s").stdout
    assert "whole run" not in shown and "only up to 1 s" in shown


def test_sampled_times_of_one_program_stay_within_their_margins():
    """Each function's samples are drawn around one mean, from 1 to 3,000."""
    chance, period_s = random.Random(21), 1e-3
    series = [SeriesSummary("bytes", "n1", 0, "", "", "B", 2, total=1.0)]

    def runs(means):
        def draw(mean):
            count, at = 0, chance.expovariate(1)
            while at < mean:
                count, at = count + 1, at + chance.expovariate(1)
            return count * period_s

        times = [RegionTime(str(name), "n1", 0, draw(mean), 0, 0) for name, mean in enumerate(means)]
        breakdown = Breakdown(period_s=period_s, times=[each for each in times if each.exclusive_s])
        return runs_of([Summary(False, series, breakdowns=[breakdown])])

    def beyond(first, second):
        rows = compare(runs(first), runs(second), None).times
        return sum(abs((row.after or 0) - (row.before or 0)) > row.margin for row in rows) / len(rows)

    means = [3000 ** chance.random() for _ in range(500)]
    assert beyond(means, means) < 0.01 and beyond([200] * 100, [300] * 100) > 0.85


def record_on(host, folder, *words, **variables):
    record = ["uncore-trace", "record", *OWN_FAULTS, "-o", f"{folder}/{{HOSTNAME}}", *words]
    command = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', host, *record]
    subprocess.run(command, env=ENVIRONMENT | variables, capture_output=True)


@needs_root
def test_folders_of_nodes(tmp_path):
    two, one = tmp_path / "two", tmp_path / "one"
    for host in ("n1", "n2"):
        record_on(host, two, "-r", "2", "--", "true")
    shutil.copytree(two / "n1", one / "n1")
    found = json.loads(uncore_trace("diff", two, two, *GATE, "--json").stdout)
    assert found["runs"] == {"before": 2, "after": 2} and "no moment in common" in str(found["warnings"])
    assert "2 nodes before (n1, n2) and 1 node after" in uncore_trace("diff", two, one, *GATE, status=1).stderr

    record_on("n2", one, "--", "false")
    assert "false exited with status 1 (n2)" in uncore_trace("diff", two, one, *GATE, status=1).stderr
    (one / "n2" / "traces.otf2").unlink()
    assert "n2 holds no trace" in uncore_trace("report", one, status=1).stderr
    shutil.rmtree(one / "n2")
    (one / "n2").mkdir()
    assert "the folders n2 in" in str(report(one)["warnings"])


@needs_root
def test_a_folder_of_two_jobs_is_not_added_up(tmp_path):
    for host, job in (("n1", "41"), ("n2", "42")):
        record_on(host, tmp_path, "--", "true", SLURM_JOB_ID=job)
    assert "different jobs, which ran at different times: 41, 42" in uncore_trace("report", tmp_path, status=2).stderr
