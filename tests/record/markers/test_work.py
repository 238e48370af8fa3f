"""Amounts of work, and pauses."""

import json
import re

import pytest
from pytest import approx

from api_support import events_of
from markers_support import estimates_of, record
from support import uncore_trace
from uncore_plugin import read_trace

BOTH = "memory reads plus writes"


@pytest.fixture(scope="module")
def trace(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    record(folder, cases, "work")
    return folder / "t"


def work_in(report):
    return {(row["region"], row["unit"], row["series"]): row for row in report.get("work", ())}


def test_bytes_per_unit_stand_beside_the_model(trace):
    """The simulator's rate does not depend on the region, so the fit may rightly give the region nothing."""
    report = read_trace(trace).report(attribution="equal")
    work = work_in(report)
    read, written = (estimates_of(report, f"memory_{way}_bytes", "estimate_inclusive") for way in ("read", "write"))
    per_cell = (read["solve"] + written["solve"]) / 5002.5
    assert per_cell > 0 and work["solve", "cells", BOTH] == {
        "region": "solve",
        "unit": "cells",
        "amount": 5002.5,
        "counted_amount": 5002.5,
        "series": BOTH,
        "series_unit": "B",
        "per_unit": approx(per_cell),
        "model_per_unit": 24,
        "over_model": approx(per_cell / 24),
    }
    reads = work["solve", "iterations", "memory_read_bytes"]
    assert (reads["per_unit"], reads["model_per_unit"]) == (approx(read["solve"] / 7), None)
    assert work["solve", "cells", "memory_read_bytes"]["over_model"] is None
    printed = uncore_trace("report", "--attribution", "equal", trace).stdout
    assert re.search(rf"solve +5.00\d k cells +{BOTH} +[\d.]+ [kMG]?B +24 B +{per_cell / 24:.2f}\n", printed)


def test_wrong_work_is_named_and_gets_no_figure(trace):
    report = read_trace(trace).report()
    assert work_in(report)["misspelled", "cells", None]["per_unit"] is None
    warnings = " ".join(report["warnings"])
    assert "not finite: 2, such as 'solve'" in warnings and "not entered, such as 'misspelled'" in warnings


def test_work_is_in_the_otf2_trace_and_is_no_series(trace):
    values = [what for events in events_of(trace).values() for _, what in events if isinstance(what, dict)]
    assert values.count({"'solve': work in 'cells'": 1000.5, "'solve': model of 'cells'": 1000.5 * 24}) == 5
    assert {series.name for series in read_trace(trace).series} == {"memory_read_bytes", "memory_write_bytes"}


def test_a_window_and_a_merge_keep_their_work(trace, tmp_path):
    second = read_trace(trace).to_pandas("calls").iloc[1]
    early = read_trace(trace, end=second["end_s"] + 0.001).report()
    assert work_in(early)["solve", "cells", BOTH]["amount"] == 2001
    assert any("cuts calls but not their work" in warning for warning in early["warnings"])
    uncore_trace("merge", trace, "-o", tmp_path / "merged")
    assert work_in(read_trace(tmp_path / "merged").report())["solve", "cells", BOTH]["amount"] == 5002.5
    assert "work" not in json.loads(uncore_trace("report", "--json", "--by", "thread", trace).stdout)


def test_a_pause_leaves_out_its_counts_and_its_work(cases, tmp_path):
    record(tmp_path, cases, "pauses")
    report = read_trace(tmp_path / "t").report()
    coverage = {row["region"]: row["coverage"] for row in report["regions"]}
    assert coverage["warm-up"] == 0 and 0 < coverage["solve"] < 1
    work = work_in(report)
    assert (work["solve", "cells", BOTH]["amount"], work["solve", "cells", BOTH]["counted_amount"]) == (110, 100)
    assert work["warm-up", "cells", BOTH]["per_unit"] is None
    assert any("counted for only a part of their time" in warning for warning in report["warnings"])
