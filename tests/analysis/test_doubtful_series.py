"""Other tools' traces whose claims their values contradict, and tables that must stay readable."""

import json

import numpy as np
import otf2
import pytest
from otf2.enums import LocationType, MetricOccurrence
from pytest import approx

from analysis_support import by_region, csv_rows, making, ours, report
from support import uncore_trace
from uncore_plugin import read_trace
from uncore_plugin._units import quantity, quantity_range
from uncore_plugin.report.curves import derived_curve


@pytest.mark.parametrize("mode", ["ACCUMULATED_LAST", "ACCUMULATED_NEXT", "RELATIVE_LAST"])
def test_a_running_total_that_claims_to_be_increases(tmp_path, mode):
    with making(tmp_path) as maker:
        maker.series("energy", [(step, 16 + 100 * step) for step in range(21)], unit="J", mode=mode)
        maker.series("true", [(step, 90 + 20 * (step % 2)) for step in range(21)], unit="J", mode=mode)
    trace = read_trace(tmp_path)
    assert [each.total for each in trace.totals] == [2000, 2000]
    assert [
        "energy" in warning and "NAME=delta" in warning and "true" not in warning for warning in trace.warnings
    ] == [True]
    assert [row["value"] for row in csv_rows(tmp_path, "--series", "energy")][-1] == "2016"
    events = json.loads(
        uncore_trace("export", tmp_path, "--format", "perfetto", "-o", "-", "--series", "energy").stdout
    )
    assert {event["args"]["value"] for event in events["traceEvents"] if event["ph"] == "C"} == {100}
    assert read_trace(tmp_path, modes={"energy": "delta"}).totals[0].total == 21_320


def test_a_level_that_claims_to_accumulate_and_a_total_that_claims_to_be_a_level(tmp_path):
    level = [(step, 1_299_000_000 + 1_000_000 * (step > 7)) for step in range(200)]
    with making(tmp_path) as maker:
        maker.series("hwmon3:freq2_input", level, unit="#")
        maker.series("mystery", level, unit="#")
        maker.series("meter", [(step, 5 * step) for step in range(20)], unit="J", mode="ABSOLUTE_POINT")
    trace = read_trace(tmp_path)
    assert [each.kind for each in trace.totals] == ["gauge", "counter", "gauge"]
    assert trace.totals[0].mean == approx(1.3e9, rel=1e-3)
    assert [warning.split()[-1] for warning in trace.warnings] == ["hwmon3:freq2_input.", "mystery.", "meter."]


@pytest.mark.parametrize("kind", ["core", "cpu", "die"])
def test_a_scope_below_the_package_keeps_series_apart(tmp_path, kind):
    with making(tmp_path) as maker:
        new = maker.definitions
        metric = new.metric_class([maker.member("energy", unit="J")], MetricOccurrence.ASYNCHRONOUS)
        for number, (region, watts) in enumerate([("hot", 9), ("cold", 1)]):
            part = new.system_tree_node(str(number), class_name=kind, parent=maker.node("n1", 0))
            maker.calls(
                new.location("thread", group=new.location_group(region, system_tree_parent=part)), [(region, 0, 10)]
            )
            meter = maker.location("meters", f"meter {number}", "n1", None, LocationType.METRIC)
            instance = new.metric_instance(metric, meter, scope=part)
            maker.events[meter] += [(time, "metric", instance, [watts * time]) for time in range(11)]
    trace = read_trace(tmp_path)
    found = {(row.region, row.package, row.box): row.exclusive for row in trace.regions if row.region and row.addable}
    assert found == approx({("hot", 0, f"{kind} 0"): 90, ("cold", 0, f"{kind} 1"): 10})
    assert not any("more than once" in warning for warning in trace.warnings)


