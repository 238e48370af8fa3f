"""What `read_trace` makes of value types, modes, marks and selections."""

import json
import math

import numpy as np
import pytest
from pytest import approx

from analysis_support import by_region, csv_rows, making, ours, report
from support import uncore_trace
from uncore_plugin import UsageError, read_trace
from uncore_plugin.trace.format.addresses import AddressProfile, SampledInstruction

MARK = {"mode": "ABSOLUTE_POINT", "unit": "s", "exponent": -9}


@pytest.mark.parametrize(
    ("member", "stored", "values", "total"),
    [
        ({"type": "UINT64", "base": "BINARY", "exponent": 6}, [1, 3, 4], [64, 192, 256], 192),
        ({"type": "INT64", "exponent": -3}, [-5, 0, 1995], [-0.005, 0, 1.995], 2),
        ({"type": "DOUBLE", "exponent": 3}, [0.5, 0.75, 2.0], [500, 750, 2000], 1500),
        ({"unit": "64/9 B", "about": ours()}, [0, 9, 27], [0, 64, 192], 192),
        ({"mode": "ACCUMULATED_POINT"}, [1, 2, 4], [1, 2, 4], 3),
        ({"mode": "ACCUMULATED_LAST"}, [1, 20, 4], [1, 21, 25], 24),
        ({"mode": "ACCUMULATED_NEXT"}, [1, 20, 4], [0, 1, 21], 21),
        ({"mode": "RELATIVE_POINT", "type": "INT64"}, [0, 20, -4], [0, 20, 16], 16),
        ({"mode": "RELATIVE_LAST"}, [0, 20, 4], [0, 20, 24], 24),
        ({"mode": "RELATIVE_NEXT"}, [2, 20, 4], [0, 2, 22], 22),
    ],
)
def test_types_modes_and_exponents(tmp_path, member, stored, values, total):
    with making(tmp_path) as maker:
        maker.series("x", enumerate(stored), **member)
    trace = read_trace(tmp_path)
    (series,) = trace.series
    assert (series.raw.tolist(), series.time.tolist(), series.unit) == (stored, [0, 1, 2], "B")
    assert series.values == approx(values)
    assert (trace.totals[0].total, trace.totals[0].mean_rate, trace.warnings) == (approx(total), approx(total / 2), [])
    assert [float(row["value"]) for row in csv_rows(tmp_path)] == approx(values)


def test_large_counts_stay_exact(tmp_path):
    with making(tmp_path) as maker:
        maker.series("x", [(0, 2**63 + 1), (1, 2**64 - 2)], base="BINARY", exponent=6, about=ours())
    assert [row["value"] for row in csv_rows(tmp_path)] == [str(64 * (2**63 + 1)), str(64 * (2**64 - 2))]
    assert report(tmp_path)["series"][0]["total"] == 64 * (2**63 - 3)


def test_names_are_split(tmp_path):
    with making(tmp_path) as maker:
        maker.series("a [b] [package 1, die1.imc0]", [(0, 0), (1, 1)], about=ours())
        maker.series("Package: 2 Event: old::X", [(0, 0), (1, 1)], unit="#")
        maker.series("Package: 3 Event: drop-in", [(0, 0), (1, 1)], unit="#", about=ours())
    assert [(each.name, each.package, each.box, each.unit) for each in read_trace(tmp_path).series] == [
        ("a [b]", 1, "die1.imc0", "B"),
        ("old::X", 2, "", "events"),
        ("drop-in", 3, "", "events"),
    ]


def test_a_counter_that_falls(tmp_path):
    with making(tmp_path) as maker:
        maker.series("watts", enumerate([100, 120, 80, 100]))
        maker.series("wraps", [(time, time % 150 * 10) for time in range(200)])
    trace = read_trace(tmp_path)
    watts, wraps = trace.totals
    assert (watts.kind, watts.total, watts.mean) == ("gauge", None, 100)
    assert (wraps.total, wraps.mean_rate, wraps.peak_rate, wraps.incomplete) == (1980, 10, 10, True)
    assert "decrease" in trace.warnings[0] and "watts" in trace.warnings[0] and "wraps" in trace.warnings[1]
    overridden = report(tmp_path, "--mode", "watts=delta", "--mode", "wr*=Gauge")
    assert [(each["kind"], each["total"]) for each in overridden["series"]] == [("counter", 300), ("gauge", None)]
    assert overridden["warnings"] == []
    assert read_trace(tmp_path, modes={"watts": "counter"}).totals[0].total == 40


