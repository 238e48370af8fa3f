"""The rules of the equal split, against arithmetic and against a slow model that looks at every moment."""

import itertools
import tempfile
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from otf2.enums import LocationType
from pytest import approx

import uncore_plugin
from analysis_support import by_region, making, ours

GB = 10**9
read_trace = partial(uncore_plugin.read_trace, attribution="equal")


def steady(rate, end, step=0.125, start=0.0):
    return [(time, round((time - start) * rate)) for time in np.arange(start, end + step / 2, step)]


def test_four_ranks_share_one_socket(tmp_path):
    with making(tmp_path) as maker:
        for _ in range(4):
            maker.thread(("solve", 1, 2))
        maker.series("memory [package 0]", steady(10 * GB, 3))
    rows = by_region(read_trace(tmp_path))
    solve = rows["solve"]
    assert (solve.exclusive, solve.inclusive, solve.rate_while_active) == approx((10 * GB,) * 3)
    assert (solve.calls, solve.shared_fraction, solve.coverage, solve.short) == (4, 0, 1, False)
    assert rows[None].exclusive == approx(20 * GB)


def test_threads_in_different_regions_split_the_time_they_share(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("a", 0, 2))
        maker.thread(("b", 1, 4))
        maker.series("memory", steady(100, 4, step=4))
    rows = by_region(read_trace(tmp_path))
    assert (rows["a"].exclusive, rows["b"].exclusive, rows[None].exclusive) == approx((150, 250, 0))
    assert (rows["a"].rate_while_active, rows["b"].rate_while_active) == approx((100, 100))
    assert (rows["a"].shared_fraction, rows["b"].shared_fraction) == approx((1 / 2, 1 / 3))


def test_recursion_is_counted_once(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("f", 0, 8, ("g", 1, 7, ("f", 2, 4))))
        maker.series("memory", steady(8, 8))
    trace = read_trace(tmp_path)
    f, g = by_region(trace)["f"], by_region(trace)["g"]
    assert (f.calls, f.exclusive, f.inclusive, g.exclusive, g.inclusive) == approx((2, 32, 64, 32, 48))
    times = {row["region"]: (row["exclusive_s"], row["inclusive_s"]) for row in trace.report()["region_times"]}
    assert times == {"f": (4, 8), "g": (4, 6)}


def test_nothing_is_extrapolated(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("early", 0, 2), ("late", 5, 6))
        maker.series("memory", steady(80, 3, start=1))
    rows = by_region(read_trace(tmp_path))
    assert (rows["early"].exclusive, rows["early"].rate_while_active, rows["early"].coverage) == approx((80, 80, 0.5))
    assert (rows["late"].exclusive, rows["late"].rate_while_active, rows["late"].coverage) == (0, None, 0)


def test_only_cpu_threads_of_that_host_and_package_share(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("on 0", 0, 1), package=0)
        maker.thread(("on 1", 0, 1), package=1)
        maker.thread(("anywhere", 0, 1))
        maker.thread(("elsewhere", 0, 1), host="n2")
        maker.thread(("kernel", 0, 1), kind=LocationType.ACCELERATOR_STREAM)
        maker.series("memory [package 0]", steady(80, 1))
    shares = {region: row.exclusive for region, row in by_region(read_trace(tmp_path)).items()}
    assert shares == {"on 0": 40, "anywhere": 40, None: 0}


def test_short_regions_are_flagged(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("long", 0, 1), *[("blink", 1 + i / 10, 1.05 + i / 10) for i in range(10)])
        maker.series("memory", steady(80, 2))
    trace = read_trace(tmp_path)
    assert [row.region for row in trace.regions if row.short] == ["blink"]
    assert "short beside the sampling interval" in trace.warnings[0] and "blink" in trace.warnings[0]


def test_a_threads_own_counter_is_a_plain_difference_even_within_one_tick(tmp_path):
    with making(tmp_path) as maker:
        metric = maker.own_metric("instructions")
        steps = [(1, 10, "enter", "a"), (1, 13, "enter", "b"), (1, 20, "leave", "b"), (2, 31, "leave", "a")]
        maker.counted(maker.thread(), metric, (0, 0), *steps, (3, 33))
        maker.counted(maker.thread(), metric, (1, 5, "enter", "a"), (2, 1005, "leave", "a"))
    found = {(row.location, row.region): (row.exclusive, row.inclusive) for row in read_trace(tmp_path).regions}
    assert found == {
        ("rank 0: main", "a"): (14, 21),
        ("rank 0: main", "b"): (7, 7),
        ("rank 0: main", None): (12, 12),
        ("rank 1: main", "a"): (1000, 1000),
        ("rank 1: main", None): (0, 0),
    }


@pytest.mark.parametrize(
    ("mode", "whole", "first", "rest"),
    [("ABSOLUTE_POINT", 90, 25, 106.25), ("ABSOLUTE_NEXT", 60, 0, 75), ("ABSOLUTE_LAST", 120, 100, 125)],
)
def test_gauges_get_time_weighted_means(tmp_path, mode, whole, first, rest):
    with making(tmp_path) as maker:
        maker.thread(("first", 0, 1), ("rest", 1, 5))
        maker.series("power", [(0, 0), (2, 100), (4, 100), (5, 200)], mode=mode, unit="W")
    trace = read_trace(tmp_path)
    assert (trace.totals[0].mean, trace.totals[0].total, trace.totals[0].maximum) == (approx(whole), None, 200)
    assert (by_region(trace)["first"].inclusive, by_region(trace)["rest"].exclusive) == approx((first, rest))


