"""Bytes misplaced on the made-up programs of tests/scenarios.py, whose true bytes are known."""

import sys
import tempfile
from pathlib import Path
from runpy import run_path

from benchmarks.harness import print_table
from uncore_plugin import read_trace

SCENARIOS = run_path(str(Path(__file__).parent.parent / "tests" / "scenarios.py"))
SEEDS = range(int(sys.argv[1]) if len(sys.argv) > 1 else 5)


def _row(name: str) -> tuple[str, ...]:
    errors, equal, widths, held = [], [], [], []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            truth = SCENARIOS["make"](name, Path(folder), seed)
            rows = read_trace(folder).report()["regions"]
        figures = ("estimate", "exclusive", "estimate_low", "estimate_high")
        estimate, split, low, high = (SCENARIOS["summed"](rows, figure) for figure in figures)
        total = sum(truth.values())
        errors.append(SCENARIOS["misplaced"](truth, estimate))
        equal.append(SCENARIOS["misplaced"](truth, split))
        widths += [(high[region] - low[region]) / total for region in estimate]
        held += [low[region] <= amount <= high[region] for region, amount in truth.items() if amount > 0.05 * total]
    return f"`{name}`", f"{max(equal):.1%}", f"{max(errors):.1%}", f"{max(widths):.0%}", f"{sum(held)} of {len(held)}"


if __name__ == "__main__":
    print_table(("Program", "Equal split", "Fit", "Widest bounds", "Bounds hold"), map(_row, SCENARIOS["SCENARIOS"]))
