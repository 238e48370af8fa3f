"""Rates and derived metrics in exports and plots, and the sizes of plots."""

import csv
import re
from xml.etree import ElementTree

import numpy as np
import pyarrow.parquet
import pytest
from matplotlib.image import imread
from pytest import approx

from analysis_support import making, ours
from uncore_plugin import read_trace
from uncore_plugin.cli.main import main
from uncore_plugin.report.activity import activities_of
from uncore_plugin.report.curves import curve_of
from uncore_plugin.report.presence import presence_of
from uncore_plugin.trace.read import reader

FORMULAS = [
    {"name": "bandwidth", "formula": "m / time", "unit": "B/s", "inputs": {"m": "moved"}},
    {"name": "per_request", "formula": "m / r", "unit": "B", "inputs": {"m": "moved", "r": "requests"}},
    {"name": "volume", "formula": "1e-3 * m", "unit": "kBytes", "inputs": {"m": "moved"}},
]
TIMES = range(0, 200, 2)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """By time t, t squared bytes have moved in 2t requests. Counting pauses from 100.5 s to 101.5 s."""
    folder = tmp_path_factory.mktemp("rates")
    with making(folder) as maker:
        lane = maker.series("moved [package 0]", [(t, t**2) for t in TIMES], about=ours(formulas=FORMULAS))
        maker.series("requests [package 0]", [(t, 2 * t) for t in TIMES], on=lane, unit="events", about=ours())
        maker.series("absent [package 0]", [(t, 0) for t in TIMES], on=lane, about=ours(coverage=0))
        maker.series("paused [package 0]", [(101.5, 10**9)], on=lane, about=ours(role="pause"))
        maker.series("level", [(0, 10), (2, 20), (4, 20)], unit="W", mode="ABSOLUTE_POINT")
    return folder


def exported(trace, file, *words):
    """By name and unit, the value at each time."""
    assert main(["export", str(trace), "-o", str(file), *words]) == 0
    if file.suffix == ".parquet":
        rows = pyarrow.parquet.read_table(file).to_pylist()
    else:
        rows = list(csv.DictReader(file.read_text().splitlines()))
    found = {}
    for row in rows:
        value = None if row["value"] in ("", None) else float(row["value"])
        found.setdefault((row["name"], row["unit"]), {})[float(row["time_s"])] = value
    assert sum(map(len, found.values())) == len(rows)
    return found


def by_interval(value):
    """The interval that ends at t moves 4t - 4 bytes in 4 requests."""
    return approx({t: None if t == 102 else value(t) for t in TIMES[1:]})


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_rates_are_exported_for_each_interval(trace, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(reader, "_STEP_BYTES", 100)
    assert exported(trace, tmp_path / f"rates.{ending}", "--rates") == {
        ("moved", "B/s"): by_interval(lambda t: 2 * t - 2),
        ("requests", "events/s"): by_interval(lambda t: 2),
        ("absent", "B/s"): by_interval(lambda t: None),
        ("level", "W"): {2: 15, 4: 20},
    }


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_metrics_are_exported_for_each_interval(trace, tmp_path, ending):
    assert exported(trace, tmp_path / f"metrics.{ending}", "--metrics") == {
        ("bandwidth", "B/s"): by_interval(lambda t: 2 * t - 2),
        ("per_request", "B"): by_interval(lambda t: t - 1),
        ("volume", "kBytes/s"): by_interval(lambda t: (2 * t - 2) / 1000),
    }


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("export --rates -o x.json", 2, "--rates has no effect on the format perfetto"),
        ("export --metrics --format folded", 2, "--metrics has no effect on the format folded"),
        ("export --metrics --series level", 1, "--series"),
        ("plot --metrics --series requests", 1, "--series"),
        ("plot --size large", 2, "cannot read --size 'large'"),
        ("plot --size 1600x900", 2, "1.5 to 60 in. The units are in, cm, mm and px"),
        ("plot --size 0x10cm", 2, "3.81 to 152.4 cm"),
        ("plot --size 1.5x1.5 --series moved --series requests --start 1s", 2, "larger --size"),
    ],
)
def test_refusals_name_the_cause(trace, tmp_path, monkeypatch, capsys, words, status, cause):
    monkeypatch.chdir(tmp_path)
    assert main([*words.split(), str(trace)]) == status
    printed = capsys.readouterr()
    assert cause in printed.err and not printed.out and not list(tmp_path.iterdir())


