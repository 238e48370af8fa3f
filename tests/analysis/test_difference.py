"""`diff`, and the repeated runs that it takes its spread from."""

import json
import shutil
import statistics
import sys

import pytest
from pytest import approx

from analysis_support import making, report
from engine_support import simulated_rate
from scenarios import make
from support import TESTS, uncore_trace

OWN_FAULTS = ("-e", "page-faults:u", "--command-only")
# Each run touches 10,000 pages more than the one before.
GROWING = """if True:
    import mmap, os, sys
    open("runs", "a").write("x")
    runs = os.path.getsize("runs")
    memory = mmap.mmap(-1, 4096 * 10000 * runs, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    memory[::4096]
    print(open("/proc/self/status").read().partition("SigBlk:")[2].split()[0], file=sys.stderr)
    sys.exit(7 if runs == int(sys.argv[1]) else 0)
"""


def diff(*words, status=0):
    return json.loads(uncore_trace("diff", *words, "--json", status=status).stdout)


def run_of(folder, moved, series="bytes"):
    """Regions of a second each, one after the other, on a thread's own counter."""
    with making(folder) as maker:
        thread, metric, total = maker.thread(), maker.own_metric(series), 0
        for second, (region, amount) in enumerate(moved.items()):
            maker.counted(
                thread, metric, (second, total, "enter", region), (second + 1, total + amount, "leave", region)
            )
            total += amount
    return folder


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    for name, seed, factors in (("one", 1, {}), ("two", 2, {}), ("more", 3, {"fft": 1.5})):
        make("task_mix", folder / name, seed, **factors)
    return folder


def test_two_seeds_pass_and_a_greater_demand_fails_alone(tasks):
    assert not any(row["failed"] for row in diff(tasks / "one", tasks / "two", "--fail-above", "15%")["regions"])
    found = diff(tasks / "one", tasks / "more", "--fail-above", "15%", status=3)
    assert [(row["region"], row["change"]) for row in found["regions"] if row["failed"]] == [
        ("fft", approx(0.5, abs=0.1))
    ]
    assert found["regions"][0]["region"] == "fft"
    diff(tasks / "more", tasks / "one", "--fail-above", "15%")


def test_rows_by_arithmetic(tmp_path):
    before = run_of(tmp_path / "a", {"same": 5000, "up": 1000, "down": 8000, "gone": 10, "tiny": 1})
    after = run_of(tmp_path / "b", {"same": 5000, "up": 1500, "down": 2000, "<b>new": 6900, "tiny": 2})
    found = diff(before, after, "--fail-above", "49%", "--html", tmp_path / "page.html", status=3)
    assert [
        [row[key] for key in ("region", "before", "after", "change", "failed")] for row in found["regions"][:5]
    ] == [
        ["<b>new", None, 6900, None, False],
        ["down", 8000, 2000, -0.75, False],
        ["up", 1000, 1500, 0.5, True],
        ["gone", 10, None, None, False],
        ["tiny", 1, 2, 1, False],
    ]
    assert (found["only_before"], found["only_after"]) == (["gone"], ["<b>new"]) and "only in the total" in found[
        "warnings"
    ][0]
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;new" in page and "<b>new" not in page and "-75.0%" in page
    shown = uncore_trace("diff", before, after, "--fail-above", "50 %").stdout
    assert "+50.0%" in shown and "Only before: gone." in shown and "FAILED" not in shown


def test_runs_with_nothing_in_common_are_refused(tmp_path):
    first = run_of(tmp_path / "a", {"solve": 1})
    other_series, other_regions = run_of(tmp_path / "b", {"solve": 1}, "joules"), run_of(tmp_path / "c", {"sort": 1})
    assert (
        "no counter in common. One has bytes (B), the other joules"
        in uncore_trace("diff", first, other_series, status=1).stderr
    )
    assert (
        "no region in common. One has solve, the other sort"
        in uncore_trace("diff", first, other_regions, status=1).stderr
    )
    assert "such as 15%" in uncore_trace("diff", first, first, "--fail-above", "0.15", status=2).stderr


@pytest.mark.long
def test_record_repeats_and_diff_allows_for_the_spread(tmp_path):
    def record(folder, runs, *words, fails_at=0, status=0):
        command = ["--", sys.executable, "-c", GROWING, fails_at]
        return uncore_trace(
            "record", *OWN_FAULTS, "-r", runs, "-o", folder, *words, *command, cwd=tmp_path, status=status
        )

    done = record("a", 3)
    assert done.stderr.count("0000000000000000") == 3 and "standard deviation of 3 runs" in done.stderr
    totals = [report(tmp_path / "a" / run)["series"][0]["total"] for run in (".", "run-2", "run-3")]
    assert totals[2] - totals[0] == approx(20000, rel=0.02) and "first of 3" in str(report(tmp_path / "a")["warnings"])
    (tmp_path / "runs").write_text("xx")
    record("b", 1)
    _, faults = diff(tmp_path / "a", tmp_path / "b", "--fail-above", "15%")["totals"]
    assert (faults["before"], faults["before_spread"]) == approx((statistics.mean(totals), statistics.stdev(totals)))
    assert faults["change"] > 0.3
    diff(tmp_path / "a" / "run-2", tmp_path / "b", "--fail-above", "15%", status=3)

    assert "already holds" in record("a", 3, status=1).stderr
    assert "run 2 of 3 failed" in record("a", 3, "--force", fails_at=5, status=7).stderr
    found = diff(tmp_path / "a", tmp_path / "b")
    assert found["runs"]["before"] == 1 and "Only 1 of the 3 runs" in str(found["warnings"])
    assert "status 7 in run 2" in found["obstacles"][0]


def test_stat_repeats(tmp_path):
    words = ("stat", "--json", "-r", 3, *OWN_FAULTS, "--simulate", "haswell-ep", "-M", "memory")
    found = json.loads(uncore_trace(*words, "--", sys.executable, "-c", GROWING, 0, cwd=tmp_path).stdout)
    spreads = dict(zip((row["name"] for row in found["series"]), found["repeats"]["series_spread"], strict=True))
    assert spreads["page-faults:u"] == approx(10000, rel=0.02) and found["repeats"]["runs"] == 3
    assert found["series"][0]["mean_rate"] == approx(64 * simulated_rate(0, 0x304, (0, 1, 4, 5)), rel=0.01)
    for words, said in ((("-r", 2, "--duration", "1ms"), "needs a command"), (("-r", 0, "true"), "from 1 to 1000")):
        assert said in uncore_trace("stat", "-e", "task-clock:u", *words, status=2).stderr


def test_repeated_runs_that_an_earlier_release_stored(tmp_path):
    folder = shutil.copytree(TESTS / "stored" / "repeats" / "trace-v1", tmp_path / "copy")
    assert diff(folder, folder / "run-2")["runs"] == {"before": 2, "after": 1}
