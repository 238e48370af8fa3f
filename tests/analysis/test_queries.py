"""Every view is a filter and a grouping of one table."""

import csv
import io
import itertools
import json
import pickle
import tempfile
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from otf2.enums import Base, InterruptGeneratorMode, LocationType
from pytest import approx

from analysis_support import making, report
from support import uncore_trace
from uncore_plugin import UsageError, read_trace
from uncore_plugin.analysis.profile import dimensions, profile
from uncore_plugin.analysis.summary.query import DIMENSIONS, OBJECT

KEYS_OF_ROWS = [key for key in DIMENSIONS if key != OBJECT]  # objects divide the rows further
RATES = {"stream": 900_000, "compute": 50_000, "<b>=spin": 0}
"""Of the innermost function, a second."""
STACKS = {
    "stream": ("main", "solve", "stream"),
    "compute": ("main", "solve", "compute"),
    "<b>=spin": ("main", "<b>=spin"),
}


def write_samples(maker, thread, stacks):
    """One every millisecond. A frame is a function and a line, and None is no sample."""
    define = maker.definitions
    timer = define.interrupt_generator("timer", InterruptGeneratorMode.TIME, Base.DECIMAL, -3, 1)
    for number, stack in enumerate(stacks):
        context = None
        for function, line in stack or ():
            context = define.calling_context(define.region(function), define.source_code_location("a.c", line), context)
        if context:
            maker.events[thread].append(((number + 0.5) / 1000, "calling_context_sample", context, 2, timer))


def write_job(folder, factor=1):
    """Three ranks on two hosts, in `setup` for the first second and in `step` for two more. Returns the truth."""
    truth, moved = defaultdict(float), defaultdict(lambda: np.zeros(3000))
    with making(folder) as maker:
        for rank, host in enumerate(("n1", "n1", "n2")):
            random = np.random.default_rng(rank)
            chances = np.array([1 + rank, 2, 3 - rank]) / 6
            ran = np.repeat(random.choice(list(RATES), 75, p=chances), 40).tolist()
            thread = maker.thread(("setup", 0, 1), ("step", 1, 3), host=host)
            write_samples(maker, thread, [[(name, 7) for name in STACKS[function]] for function in ran])
            for at, function in enumerate(ran):
                amount = RATES[function] / 1000 * (factor if (rank, function) == (1, "stream") else 1)
                truth[f"rank {rank}", "setup" if at < 1000 else "step", function] += amount
                moved[host][at] += amount
        for host, amounts in moved.items():
            values = np.cumsum([0, *amounts, *[0] * 200]).astype(int).tolist()
            maker.series("moved", [(at / 1000, value) for at, value in enumerate(values)], host=host, unit="events")
    return truth


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    return folder, write_job(folder)


def sums(rows, *keys, figure="estimate"):
    found = defaultdict(float)
    for row in rows:
        found[tuple(row["keys"][key] for key in keys)] += row[figure]
    return {key: amount for key, amount in found.items() if amount}


def true_sums(truth, *places, only=lambda key: True):
    found = defaultdict(float)
    for key, amount in truth.items():
        found[tuple(key[place] for place in places)] += amount * only(key)
    return {key: amount for key, amount in found.items() if amount}


def assert_near(found, expected, truth):
    assert {key: found.get(key, 0) for key in {*found, *expected}} == approx(
        {key: expected.get(key, 0) for key in {*found, *expected}}, abs=0.003 * sum(truth.values())
    )


def test_every_dimension_has_its_function():
    assert set(dimensions.DIMENSIONS) == {*KEYS_OF_ROWS, "caller", "source"}


@pytest.mark.parametrize(
    ("by", "places"), [("rank,function", (0, 2)), ("region,function", (1, 2)), ("region,rank", (1, 0))]
)
def test_two_keys(job, by, places):
    found = report(job[0], "--by", by)
    assert found["by"] == by and found["clock"] == ("cpu" if "function" in by else "wall")
    assert_near(sums(found["regions"], *by.split(",")), true_sums(job[1], *places), job[1])
    assert sum(sums(found["region_times"], *by.split(","), figure="exclusive_s").values()) == approx(9)
    assert report(job[0], *(word for key in by.split(",") for word in ("--by", key.upper()))) == found


