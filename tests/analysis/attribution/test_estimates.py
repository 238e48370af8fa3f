"""The rules that estimates keep, the views that they are added up to, and traces that give the fit little."""

import tempfile
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from otf2.enums import GroupType, Paradigm
from pytest import approx

from analysis_support import by_region, making, ours, report
from support import uncore_trace
from uncore_plugin import read_trace
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.series.loading import load
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.summary.query import query_of

INTENSITIES = {"stream": 9000, "compute": 500, "wait": 0}


def random_calls(seed, seconds=4.0):
    random, now, calls = np.random.default_rng(seed), 0.25, []
    while now < seconds:
        length = round(random.uniform(0.02, 0.1), 3)
        calls.append((str(random.choice(list(INTENSITIES))), now, now + length))
        now += length
    return calls


def moved(threads, until):
    return sum(INTENSITIES[name] * max(0, min(end, until) - start) for calls in threads for name, start, end in calls)


def counter(threads, end=4.5):
    return [(time, round(moved(threads, time))) for time in np.arange(0, end, 0.01)]


@pytest.fixture(scope="module")
def two_packages(tmp_path_factory):
    """Ranks 0 and 2 run on package 0, and 1 and 3 on package 1. The trace does not say so."""
    folder, threads = tmp_path_factory.mktemp("packages"), [random_calls(seed) for seed in range(4)]
    with making(folder) as maker:
        for calls in threads:
            maker.thread(("main", calls[0][1], calls[-1][2], *calls))
        for package in (0, 1):
            samples = counter(threads[package::2])
            maker.series(f"memory_read_bytes [package {package}]", samples)
            maker.series(f"memory_write_bytes [package {package}]", [(time, value // 2) for time, value in samples])
    return folder, threads


def true_bytes(threads, region=None):
    return moved([[call for call in calls if region in (None, call[0])] for calls in threads], 99)


def reads(rows, figure="estimate"):
    return {(row["region"], row["package"]): row[figure] for row in rows if "read" in row["series"]}


def test_each_package_gets_its_own_threads(two_packages):
    folder, threads = two_packages
    rows = report(folder)["regions"]
    for package in (0, 1):
        own, whole = threads[package::2], true_bytes(threads[package::2])
        for region in INTENSITIES:
            assert reads(rows)[region, package] == approx(true_bytes(own, region), abs=0.005 * whole)
        assert reads(rows, "estimate_inclusive")["main", package] == approx(whole, rel=0.005)


@pytest.mark.parametrize(("by", "label"), [("rank", "rank {}"), ("thread", "rank {}: main")])
def test_by_rank_and_thread(two_packages, by, label):
    folder, threads = two_packages
    rows = report(folder, "--by", by)["regions"]
    for rank, calls in enumerate(threads):
        key, truth = (label.format(rank), rank % 2), true_bytes([calls])
        assert reads(rows)[key] == approx(truth, rel=0.01)
        assert reads(rows, "estimate_low")[key] <= truth <= reads(rows, "estimate_high")[key]
        assert reads(rows)[label.format(rank), 1 - rank % 2] == 0


def test_by_path_is_the_call_tree(two_packages):
    folder, threads = two_packages
    found = report(folder, "--by", "path")
    assert reads(found["regions"])["main > stream", 0] == approx(true_bytes(threads[::2], "stream"), rel=0.005)
    assert {"region": "main > stream", "parent": "main", "name": "stream"} in found["paths"]
    assert (
        "\n  main " in (printed := uncore_trace("report", folder, "--by", "path").stdout) and "\n    stream " in printed
    )


def test_the_terminal_leads_with_reads_plus_writes_and_their_bounds(two_packages):
    folder, threads = two_packages
    lines = uncore_trace("report", folder).stdout.splitlines()
    at = next(number for number, line in enumerate(lines) if line.startswith("Regions by"))
    assert lines[at] == "Regions by memory reads plus writes, summed over 2 packages"
    assert lines[at + 1].split()[:4] == ["region", "calls", "estimate", "bounds"]
    name, _, kilobytes, *_ = lines[at + 2].split()
    assert (name, float(kilobytes)) == ("stream", approx(1.5 * true_bytes(threads, "stream") / 1000, rel=0.005))
    assert f" node total {1.5 * true_bytes(threads) / 1000:.4g} kB; fitted to the threads' time" in "".join(lines)


def test_the_equal_split_is_there_on_request(two_packages):
    folder, _ = two_packages
    fitted, equal = report(folder)["regions"], report(folder, "--attribution", "equal")["regions"]
    assert reads(equal) == reads(equal, "exclusive") != reads(fitted, "exclusive") == reads(fitted)
    assert set(reads(equal, "estimate_low").values()) == {None}
    printed = uncore_trace("report", folder, "--attribution", "equal").stdout
    assert "while active" in printed and "bounds" not in printed


def test_it_is_deterministic(two_packages):
    assert report(two_packages[0]) == report(two_packages[0])


def test_a_stated_package_settles_what_the_data_cannot(tmp_path):
    calls = random_calls(0)
    with making(tmp_path) as maker:
        for package, name in enumerate(("near", "far")):
            maker.thread(*((name, start, end) for region, start, end in calls if region == "stream"), package=package)
        for package, factor in enumerate((1, 3)):
            maker.series(f"m [package {package}]", [(time, factor * value) for time, value in counter([calls])])
    found = {(row.region, row.package): row.estimate for row in read_trace(tmp_path).regions if row.region}
    whole = true_bytes([calls], "stream")
    assert found == approx({("near", 0): whole, ("far", 1): 3 * whole}, rel=0.05)


def test_a_derived_metric_has_an_estimate(tmp_path):
    threads = [random_calls(0), random_calls(1)]
    formula = {"name": "bandwidth", "formula": "m / time", "unit": "B/s", "inputs": {"m": "m"}}
    with making(tmp_path) as maker:
        for calls in threads:
            maker.thread(*calls)
        maker.series("m", counter(threads), about=ours(formulas=[formula]))
    trace = read_trace(tmp_path)
    rows, metrics = by_region(trace), {metric.region: metric for metric in trace.region_metrics}
    expected = true_bytes(threads, "stream") / rows["stream"].active_s
    assert (metrics["stream"].estimate, rows["stream"].estimate_rate) == approx((expected, expected), rel=0.01)
    equal = {metric.region: metric for metric in read_trace(tmp_path, attribution="equal").region_metrics}
    assert metrics["wait"].value == metrics["wait"].estimate < 0.01 * expected < equal["wait"].value


@pytest.mark.parametrize("link", ["team", "create"])
def test_workers_count_for_the_call_that_started_them(tmp_path, link):
    """Each thread's own counter gains 100 in `loop` under `first`, and then 300 under `second`."""
    with making(tmp_path) as maker:
        new, metric = maker.definitions, maker.own_metric("faults")
        master = maker.thread()
        threads = [master, *(new.location(f"worker {number}", group=master.group) for number in (1, 2))]
        new.group("all", GroupType.COMM_LOCATIONS, Paradigm.OPENMP, members=threads)
        team = new.comm("team", new.group("team", GroupType.COMM_GROUP, Paradigm.OPENMP, members=[0, 1, 2]))
        for turn, (name, start) in enumerate((("first", 1), ("second", 5))):
            before, after = (0, 100) if name == "first" else (100, 400)
            maker.counted(master, metric, (start, before, "enter", name))
            if link == "team":
                maker.events[master].append((start, "thread_fork", Paradigm.OPENMP, 3))
            for number, thread in enumerate(threads):
                if link == "team":
                    maker.events[thread].append((start + 0.5, "thread_team_begin", team))
                elif number:
                    maker.events[master].append((start, "thread_create", team, 2 * turn + number))
                    maker.events[thread].append((start + 0.5, "thread_begin", team, 2 * turn + number))
                maker.counted(thread, metric, (start + 1, before, "enter", "loop"), (start + 2, after, "leave", "loop"))
                if link == "team":
                    maker.events[thread].append((start + 2, "thread_team_end", team))
            maker.counted(master, metric, (start + 3, after, "leave", name))
    sums = defaultdict(lambda: np.zeros(3))
    for row in read_trace(tmp_path).regions:
        sums[row.region] += row.estimate, row.estimate_inclusive, row.inclusive
        assert row.estimate_low == row.estimate == row.estimate_high == approx(row.exclusive)
    assert {name: sums[name].tolist() for name in ("first", "second", "loop")} == {
        "first": [0, 300, 300],
        "second": [0, 900, 900],
        "loop": [1200, 1200, 1200],
    }
    paths = report(tmp_path, "--by", "path", "--start", "5.7s")["regions"]
    assert sum(row["estimate"] for row in paths if row["region"] == "second > loop") == 900


@pytest.mark.parametrize(
    ("samples", "total"),
    [([(1, 5)], None), ([(0, 7), (1, 7), (3, 7)], 0), ([(0, 0), (3, 30)], 30), ([(1, 0), (1, 9)], 9), ([], None)],
    ids=["one sample", "constant", "one interval", "no time", "none"],
)
def test_little_data_gives_a_sane_row_or_a_null(tmp_path, samples, total):
    with making(tmp_path) as maker:
        maker.thread(("a", 0, 2))
        maker.thread(("b", 1, 3))
        maker.series("m", samples, about=ours())
    rows = by_region(read_trace(tmp_path))
    if total is None:
        assert {(row.estimate, row.estimate_low, row.estimate_rate) for row in rows.values()} == {(None,) * 3}
    else:
        assert sum(row.estimate for row in rows.values()) == approx(total)
    if total == 30:
        assert [(rows[name].estimate_low, rows[name].estimate_high) for name in "ab"] == [(0, approx(30))] * 2


def test_a_pause_and_a_gap_are_booked_on_no_region(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("a", 0, 1), ("paused", 1, 2), ("lost", 2, 3))
        lane = maker.series("m", [(0, 0), (1, 100), (2, 100), (3, 140)], about=ours())
        maker.series("paused", [(2, 10**9)], on=lane, mode="ABSOLUTE_POINT", about=ours(role="pause"))
        maker.series("m (gap)", [(3, 10**9)], on=lane, mode="ABSOLUTE_POINT", about=ours(role="gap", of="m"))
    found = {name: row.estimate for name, row in by_region(read_trace(tmp_path)).items()}
    assert found == approx({"a": 100, "paused": 0, "lost": 0, None: 40}, abs=0.5)


@st.composite
def nested_calls(draw, start=0, end=40, depth=0):
    cuts = sorted(draw(st.lists(st.integers(start, end), max_size=6 if depth < 2 else 0)))
    return [
        (draw(st.sampled_from("abcd")), first, last, *draw(nested_calls(first, last, depth + 1)))
        for first, last in zip(cuts[::2], cuts[1::2], strict=False)
    ]


STEPS = st.lists(st.tuples(st.sampled_from([0, 0.25, 1, 3]), st.sampled_from([0, 0, 1, 50, 10**12])), max_size=60)


@settings(max_examples=60)
@given(
    st.lists(nested_calls(), min_size=1, max_size=3),
    st.lists(STEPS, min_size=1, max_size=2),
    st.sampled_from(["region", "path", "thread"]),
)
def test_estimates_add_up_and_lie_within_their_bounds(threads, packages, by):
    with tempfile.TemporaryDirectory() as folder:
        with making(folder) as maker:
            for calls in threads:
                maker.thread(("main", 0, 41, *calls))
            for package, steps in enumerate(packages):
                samples = zip(*(np.cumsum(column).tolist() for column in zip((0, 0), *steps, strict=True)), strict=True)
                maker.series(f"m [package {package}]", list(samples))
        with np.errstate(all="raise", under="ignore"):
            results = Results(load(folder, Part()))
            totals, regions = results.totals, results.ask(query_of(by)).main.rows
    for series in totals:
        rows = [row for row in regions if row.package == series.package]
        if series.total is None:
            assert {row.estimate for row in rows} == {None}
            continue
        assert sum(row.estimate for row in rows) == approx(series.total, rel=1e-9, abs=1e-9)
        for row in rows:
            assert 0 <= row.estimate_low <= row.estimate <= row.estimate_high <= series.total * (1 + 1e-9)
            assert row.estimate * (1 - 1e-9) <= row.estimate_inclusive <= series.total * (1 + 1e-9)
