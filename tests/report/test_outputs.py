"""The terminal report, the exports and the plots."""

import json
import os
import pty
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet
import pytest
from matplotlib.image import imread
from pytest import approx

from analysis_support import csv_rows, making, ours, reference_samples, report
from support import uncore_trace
from uncore_plugin._units import magnitude, quantity
from uncore_plugin.cli.main import main
from uncore_plugin.report.curves import Curve
from uncore_plugin.trace.read import reader

AWKWARD = ["<script>", "=1+1", 'a,"b"', "[bold]x[/bold] $\\frac$", "red\x1b[31m\nline"]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    with making(folder) as maker:
        maker.thread(*[(name, index, index + 1) for index, name in enumerate(AWKWARD)])
        for name in AWKWARD:
            maker.series(name, [(time / 4, time) for time in range(21)], unit="@unit", about=ours(simulated=True))
    return folder


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    selection = ["--simulate", "haswell-ep", "-M", "memory", "--per-box", "--freeze"]
    uncore_trace("record", *selection, "-I", "5ms", "--duration", "200ms", "-o", folder)
    return folder


def test_names_stay_text_in_csv(awkward):
    rows = csv_rows(awkward)
    assert list(dict.fromkeys(row["name"] for row in rows)) == [AWKWARD[0], "'=1+1", *AWKWARD[2:]]
    assert {row["unit"] for row in rows} == {"'@unit"}


def test_names_stay_text_in_the_terminal(awkward):
    text = uncore_trace("report", awkward, env={"COLUMNS": "40"}).stdout
    assert all(name in text for name in AWKWARD[:4]) and "red\\x1b[31m\\nline" in text and "\x1b" not in text
    assert "Simulated" in text and "20 @unit" in text


@pytest.mark.long
def test_names_stay_text_in_a_plot(awkward, tmp_path):
    uncore_trace("plot", awkward, "-o", tmp_path / "plot.svg")
    texts = [element.text or "" for element in ElementTree.parse(tmp_path / "plot.svg").findall(".//{*}text")]
    assert set(AWKWARD[:4]) <= set(texts) and any(text.startswith("Simulated") for text in texts)
    assert ".png or .svg" in uncore_trace("plot", awkward, "-o", tmp_path / "plot.txt", status=2).stderr


def test_a_recording_is_exported_as_the_reference_reader_sees_it(recorded, tmp_path):
    wanted = {name: rows for (name, _), rows in reference_samples(recorded / "traces.otf2").items()}
    rows = csv_rows(recorded)
    assert len(rows) == sum(map(len, wanted.values()))
    chosen = [r for r in rows if (r["name"], r["package"], r["box"]) == ("memory_read_bytes", "1", "imc1")]
    assert [(float(row["time_s"]), int(row["value"]), row["unit"]) for row in chosen] == [
        (time, 64 * count, "B") for time, count in wanted["memory_read_bytes [package 1, imc1]"]
    ]
    assert "simulator" in uncore_trace("export", recorded, "--format", "parquet", "-o", tmp_path / "x").stderr
    table = pyarrow.parquet.read_table(tmp_path / "x")
    assert table.schema.metadata[b"uncore_trace.simulated"] == b"true"
    numbers = {"time_s": float, "value": float, "package": int}
    assert table.to_pylist() == [{k: approx(numbers[k](v)) if k in numbers else v for k, v in r.items()} for r in rows]


def test_a_recordings_bandwidth_leaves_frozen_time_out(recorded):
    wanted = {name: rows for (name, _), rows in reference_samples(recorded / "traces.otf2").items()}
    frozen = wanted["frozen_time [package 1]"]
    seconds = frozen[-1][0] - frozen[0][0] - (frozen[-1][1] - frozen[0][1]) / 1e9
    moved = sum(64 * (rows[-1][1] - rows[0][1]) for name, rows in wanted.items() if "_bytes [package 1" in name)
    found = report(recorded)
    (bandwidth,) = [m for m in found["metrics"] if (m["name"], m["package"]) == ("memory_bandwidth", 1)]
    assert (bandwidth["value"], found["simulated"], found["regions"]) == (approx(moved / seconds), True, [])