def test_what_was_not_counted_is_never_zero(tmp_path):
    formulas = [{"name": "m", "formula": "x / time", "unit": "", "inputs": {"x": "starved"}}]
    with making(tmp_path) as maker:
        maker.thread(("a", 0, 1))
        maker.series("starved", [(0, 0), (1, 0)], about=ours(coverage=0, formulas=formulas))
        maker.series("empty", [], about=ours())
        maker.series("single", [(0, 0)], about=ours())
        maker.series("idle", [(0, 0), (1, 0)], about=ours(coverage=0.5))
    found = report(tmp_path)
    assert [(each["total"], each["mean_rate"]) for each in found["series"]] == [(None, None)] * 3 + [(0, 0)]
    assert [row["exclusive"] for row in found["regions"] if row["region"]] == [None, None, None, 0]
    assert (found["metrics"][0]["value"], found["series"][3]["counted_fraction"]) == (None, 0.5)
    assert len(found["warnings"]) == 3
    assert {row["value"] for row in csv_rows(tmp_path) if row["name"] == "starved"} == {""}
    assert uncore_trace("report", tmp_path).stdout.count("not counted") == 3


@pytest.mark.parametrize("as_scorep", [False, True])
def test_pauses_gaps_and_frozen_time_are_left_out(tmp_path, as_scorep):
    with making(tmp_path) as maker:
        maker.thread(("work", 0, 4))
        lane = maker.series("x [package 0]", enumerate([0, 90, 90, 120, 210]), about=ours(frozen=True))
        maker.series("power [package 0]", enumerate([0, 5, 5, 10, 15]), about=ours(), on=None if as_scorep else lane)
        maker.series("x [package 1]", enumerate([0, 1, 2, 3, 4]), about=ours(frozen=True))
        on = None if as_scorep else lane
        frozen = enumerate([0, 10**8, 10**8, 2 * 10**8, 3 * 10**8])
        maker.series("frozen_time [package 0]", frozen, on=on, about=ours(role="frozen"), unit="s", exponent=-9)
        maker.series("paused [package 0]", [(2, 10**9 + 40)], on=on, about=ours(role="pause"), **MARK)
        maker.series("x (gap) [package 0]", [(3, 10**9 - 40)], on=on, about=ours(role="gap", of="x"), **MARK)
    trace = read_trace(tmp_path)
    x, other, power = trace.totals
    assert (x.total, x.mean_rate, x.peak_rate, x.counted_fraction, x.frozen_s) == approx((210, 100, 100, 0.5, 0.2))
    assert (x.incomplete, power.incomplete, power.mean_rate, other.mean_rate) == (True, False, 5, 1)
    assert trace.series[0].rates == approx([100, math.nan, math.nan, 100], nan_ok=True)
    work, nowhere = trace.regions[:2]
    assert (work.exclusive, work.rate_while_active, work.coverage, nowhere.exclusive) == approx(
        (180, 100, 0.5, 30), rel=0.01
    )
    assert "incomplete: x [package 0]." in trace.warnings[0] and "paused for 1 s" in trace.warnings[1]
    assert {row["name"] for row in csv_rows(tmp_path)} == {"x", "power", "frozen_time", "paused", "x (gap)"}
    assert read_trace(tmp_path, series="x").totals[0] == x


def test_a_sliver_of_an_interval_is_no_peak(tmp_path):
    with making(tmp_path) as maker:
        maker.series("x", [(0, 0), (1, 100), (2, 400), (3, 500), (3.001, 505)], about=ours())
    assert read_trace(tmp_path).totals[0].peak_rate == 300


def test_not_a_number_is_a_gap(tmp_path):
    with making(tmp_path) as maker:
        maker.series("t", enumerate([2.0, 2.0, math.nan, math.inf, 4.0, 4.0]), type="DOUBLE", mode="ABSOLUTE_POINT")
    done = uncore_trace("report", tmp_path, "--json", "--html", tmp_path / "page.html")
    assert "NaN" not in done.stdout and "Infinity" not in done.stdout and "Warning" not in done.stderr
    assert (read_trace(tmp_path).totals[0].mean, read_trace(tmp_path).totals[0].incomplete) == (3, True)


def test_unmatched_events(tmp_path):
    with making(tmp_path) as maker:
        thread = maker.thread()
        steps = ["leave stray", "enter outer", "enter lost", "leave outer", "enter open", "enter x", "leave x"]
        for time, step in enumerate(steps):
            maker.event(thread, step.split()[0], time, step.split()[1])
        maker.series("x", [(0, 0), (10, 100)])
    trace = read_trace(tmp_path, attribution="equal")
    assert {region: row.inclusive for region, row in by_region(trace).items()} == approx(
        {"outer": 20, "lost": 10, "open": 20, "x": 10, None: 60}
    )
    assert "2 region entries had no Leave" in trace.warnings[0] and "1 region exit had no Enter" in trace.warnings[1]