def test_an_offset_that_was_left_at_zero(tmp_path):
    with otf2.writer.open(str(tmp_path), timer_resolution=10**9) as writer:
        new = writer.definitions
        thread = writer.event_writer("t", group=new.location_group("p", system_tree_parent=new.system_tree_node("n")))
        metric = new.metric(
            "moved", unit="B", value_type=otf2.Type.UINT64, metric_mode=otf2.MetricMode.ACCUMULATED_START
        )
        for step in range(5):
            thread.metric((500_000 + step) * 10**9, metric, step * 10)
        writer._first_timestamp = 0
    trace = read_trace(tmp_path, start=1, end=3)
    assert trace.series[0].time.tolist() == [1, 2, 3] and "500,000 s before" in trace.warnings[0]


def test_names_that_differ_in_a_stray_byte_stay_two(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("cafX", 0, 1), ("cafY", 1, 3))
        maker.series("m", [(0, 0), (3, 3)])
    definitions = tmp_path / "traces.def"
    definitions.write_bytes(definitions.read_bytes().replace(b"cafX", b"caf\xe9").replace(b"cafY", b"caf\xe8"))
    found = {name: row.exclusive for name, row in by_region(read_trace(tmp_path)).items()}
    assert found == approx({"caf\\xe9": 1, "caf\\xe8": 2, None: 0})


def test_counters_named_after_their_host_take_a_line_each(tmp_path):
    with making(tmp_path) as maker:
        for number in range(30):
            maker.series(f"n{number}/energy", [(0, 0), (1, 5)], host=f"n{number}")
            maker.series("memory", [(0, 0), (1, 7)], host=f"n{number}")
    assert [each["name"] for each in report(tmp_path)["nodes"]] == ["memory"]
    printed = uncore_trace("report", tmp_path).stdout
    assert printed.count("/energy") == 30 and printed.count("\n") < 80


def test_a_gauge_has_figures_by_region_in_the_terminal(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("hot", 0, 1), ("cold", 1, 2))
        maker.series("wall", [(0, 0), (1, 300), (2, 100)], unit="W", mode="ABSOLUTE_LAST")
    rows = [line.split()[:4] for line in uncore_trace("report", tmp_path).stdout.splitlines()]
    assert ["hot", "1", "300.0", "W"] in rows and ["cold", "1", "100.0", "W"] in rows


def test_a_data_volume_is_drawn_as_a_rate_without_a_jump_at_its_end(tmp_path):
    formula = {"name": "volume", "formula": "1e-3 * m", "unit": "kBytes", "inputs": {"m": "m"}}
    with making(tmp_path) as maker:
        maker.series("m", [(time, round(1000 * time)) for time in (0, 1, 2, 3, 3.4)], about=ours(formulas=[formula]))
    results = read_trace(tmp_path)._results
    assert np.allclose(derived_curve(results.bindings[0], results.data.series, 100).mean, 1)


def test_a_metric_leaves_a_gap_out_of_its_rate(tmp_path):
    formula = {"name": "bandwidth", "formula": "m / time", "unit": "B/s", "inputs": {"m": "m"}}
    with making(tmp_path) as maker:
        lane = maker.series("m", [(0, 0), (1, 100), (2, 180)], about=ours(formulas=[formula]))
        maker.series("m (gap)", [(2, 10**9)], on=lane, mode="ABSOLUTE_POINT", about=ours(role="gap", of="m"))
    assert [(metric.value, metric.incomplete) for metric in read_trace(tmp_path).metrics] == [(100, True)]


@pytest.mark.parametrize("unit", ["MBytes/s", "GBytes", "MFLOP/s", "mW", "uJ", "kB", "MiB/s", "MHz"])
def test_a_unit_with_a_prefix_gets_no_second(unit):
    assert quantity(2451.0, unit) == f"2451 {unit}"


def test_other_units_get_one():
    assert [quantity(2451.0, unit) for unit in ("misses", "B/s", "uops")] == [
        "2.451 k misses",
        "2.451 kB/s",
        "2.451 k uops",
    ]


def test_bounds_are_rounded_outwards():
    assert quantity_range(11.29e9, 13.41e9, "B") == "11.2 to 13.5 GB"