def test_streamed_exports_lose_nothing_between_batches(tmp_path, monkeypatch):
    with making(tmp_path) as maker:
        maker.thread(("outer", 0, 99, *[("inner", time, time + 0.5) for time in range(99)]))
        maker.series("squares [package 0]", [(time, time**2) for time in range(100)], about=ours(simulated=True))
        maker.series("steps", [(time, 2) for time in range(100)], mode="ACCUMULATED_LAST")
        maker.series("level", [(time, 5 if time < 90 else 4) for time in range(100)], unit="W")
        maker.series("paused [package 0]", [(51, 10**9)], about=ours(role="pause"))
    monkeypatch.setattr(reader, "_STEP_BYTES", 100)
    for kind in ("csv", "perfetto"):
        assert main(["export", str(tmp_path), "--format", kind, "-o", str(tmp_path / kind)]) == 0
    steps = [line.split(",")[6] for line in (tmp_path / "csv").read_text().splitlines() if ",steps," in line]
    assert steps == [str(2 * count) for count in range(1, 101)]
    events = json.loads((tmp_path / "perfetto").read_text())["traceEvents"]

    def track(name):
        return [(event["ts"] / 1e6, event["args"]["value"]) for event in events if event["name"] == name]

    assert track("squares [package 0] (B/s)") == [(time, 2 * time + 1) for time in range(99) if time != 50]
    assert dict(track("level (W)")) == {time: 5 if time < 90 else 4 for time in range(100)}
    assert [(e["ph"], e["ts"]) for e in events if e["name"] == "outer"] == [("B", 0), ("E", 99e6)]
    assert [(e["ts"], e["dur"]) for e in events if e["ph"] == "X"] == [(50e6, 1e6)]
    assert [e["args"]["name"] for e in events if e["name"] == "process_name"] == ["n1 (simulated)"]


def test_thinning_keeps_peaks_gaps_and_the_mean():
    values = np.random.default_rng(1).uniform(1, 2, 100_000)
    values[12_345], values[54_321], values[70_001:70_003] = 50, 0, np.nan
    thin = Curve.exact(np.arange(100_001.0), values).thinned(100)
    assert len(thin.mean) < 110 and (np.nanmax(thin.high), np.nanmin(thin.low)) == (50, 0)
    assert thin.edges[np.flatnonzero(np.isnan(thin.mean))[0] :][:2].tolist() == [70_001, 70_003]
    assert np.nansum(thin.mean * np.diff(thin.edges)) == approx(np.nansum(values))


def test_a_plot_shows_a_burst_of_one_sample(tmp_path):
    with making(tmp_path) as maker:
        maker.series("x", [(tick / 1000, tick + 99 * (tick > 7000)) for tick in range(20_000)])
    uncore_trace("plot", tmp_path, "-o", tmp_path / "plot.PNG")
    red, _, blue, _ = np.moveaxis(imread(tmp_path / "plot.PNG"), 2, 0)
    assert (blue - red > 0.2).sum(axis=0).max() > len(red) / 2


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (12_345_678_901, "B/s", "12.35 GB/s"),
        (999_999, "B", "1.000 MB"),
        (87, "events", "87 events"),
        (1_204_000, "events/s", "1.204 M events/s"),
        (2.5e9, "flop/s", "2.500 Gflop/s"),
        (0.00125, "J", "1.250 mJ"),
        (86_400.0, "s", "86400 s"),
        (1234.5, "ns", "1234 ns"),
        (550_000_000, "ns", "550.0 ms"),
        (0.5, "", "0.5000"),
        (0, "B", "0 B"),
        (None, "B", "not counted"),
    ],
)
def test_quantities(value, unit, text):
    assert quantity(value, unit) == text
    assert magnitude(text) == (None if value is None else approx(value * (1e-9 if unit == "ns" else 1), rel=1e-3))


def test_long_work_shows_progress_only_on_a_terminal(awkward):
    script = "from uncore_plugin.cli import main, reading; reading._PATIENCE_S = 0; main.main()"
    command = [sys.executable, "-c", script, "report", awkward, "--json"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    assert b"Reading" in os.read(screen, 65536) and json.loads(done.stdout)["simulated"]
    os.close(screen)
    os.close(terminal)


def test_what_stat_uses_needs_no_numpy():
    modules = "uncore_plugin.analysis.live.intervals, uncore_plugin.report.terminal.render"
    script = f"import sys, {modules}; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
