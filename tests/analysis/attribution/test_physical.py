"""No estimate is faster than the counter ever was, and the fit's residue is not shown as data."""

import numpy as np
import pytest
from pytest import approx

from analysis_support import by_region, making, ours
from support import uncore_trace
from uncore_plugin import read_trace


def counter(bursts, end, step=0.001):
    """A burst is (start, end, rate)."""
    ticks = np.arange(0, end, step)
    values = sum(rate * np.clip(ticks - start, 0, stop - start) for start, stop, rate in bursts)
    return list(zip(ticks.tolist(), np.round(values).astype(int).tolist(), strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_the_gaps_between_calls_get_no_more_than_their_time_allows(tmp_path, seed):
    """Each call of `touch` faults 1,000 pages in its first millisecond, however long it lasts."""
    random, now, calls = np.random.default_rng(seed), 0.01, []
    for _ in range(100):
        calls.append(("touch", now + 1e-5, now := now + random.uniform(0.002, 0.02)))
    with making(tmp_path) as maker:
        maker.thread(("main", 0.01, now, *calls))
        maker.series(
            "faults", counter([(start, start + 0.001, 1e6) for _, start, _ in calls], now + 0.01), unit="events"
        )
    trace = read_trace(tmp_path)
    rows = by_region(trace)
    assert rows["main"].estimate <= 100 * 1e-5 * trace.totals[0].peak_rate * 1.001
    assert rows["touch"].estimate == approx(100_000, rel=0.02)


def test_threads_that_are_in_a_brief_region_together_share_the_peak(tmp_path):
    """The power jumps in each interval in which the eight threads call `launch` for 20 µs."""
    starts = (np.arange(20) * 0.05 + 0.0104).tolist()
    with making(tmp_path) as maker:
        for _ in range(8):
            maker.thread(("main", 0.005, 1.1, *(("launch", start, start + 2e-5) for start in starts)))
        bursts = [(0, 1.2, 100e6), *((start - 4e-4, start + 6e-4, 50e6) for start in starts)]
        maker.series("energy", counter(bursts, 1.2), unit="J", exponent=-6)
    trace = read_trace(tmp_path)
    assert trace.totals[0].peak_rate == approx(150, rel=0.001)
    assert by_region(trace)["launch"].estimate_rate <= 150.2


def test_a_region_that_moves_nothing_has_nothing(tmp_path):
    random = np.random.default_rng(0)
    for name in ("a", "b"):
        edges = np.cumsum(random.integers(3, 30, 81)) / 1000
        calls = [("idle" if at % 2 else "touch", *edges[at : at + 2]) for at in range(80)]
        with making(tmp_path / name) as maker:
            maker.thread(*calls)
            bursts = [(start, end, 1e5) for region, start, end in calls if region == "touch"]
            maker.series("faults", counter(bursts, edges[-1] + 0.01), unit="events", about=ours())
        assert by_region(read_trace(tmp_path / name))["idle"].estimate == 0
    shown = uncore_trace("report", tmp_path / "a").stdout
    assert "total of the command" in shown and "Warning" not in shown
    shown = uncore_trace("diff", tmp_path / "a", tmp_path / "b").stdout
    by_faults = shown.partition("by the change in faults")[2].partition("\n\n")[0]
    assert "idle" not in by_faults and "1 with nothing of their own in either run" in by_faults


def test_calls_are_whole_where_two_packages_spend_equal_times(tmp_path):
    with making(tmp_path) as maker:
        for package in (0, 1):
            maker.thread(("solve", 0, 1), ("solve", 2, 3), package=package)
            maker.series(f"moved [package {package}]", counter([(0, 1, 100), (2, 3, 100)], 3.5, 0.1))
    lines = uncore_trace("report", tmp_path, "--all").stdout.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("  solve")][:2] == ["4", "4"]