def test_a_trace_without_formulas_has_no_metrics(tmp_path, capsys):
    with making(tmp_path) as maker:
        maker.series("x", [(0, 0), (1, 1)])
    assert main(["export", str(tmp_path), "--metrics"]) == 1 and "Record with -M" in capsys.readouterr().err


def test_a_plot_of_metrics_in_a_window(trace, tmp_path):
    assert main(["plot", str(trace), "--metrics", "--end", "50s", "-o", str(tmp_path / "plot.svg")]) == 0
    texts = {element.text for element in ElementTree.parse(tmp_path / "plot.svg").findall(".//{*}text")}
    assert texts >= {"bandwidth", "per_request", "volume", "kBytes/s", "Part of the trace: only up to 50 s."}
    assert not texts & {"moved", "requests", "level"}


def test_plots_have_the_size_that_was_asked_for(trace, tmp_path, capsys):
    assert main(["plot", str(trace), "--size", "254x127mm", "-o", str(tmp_path / "plot.pdf")]) == 0
    pdf = (tmp_path / "plot.pdf").read_bytes()
    box = re.search(rb"/MediaBox \[(.*?)\]", pdf)[1].split()
    assert pdf.startswith(b"%PDF") and list(map(float, box)) == approx([0, 0, 720, 360])
    assert main(["plot", str(trace), "--size", "803x402px", "-o", str(tmp_path / "plot.png")]) == 0
    assert imread(tmp_path / "plot.png").shape[:2] == (402, 803) and "a larger --size" in capsys.readouterr().err


def test_the_busiest_box_is_the_darkest_in_a_plot(tmp_path):
    """imc0 carries 10 kB/s. imc1 carries 3 kB/s, in bursts of 30 kB/s."""
    with making(tmp_path) as maker:
        for box, total in enumerate((lambda tick: 10 * tick, lambda tick: 30 * (tick // 10))):
            maker.series(f"x [package 0, imc{box}]", [(tick / 1000, total(tick)) for tick in range(15_001)])
    assert main(["plot", str(tmp_path), "-o", str(tmp_path / "plot.png")]) == 0
    image = imread(tmp_path / "plot.png")[:, 400:1200, :3]
    hottest = np.flatnonzero((np.abs(image * 255 - (112, 26, 117)).max(axis=2) < 4).all(axis=1))
    below = image[hottest[-1] + len(hottest) // 2]
    assert len(hottest) > 10 and 1.5 < below.sum(axis=1).min() <= below.sum(axis=1).max() < 2.9


def test_a_sum_over_hosts_reaches_the_peak_of_each(tmp_path):
    with making(tmp_path) as maker:
        maker.series("x", [(0, 0), (1, 10), (2, 20), (2.001, 1020), (3, 1030), (4, 1040)], host="n1")
        maker.series("x", [(time + 0.3, 10 * time) for time in range(5)], host="n2")
    curve = curve_of(read_trace(tmp_path)._results.data.series)
    step = np.argmax(curve.high)
    assert curve.high[step] == approx(1e6) and curve.edges[step] < 2.0005 < curve.edges[step + 1]


def test_no_call_is_lost_when_stretches_are_joined(tmp_path):
    starts = np.arange(2000) / 2000
    with making(tmp_path) as maker:
        maker.thread(*[("often", start, start + 1e-4) for start in starts], ("once", 7, 7 + 1e-7), ("often", 9, 10))
    results = read_trace(tmp_path)._results
    (activity,) = activities_of(results)
    found = presence_of((thread.entered() for thread in activity.threads.values()), results.data.span, 100)
    names = [activity.names[region] for region in found.region]
    stretches = sorted(zip(found.start * 10 / found.ticks, found.end * 10 / found.ticks, names, strict=True))
    near = {"abs": 0.005}
    assert stretches == [
        (0, approx(1, **near), "often"),
        (approx(7, **near), approx(7, **near), "once"),
        (approx(9, **near), 10, "often"),
    ]