def test_derived_metrics_by_region_survive_sharing(tmp_path):
    formulas = [
        {"name": "frequency", "formula": "ticks / time", "unit": "Hz", "inputs": {"ticks": "clock"}},
        {"name": "per_tick", "formula": "b / t", "unit": "B", "inputs": {"b": "memory", "t": "clock"}},
    ]
    with making(tmp_path) as maker:
        maker.thread(("a", 0, 1), ("b", 1, 2))
        maker.thread(("c", 0, 2))
        for box in range(2):
            maker.series(f"clock [package 0, cbo{box}]", steady(800, 2), about=ours(mean=True, formulas=formulas))
            maker.series(f"memory [package 0, imc{box}]", [(0, 0), (1, 400), (2, 2000)], about=ours())
    trace = read_trace(tmp_path)
    assert {metric.name: metric.value for metric in trace.metrics} == approx({"frequency": 800, "per_tick": 2.5})
    found = {(metric.name, metric.region): metric.value for metric in trace.region_metrics}
    assert [found["frequency", region] for region in "abc"] == approx([800] * 3)
    assert [found["per_tick", region] for region in "abc"] == approx([1, 4, 2.5])
    assert found["per_tick", None] is None


def test_a_formula_over_packages_and_the_command_is_evaluated_for_the_host(tmp_path):
    formulas = [{"name": "ratio", "formula": "b / i", "unit": "B", "inputs": {"b": "memory", "i": "instructions"}}]
    with making(tmp_path) as maker:
        maker.series("memory [package 0]", steady(800, 1), about=ours(formulas=formulas))
        maker.series("memory [package 1]", steady(1600, 1), about=ours(formulas=formulas))
        maker.series("instructions", steady(80, 1), about=ours())
    assert [(metric.package, metric.value) for metric in read_trace(tmp_path).metrics] == [(None, 30)]


@st.composite
def threads(draw):
    """Enter and leave events at whole seconds, so that they often meet samples and each other."""
    events, stack, time = [], [], 0
    for step, region in draw(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abc--")), max_size=12)):
        time += step
        if region != "-":
            stack.append(region)
            events.append((time, "enter", region))
        elif stack:
            events.append((time, "leave", stack.pop()))
    return events + [(time + 1, "leave", region) for region in reversed(stack)]


def stack_at(events, moment):
    stack = []
    for _, kind, region in itertools.takewhile(lambda event: event[0] < moment, events):
        stack.append(region) if kind == "enter" else stack.pop()
    return stack


def slow_model(all_events, times, values):
    found = defaultdict(lambda: defaultdict(float))
    for second in range(45):
        increase = np.interp(second + 1, times, values) - np.interp(second, times, values)
        stacks = [stack for events in all_events if (stack := stack_at(events, second + 0.5))]
        found[None]["exclusive"] += 0 if stacks else increase
        for stack in stacks:
            found[stack[-1]]["exclusive"] += increase / len(stacks)
            for region in set(stack):
                found[region]["inclusive"] += increase / len(stacks)
        for region in set(itertools.chain(*stacks)):
            found[region]["increase"] += increase
            found[region]["active"] += 1
            found[region]["covered"] += times[0] <= second < times[-1]
            found[region]["shared"] += any(region not in stack for stack in stacks)
    return found


@settings(max_examples=80)
@given(
    st.lists(threads().filter(bool), min_size=1, max_size=4),
    st.dictionaries(st.integers(0, 30), st.integers(0, 10**12), min_size=2, max_size=12),
)
def test_shares_sum_to_the_total_and_match_the_slow_model(all_events, increases):
    times = sorted(increases)
    values = list(itertools.accumulate(increases[time] for time in times))
    with tempfile.TemporaryDirectory() as folder:
        with making(folder) as maker:
            for events in all_events:
                thread = maker.thread()
                for time, kind, region in events:
                    maker.event(thread, kind, time, region)
            maker.series("memory", zip(times, values, strict=True))
        trace = read_trace(folder)
    assert trace.totals[0].total == values[-1] - values[0]
    assert sum(row.exclusive for row in trace.regions) == approx(values[-1] - values[0], rel=1e-12)
    model = slow_model(all_events, times, values)
    for row in trace.regions:
        wanted = model[row.region]
        assert row.exclusive == approx(wanted["exclusive"], abs=0.01)
        if row.region and wanted["active"]:
            assert row.inclusive == approx(wanted["inclusive"], abs=0.01)
            assert row.coverage == approx(wanted["covered"] / wanted["active"])
            assert row.shared_fraction == approx(wanted["shared"] / wanted["active"])
            rate = approx(wanted["increase"] / wanted["covered"], abs=0.01) if wanted["covered"] else None
            assert row.rate_while_active == rate
