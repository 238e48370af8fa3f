"""The fit, on made-up programs whose true bytes are known."""

import re
from statistics import fmean, median

import pytest

from scenarios import SCENARIOS, judge_bounds, make, misplaced, summed
from uncore_plugin import read_trace

EASY = ("imbalance", "own_spin_wait", "task_mix", "short_regions", "coupled_codes")
MOST_MISPLACED = dict.fromkeys([*EASY, "transpose", "growing", "long_steps", "late_counts"], 0.02) | {
    "many_regions": 0.04,
    "multigrid": 0.05,
    "uneven_ranks": 0.05,
    "coarse_samples": 0.05,
    "saturated": 0.08,
    "choked": 0.10,
    "neighbour": 0.10,
    "inseparable": 0.5,
}
QUICK = ("imbalance", "coupled_codes", "multigrid", "choked", "neighbour", "inseparable", "growing", "late_counts")
CASES = [
    pytest.param(name, seed, marks=[] if name in QUICK and seed == 11 else [pytest.mark.long])
    for name in SCENARIOS
    for seed in (11, 12)
]


@pytest.mark.parametrize(("name", "seed"), CASES)
def test_the_bytes_land_on_the_regions_that_moved_them(tmp_path, name, seed):
    truth = make(name, tmp_path, seed)
    report, total = read_trace(tmp_path).report(), sum(truth.values())
    estimate, low, high = (summed(report["regions"], f"estimate{end}") for end in ("", "_low", "_high"))
    assert misplaced(truth, estimate) <= MOST_MISPLACED[name]
    large = [region for region, amount in truth.items() if amount > 0.05 * total]
    assert large and [region for region in large if not low[region] <= truth[region] <= high[region]] == []
    warnings = " ".join(report["warnings"])
    if name in EASY:
        assert max(high[region] - low[region] for region in estimate) <= 0.15 * total and "cannot" not in warnings
    if name == "inseparable":
        assert re.search("cannot separate (decoder, reader|reader, decoder).*What would help", warnings)
    assert ("another program" in warnings) == (name == "neighbour")


@pytest.mark.parametrize("seeds", [range(500, 504), pytest.param(range(504, 540), marks=pytest.mark.long)])
def test_the_bounds_hold_on_drawn_programs(tmp_path, seeds):
    judged = []
    for seed in seeds:
        truth = make("drawn", tmp_path / str(seed), seed)
        judged.append(judge_bounds(truth, read_trace(tmp_path / str(seed)).report()["regions"]))
    assert fmean(held for each in judged for held in each.held) >= 0.95
    assert max(each.worst_miss for each in judged) <= 0.02
    assert median(width for each in judged for width in each.widths) < 0.25


@pytest.mark.parametrize("seeds", [range(700, 703), pytest.param(range(703, 730), marks=pytest.mark.long)])
def test_a_burst_in_each_call_is_not_booked_on_the_region_beside_it(tmp_path, seeds):
    errors, misses = [], []
    for seed in seeds:
        truth = make("drawn_bursts", tmp_path / str(seed), seed)
        rows = read_trace(tmp_path / str(seed)).report()["regions"]
        errors.append(misplaced(truth, summed(rows, "estimate")))
        misses.append(judge_bounds(truth, rows).worst_miss)
    assert max(misses) <= 0.02
    assert len(seeds) < 20 or median(errors) <= 0.1