def test_filters(job):
    folder, truth = job
    for words, only in (
        (["--rank", "0,2"], lambda key: key[0] != "rank 1"),
        (["--rank", "1-2", "--within", "step"], lambda key: key[0] != "rank 0" and key[1] == "step"),
        (["--thread", "rank 1: main", "--within", "stream"], lambda key: key[::2] == ("rank 1", "stream")),
    ):
        found = report(folder, "--by", "function", *words)
        assert_near(sums(found["regions"], "function"), true_sums(truth, 2, only=only), truth)
    within = report(folder, "--by", "function", "--within", "solve")
    assert {row["region"] for row in within["region_times"]} == {"solve", "stream", "compute"}
    assert (
        "Own functions by moved (rank 2, within solve)"
        in uncore_trace("report", folder, "--rank=2", "--within=solve").stdout
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--rank", "3"], "has no rank '3'. It has rank 0, rank 1"),
        (["--thread", "worker"], "has no thread 'worker'"),
        (["--within", "slove"], "has no region or function 'slove'. It has solve"),
        (["--by", "rank,thread,line"], "Give one key, or two different ones"),
        (["--by", "rank", "--by", "rank"], "Give one key, or two different ones"),
        (["--by", "colour"], "unknown key to group by 'colour'"),
        (["--rank", "0,"], "a name is empty"),
    ],
)
def test_what_selects_nothing_is_refused(job, words, cause):
    assert cause in uncore_trace("report", job[0], *words, status=2).stderr


def test_sorting_by_inclusive(job):
    lines = uncore_trace("report", job[0], "--by", "function", "--sort", "inclusive").stdout.splitlines()
    for title in ("Functions by moved, summed over 2 hosts", "Functions by CPU time, summed over threads"):
        assert [line.split()[0] for line in lines[lines.index(title) + 2 :][:2]] == ["main", "solve"]


def test_the_least_mean_and_most_of_a_rank_over_all_hosts(job):
    folder, truth = job
    found = report(folder, "--by", "function")["rank_spread"]
    (stream,) = [row for row in found if (row["region"], row["series"]) == ("stream", "moved")]
    own = {rank: amount for (rank,), amount in true_sums(truth, 0, only=lambda key: key[2] == "stream").items()}
    assert (stream["least_rank"], stream["most_rank"]) == (min(own, key=own.get), max(own, key=own.get))
    expected = min(own.values()), sum(own.values()) / 3, max(own.values())
    assert (stream["least"], stream["mean"], stream["most"]) == approx(expected, rel=0.01)
    assert "The estimated moved of one rank, over 3 ranks" in uncore_trace("report", folder, "--all").stdout
    assert "rank_spread" not in report(folder, "--rank", "1")


def test_python_asks_the_same_of_one_fit(job, monkeypatch):
    fits, fit_host = [], profile.fit_host
    monkeypatch.setattr(profile, "fit_host", lambda *arguments: fits.append(1) or fit_host(*arguments))
    trace = read_trace(job[0])
    found = trace.report(by=["rank", "function"], rank=[0, 1], within="solve")
    assert found == report(job[0], "--by", "rank,function", "--rank", "0,1", "--within", "solve")
    assert trace.report("line")["by"] == "line" and trace.report()["by"] == "region" and len(fits) == 2  # one a host
    frame = found.to_pandas().groupby(["rank", "function"])["estimate"].sum()
    assert frame[frame > 0].to_dict() == approx(sums(found["regions"], "rank", "function"))
    shown = trace.report("function")._repr_html_()
    assert "<caption>Functions by moved" in shown and "&lt;b&gt;=spin" in shown and "<b>" not in shown
    assert pickle.loads(pickle.dumps(found)) == json.loads(json.dumps(found)) == found
    with pytest.raises(UsageError, match="unknown order"):
        trace.report(sort="size")


def test_export_and_diff_take_the_same_flags(job, tmp_path):
    folder, truth = job
    words = ("--by", "rank,function", "--within", "step")
    rows = list(csv.DictReader(io.StringIO(uncore_trace("export", folder, *words).stdout)))
    exported = {(row["rank"], row["function"]): float(row["estimate"]) for row in rows if float(row["estimate"])}
    assert exported == approx(sums(report(folder, *words)["regions"], "rank", "function"))
    folded = uncore_trace("export", folder, "--format", "folded", "--rank", "2", "--within", "solve").stdout
    expected = true_sums(truth, 2, only=lambda key: key[0] == "rank 2")
    assert_near(
        {(line.split()[0].removeprefix("solve;"),): int(line.split()[1]) for line in folded.splitlines()},
        expected,
        truth,
    )
    assert "need --by" in uncore_trace("export", folder, "--rank", "2", status=2).stderr

    write_job(tmp_path, factor=3)
    changes = json.loads(uncore_trace("diff", folder, tmp_path, "--json", *words).stdout)["regions"]
    assert changes[0]["keys"] == {"rank": "rank 1", "function": "stream"} and changes[0]["change"] > 0.5
    shown = uncore_trace("diff", folder, tmp_path, "--by", "function", "--sort", "inclusive").stdout.splitlines()
    at = shown.index("Functions by the change in moved")
    assert "inclusive before" in shown[at + 1] and {line.split()[0] for line in shown[at + 2 : at + 5]} == {
        "main",
        "solve",
        "stream",
    }


