"""Each kind of finding, on made-up runs that must raise it and that must not."""

import numpy as np
import pytest

from analysis_support import making, ours, report
from scenarios import GB, make
from support import uncore_trace

TICKS = np.arange(1001) / 100


def named(trace, *words):
    return {(each["kind"], each["region"]) for each in report(trace, *words)["findings"]}


def steady(maker, name, rate, **options):
    maker.series(name, [(time, round(rate * time)) for time in TICKS], **options)


def test_the_region_that_fills_the_channels_is_bound_and_those_beside_it_are_not(tmp_path):
    make("saturated", tmp_path, 3)
    assert named(tmp_path, "--peak", "40GB/s") == {("bandwidth_bound", "triad")}
    assert named(tmp_path, "--peak", "200 gb/s") == named(tmp_path) == set()
    assert uncore_trace("report", tmp_path, "--peak", "40GB/s").stdout.splitlines()[2].startswith("Finding: triad is")


def test_regions_that_cannot_be_told_apart_are_not_named(tmp_path):
    make("inseparable", tmp_path, 3)
    assert named(tmp_path, "--peak", "10GB/s") == {("bandwidth_bound", None)}


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("own_spin_wait", {("waiting", "poll")}),
        ("task_mix", set()),  # `hash` moves nothing either, but it is work
        pytest.param("imbalance", {("waiting", "MPI_Allreduce")}, marks=pytest.mark.long),
        pytest.param("transpose", set(), marks=pytest.mark.long),
        pytest.param("short_regions", set(), marks=pytest.mark.long),
        pytest.param("coupled_codes", {("socket_imbalance", None)}, marks=pytest.mark.long),
    ],
)
def test_waiting(tmp_path, scenario, expected):
    make(scenario, tmp_path, 3)
    assert named(tmp_path) == expected


@pytest.mark.parametrize(
    ("rates", "raised"), [((9.8, 0.1, 5, 5), True), ((5, 5.5, 0, 0), False), ((1e-3, 1e-5), False)]
)
def test_channels_without_dimms_or_traffic_are_not_uneven(tmp_path, rates, raised):
    with making(tmp_path) as maker:
        for box, rate in enumerate(rates):
            steady(maker, f"memory_read_bytes [package 0, imc{box}]", rate * GB)
    texts = [each["text"] for each in report(tmp_path)["findings"] if each["kind"] == "channel_imbalance"]
    assert ["imc0 carried 9.800 GB/s and imc1 carried 100.0 MB/s" in text for text in texts] == [True] * raised


@pytest.mark.parametrize(
    ("rates", "threads_on", "raised"),
    [
        ((30, 0.2), (0, 1), True),
        ((30, 0.2), (0, 0), False),
        ((30, 20), (0, 1), False),
        ((30, 3), (), True),
        ((30, 0.2), (), False),
    ],
)
def test_a_package_without_work_is_not_uneven(tmp_path, rates, threads_on, raised):
    with making(tmp_path) as maker:
        for package in threads_on:
            maker.thread(("solve", 0, 10), package=package)
        for package, rate in enumerate(rates):
            steady(maker, f"memory_read_bytes [package {package}]", rate * GB)
    assert named(tmp_path) == ({("socket_imbalance", None)} if raised else set())


@pytest.mark.parametrize("share", [0.5, 0.05])
@pytest.mark.parametrize("by", ["numa", "links"])
def test_remote_traffic(tmp_path, by, share):
    numa = {"numa_remote_read_bytes": share, "numa_local_read_bytes": 1 - share}
    links = {"interconnect_sent_bytes": share, "interconnect_received_bytes": share, "memory_read_bytes": 1}
    with making(tmp_path) as maker:
        for name, part in (numa if by == "numa" else links).items():
            steady(maker, f"{name} [package 0]", 20 * GB * part)
    found = [(each["kind"], "50%" in each["text"]) for each in report(tmp_path)["findings"]]
    assert found == [("remote_traffic", True)] * (share == 0.5)


@pytest.mark.long
def test_a_noted_limit_gives_shares_and_a_given_one_goes_before_it(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("solve", 0, 10))
        for name, rate in (("read", 30), ("write", 10)):
            about = ours(limit={"source": "nominal", "bandwidth": 50 * GB})
            steady(maker, f"memory_{name}_bytes [package 0]", rate * GB, about=about)
    (noted,), (given,) = (report(tmp_path, *words)["limits"] for words in ((), ("--peak", "160e9B/s")))
    assert (noted["source"], noted["share"], given["source"], given["share"]) == pytest.approx(
        ("nominal", 0.8, "given", 0.25)
    )
    assert "averaged 80% of the nominal limit of 50.00 GB/s" in uncore_trace("report", tmp_path).stdout
    shown = uncore_trace("report", tmp_path, "--all").stdout
    assert "40.00 GB/s       80%  50.00 GB/s  nominal" in shown and "70% of the nominal limit" in shown
    assert "so that is too low" in uncore_trace("report", tmp_path, "--peak", "20GB/s").stdout


def test_an_unknown_limit_is_not_guessed(tmp_path):
    with making(tmp_path) as maker:
        steady(
            maker, "memory_read_bytes [package 0]", 30 * GB, about=ours(limit={"source": "measured", "bandwidth": "x"})
        )
    assert (
        "limits" not in report(tmp_path) and "limit" not in uncore_trace("report", tmp_path).stdout.partition("\n")[2]
    )
    assert (
        "has no effect"
        in uncore_trace("report", tmp_path, "--series", "mem*", "--mode", "mem*=gauge", "--peak", "1GB/s").stdout
    )
    for peak in ("40", "0GB/s", "-1GB/s", "40GHz", "infGB/s"):
        assert "such as 40GB/s" in uncore_trace("report", tmp_path, f"--peak={peak}", status=2).stderr
