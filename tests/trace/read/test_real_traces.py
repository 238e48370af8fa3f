"""Other people's traces, against the figures in their ORIGINS.md and the `otf2` reader."""

import json

import otf2
import pytest
from pytest import approx

from analysis_support import reference_samples, report
from support import SHARED_DATA, uncore_trace
from uncore_plugin import read_trace

pytestmark = pytest.mark.shared_data
TRACES = SHARED_DATA / "otf2"
NAMES = [
    "ping-pong-otf2",
    "ping-pong-otf2-papi",
    "simple-mi300-example-run",
    "tracer-stencil4d-32",
    "upe-software-event",
]


@pytest.mark.parametrize("name", NAMES)
def test_samples_equal_the_reference_readers(name):
    found = {}
    for each in read_trace(TRACES / name).series:
        member = each.name if each.package is None else f"Package: {each.package} Event: {each.name}"
        found.setdefault((member, each._data.info.recorder), []).extend(zip(each.time, each.raw.tolist(), strict=True))
    assert {key: sorted(rows) for key, rows in found.items()} == reference_samples(TRACES / name / "traces.otf2")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.long
def test_every_trace_is_reported_on_and_adds_up(name, tmp_path):
    found = report(TRACES / name / "traces.otf2", "--html", tmp_path / "report.html")
    assert found["region_times"] and (tmp_path / "report.html").stat().st_size
    for series in found["series"]:
        rows = [r for r in found["regions"] if (r["series"], r["location"]) == (series["name"], series["location"])]
        if series["total"] is not None:
            assert sum(row["exclusive"] for row in rows) == approx(series["total"])
    uncore_trace("export", TRACES / name, "--format", "perfetto", "-o", tmp_path / "trace.json")
    phases = [event["ph"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]]
    assert phases.count("B") == phases.count("E") == sum(row["calls"] for row in found["region_times"])


def test_papi_counters_by_region():
    rows = [row for row in read_trace(TRACES / "ping-pong-otf2-papi").regions if row.series == "PAPI_TOT_CYC"]
    cycles = {(row.location[:10], row.region): row.inclusive for row in rows}
    found = [cycles[f"MPI Rank {rank}", region] for rank in (0, 1) for region in ("MPI_Send", "MPI_Recv")]
    assert found == [6_383_893, 258_976, 6_068_947, 349_625]


def test_plugin_series_that_are_really_gauges():
    trace = read_trace(TRACES / "simple-mi300-example-run")
    assert (len({each.name for each in trace.series}), sum(len(each.time) for each in trace.series)) == (29, 72_584)
    assert sum(each.kind == "gauge" and each.name != "HIP Memory" for each in trace.series) == 21
    assert {each.kind for each in trace.series if "freq" in each.name} == {"gauge"}
    assert "17 series" in trace.warnings[0]
    totals = [each.total for each in trace.totals if each.kind == "counter" and each.samples > 1]
    assert min(totals) >= 0 and max(totals) > 0


def test_clock_offsets_mapping_tables_and_unmatched_entries():
    anchor = TRACES / "tracer-stencil4d-32" / "traces.otf2"
    with otf2.reader.open(str(anchor)) as reference:
        clock = reference.definitions.clock_properties
        wanted = sorted(
            (f"{at.group.name}: {at.name}", (e.time - clock.global_offset) / clock.timer_resolution, e.region.name)
            for at, e in reference.events
            if isinstance(e, otf2.events.Enter)
        )
    trace = read_trace(anchor)
    calls = trace.to_pandas("calls")
    assert sorted(map(tuple, calls[["location", "start_s", "region"]].to_numpy())) == wanted
    assert set(calls["host"]) == {"quartz1", "quartz2"} and calls["end_s"].max() < 1.6
    assert any("2 region entries had no Leave" in warning for warning in trace.warnings)


def test_the_old_plugins_names():
    (series,) = read_trace(TRACES / "upe-software-event").totals
    assert (series.name, series.package) == ("perf::PERF_COUNT_SW_CPU_CLOCK:u=1:k=1:mg=0:mh=1", 0)
    assert series.mean_rate == approx(1e9, rel=0.001)  # it counts nanoseconds


def test_no_metrics_gets_the_hint_about_profiling():
    assert "SCOREP_ENABLE_PROFILING=false" in uncore_trace("report", TRACES / "ping-pong-otf2").stdout