@pytest.fixture(scope="module")
def two_series(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    with making(folder) as maker:
        maker.thread(("main", 0, 10, ("early", 1, 2), ("middle", 3, 5), ("late", 5.5, 9)))
        for name in ("memory_read [package 0]", "memory_read [package 1]", "power [package 0]"):
            maker.series(name, [(time, 10 * time) for time in range(11)])
    return folder


def test_a_time_window_cuts_samples_and_calls(two_series):
    trace = read_trace(two_series, series="power", start=4, end=7)
    assert trace.series[0].time.tolist() == [4, 5, 6, 7]
    shares = {region: row.exclusive for region, row in by_region(trace).items()}
    assert shares == approx({"main": 5, "middle": 10, "late": 15, None: 0})
    assert not any("Unmatched" in warning for warning in trace.warnings)
    calls = trace.to_pandas("calls")[["region", "start_s", "end_s", "depth"]].to_numpy().tolist()
    assert calls == [["main", 4, 7, 0], ["middle", 4, 5, 1], ["late", 5.5, 7, 1]]
    assert "Nothing lies in the time window" in read_trace(two_series, start=50).warnings[0]
    assert [row["value"] for row in csv_rows(two_series, "--series", "power", "--start", "9s")] == ["90", "100"]


def test_series_are_chosen_by_name(two_series):
    def chosen(*patterns):
        return [(each.name, each.package) for each in read_trace(two_series, series=patterns).series]

    assert chosen("Memory*") == [("memory_read", 0), ("memory_read", 1)]
    assert chosen("memory_read [package 1]", " power") == [("memory_read", 1), ("power", 0)]
    assert chosen() == []
    with pytest.raises(UsageError, match=r"no series matches 'memroy'.*memory_read, power"):
        chosen("memroy")
    for wrong in ({"start": 2, "end": 1}, {"start": math.nan}, {"modes": {"power": "level"}}):
        with pytest.raises(UsageError):
            read_trace(two_series, **wrong)


def test_pandas_and_arrow(two_series):
    trace = read_trace(two_series)
    frame = trace.to_pandas()
    assert list(frame.columns) == ["time_s", "host", "package", "box", "location", "name", "value", "unit"]
    assert frame.query("name == 'memory_read' and package == 1")["value"].tolist() == list(np.arange(11) * 10)
    assert trace.to_pandas("regions").groupby(["series", "package"])["exclusive"].sum().tolist() == approx([100] * 3)
    for table in ("series", "regions", "metrics", "region_metrics", "region_times"):
        rows = [{name: value for name, value in row.items() if name != "keys"} for row in trace.report()[table]]
        assert trace.to_arrow(table).to_pylist() == rows
    assert (trace.to_arrow().num_rows, trace.to_arrow("calls").num_rows) == (33, 4)
    nothing = read_trace(two_series, series=[], start=50)
    assert [len(nothing.to_pandas(table)) for table in ("samples", "calls", "series")] == [0, 0, 0]


def test_the_profiles_metrics_do_not_hide_the_hint_about_profiling(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("main", 0, 1))
        maker.member("bytes_sent")
        maker.own_metric("never recorded")
    assert "SCOREP_ENABLE_PROFILING=false" in read_trace(tmp_path).warnings[0]


def test_the_cpus_of_lo2s_are_no_hosts(tmp_path):
    with making(tmp_path) as maker:
        for cpu in ("cpu 0", "cpu 1"):
            maker.nodes[cpu, None] = maker.definitions.system_tree_node(cpu, class_name="cpu")
            maker.counted(maker.thread(host=cpu), maker.own_metric("faults"), (0, 0), (1, 5))
    trace = read_trace(tmp_path)
    assert ([each.host for each in trace.series], trace.report()["nodes"]) == (["Linux", "Linux"], [])


def test_an_address_profile_is_reported(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("main", 0, 1))
    hot = [SampledInstruction("/bin/app", 0x1200 + n, n, count, count / 100) for n, count in enumerate((80, 15, 5))]
    profile = AddressProfile("cpu-clock", 100, 7, tuple(hot), (), ("Some were lost.",))
    (tmp_path / "addresses.json").write_text(json.dumps(profile.as_json()))
    text = uncore_trace("report", tmp_path, "--html", tmp_path / "page.html").stdout
    for words in ("/bin/app+0x1200", "80.0%", "7 lost", "lie on 2 of them", "Some were lost."):
        assert words in text and words in (tmp_path / "page.html").read_text()
    assert report(tmp_path)["addresses"]["covering_90"] == 2


def test_a_socket_wide_count_is_not_added_up_over_threads(tmp_path):
    with making(tmp_path) as maker:
        metrics = [maker.own_metric(f"memory [package {package}]", about=ours()) for package in (0, 1)]
        for rank in range(4):
            thread = maker.thread()
            maker.counted(thread, metrics[1], (0, 0), (1, 2 * 10**9))
            maker.counted(thread, metrics[0], (0, rank, "enter", "solve"), (1, rank + 10**10, "leave", "solve"))
    text = uncore_trace("report", tmp_path).stdout
    assert "12.00 GB/s" in text and "48.00 GB" not in text and "do not add it up over threads" in text
    assert sum(row.exclusive for row in read_trace(tmp_path).regions if row.addable) == 12 * 10**9