def test_a_worker_without_markers_works_for_its_processs_marked_thread(tmp_path):
    ran = np.repeat(np.random.default_rng(0).choice(["stream", "compute"], 40), 50).tolist()
    with making(tmp_path) as maker:
        edges = [(name, at / 1000, (at + 50) / 1000) for at, name in list(enumerate(ran))[::50]]
        master = maker.thread(*((f"{name} loop", start, end) for name, start, end in edges))
        worker = maker.definitions.location("worker", type=LocationType.CPU_THREAD, group=master.group)
        write_samples(maker, master, [[("spin", 1)]] * len(ran))
        write_samples(maker, worker, [[(name, 1)] for name in ran])
        values = np.cumsum([0, *(RATES[name] // 1000 for name in ran), *[0] * 200]).tolist()
        maker.series("moved", [(at / 1000, value) for at, value in enumerate(values)], unit="events")
    found = read_trace(tmp_path).report()
    assert sums(found["regions"], "region")["stream loop",] == approx(900 * ran.count("stream"), rel=0.01)
    assert sums(found["region_times"], "region", figure="exclusive_s")["stream loop",] == approx(
        ran.count("stream") / 1000
    )


@st.composite
def calls(draw, start=0, end=60, depth=0):
    cuts = sorted(draw(st.lists(st.integers(start, end), max_size=4 if depth < 2 else 0)))
    pairs = zip(cuts[::2], cuts[1::2], strict=False)
    return [(draw(st.sampled_from("abc")), a / 1000, b / 1000, *draw(calls(a, b, depth + 1))) for a, b in pairs]


STACK = st.lists(st.tuples(st.sampled_from("fgh"), st.integers(1, 2)), max_size=3)
RUNS = st.lists(st.tuples(STACK, st.integers(1, 12)), min_size=1, max_size=8)
THREADS = st.lists(st.tuples(calls(), RUNS), min_size=1, max_size=3)


@settings(max_examples=25)
@given(THREADS, st.lists(st.sampled_from([0, 1, 70, 10**9]), min_size=70, max_size=70), st.booleans())
def test_any_grouping_adds_up_to_the_total_and_a_finer_one_to_the_coarser(threads, increases, is_sampled):
    with tempfile.TemporaryDirectory() as folder:
        with making(folder) as maker:
            for own, runs in threads:
                thread = maker.thread(("main", 0.005, 0.0051), *[("all", 0.006, 0.07, *shifted(own))] * bool(own))
                stacks = [[("f", 1)], *(stack for stack, count in runs for _ in range(count))]
                write_samples(maker, thread, stacks * is_sampled)
            maker.series(
                "moved", [(at / 1000, value) for at, value in enumerate(itertools.accumulate([0, *increases]))]
            )
        trace = read_trace(folder)
    keys, near = KEYS_OF_ROWS if is_sampled else ("region", "path", "rank", "thread"), {"abs": 1e-9 * sum(increases)}

    def assert_same(first, second):
        both = {*first, *second}
        assert {key: first.get(key, 0) for key in both} == approx({key: second.get(key, 0) for key in both}, **near)

    with np.errstate(all="raise", under="ignore"):
        coarse = {key: sums(trace.report(key)["regions"], key) for key in keys}
        for pair in itertools.combinations(keys, 2):
            rows = trace.report(pair)["regions"]
            assert sum(row["estimate"] for row in rows) == approx(sum(increases), **near)
            assert all(0 <= row["estimate_low"] <= row["estimate"] <= row["estimate_high"] for row in rows)
            assert all(row["inclusive"] >= row["exclusive"] - near["abs"] for row in rows)
            for key in pair:
                assert_same(sums(rows, key), coarse[key])
        for (rank,), amount in coarse["rank"].items():
            if rank:
                assert sum(row["estimate"] for row in trace.report("path", rank=rank)["regions"]) == approx(
                    amount, **near
                )
        for row in trace.report("function" if is_sampled else "region")["regions"]:
            if row["region"]:
                inside = trace.report("thread", within=row["region"])["regions"]
                assert sum(each["estimate"] for each in inside) == approx(row["inclusive"], **near)
    lines = defaultdict(float)
    for (line,), amount in coarse.get("line", {}).items():
        lines[line and line.partition(" at ")[0],] += amount
    assert_same(lines, coarse.get("function", {}))


def shifted(calls):
    return [(name, start + 0.007, end + 0.007, *shifted(inner)) for name, start, end, *inner in calls]
