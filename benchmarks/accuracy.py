"""The fit on the made-up programs of tests/scenarios.py and tests/counted_programs.py, whose true bytes are known.

The arguments are the numbers of programs with samples by count, of seeds for each scenario, and of drawn programs.
No constant was tuned on these seeds.
"""

import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from runpy import run_path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import print_table
from uncore_plugin import read_trace

SCENARIOS = run_path(str(Path(__file__).parent.parent / "tests" / "scenarios.py"))
COUNTED = run_path(str(Path(__file__).parent.parent / "tests" / "counted_programs.py"))
FIRST_SEED, FIRST_COUNTED_SEED = 50_000, 51_000


class _Run(NamedTuple):
    equal: float
    fitted: float
    held: list[bool]
    widths: list[float]
    worst_miss: float


def _run(name: str, seed: int) -> _Run:
    with tempfile.TemporaryDirectory() as folder:
        truth, trace = SCENARIOS["make"](name, Path(folder), seed), read_trace(folder)
        equal, fitted = (trace.report(attribution=method)["regions"] for method in ("equal", "fitted"))
    errors = (SCENARIOS["misplaced"](truth, SCENARIOS["summed"](rows, "estimate")) for rows in (equal, fitted))
    return _Run(*errors, *SCENARIOS["judge_bounds"](truth, fitted))


def _runs(name: str, seeds: range) -> list[_Run]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(_run, [name] * len(seeds), seeds))


def _held(runs: list[_Run]) -> str:
    held = [each for run in runs for each in run.held]
    return f"{sum(held)} of {len(held)}"


def _scenarios(seeds: range) -> Iterator[tuple[str, ...]]:
    for name in SCENARIOS["SCENARIOS"]:
        runs = _runs(name, seeds)
        worst = (f"{max(errors):.1%}" for errors in ([run.equal for run in runs], [run.fitted for run in runs]))
        yield f"`{name}`", *worst, f"{max(width for run in runs for width in run.widths):.0%}", _held(runs)


def _kind(program: Any) -> str:
    return (
        f"{'A' if np.isfinite(program.limit) else 'No'} limit, {'a' if '#burst' in program.demand else 'no'} neighbour"
    )


def _medians(kind: str, runs: list[_Run]) -> tuple[str, ...]:
    errors = (f"{median(errors):.1%}" for errors in ([run.equal for run in runs], [run.fitted for run in runs]))
    width, miss = median(width for run in runs for width in run.widths), max(run.worst_miss for run in runs)
    return kind, str(len(runs)), *errors, _held(runs), f"{width:.0%}", f"{miss:.1%}"


def _drawn(seeds: range) -> Iterator[tuple[str, ...]]:
    runs, kinds = _runs("drawn", seeds), [_kind(SCENARIOS["drawn"](np.random.default_rng(seed))) for seed in seeds]
    for kind in (*sorted(set(kinds)), "All"):
        yield _medians(kind, [run for run, own in zip(runs, kinds, strict=True) if kind in (own, "All")])
    yield _medians("Others, with a burst in each call", _runs("drawn_bursts", seeds[::3]))


def _counted_run(events: str, seed: int) -> tuple[Any, ...]:
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        truth = COUNTED["write"](COUNTED["drawn"](random, events), folder, random)
        return tuple(COUNTED["judge"](COUNTED["both_ways"](truth), read_trace(folder).report()["regions"]))


def _counted(seeds: range) -> Iterator[tuple[str, ...]]:
    for events in COUNTED["EVENTS"]:
        with ProcessPoolExecutor() as pool:
            misplaced, held, widest, miss = zip(*pool.map(_counted_run, [events] * len(seeds), seeds), strict=True)
        holding = f"{sum(map(sum, held))} of {sum(map(len, held))}"
        errors = (f"{figure:.1%}" for figure in (np.mean(misplaced), max(misplaced)))
        yield f"`{events}`", *errors, holding, f"{median(widest):.0%}", f"{max(miss):.1%}"


if __name__ == "__main__":
    counts = [*map(int, sys.argv[1:]), *(40, 5, 300)[len(sys.argv) - 1 :]]
    firsts = FIRST_COUNTED_SEED, FIRST_SEED, FIRST_SEED
    counted, each, drawn = (range(first, first + count) for first, count in zip(firsts, counts, strict=True))
    print_table(("Events", "Misplaced", "Worst", "Bounds hold", "Median width", "Worst miss"), _counted(counted))
    print_table(("Program", "Equal split", "Fit", "Widest bounds", "Bounds hold"), _scenarios(each))
    headers = ("Drawn programs", "Number", "Equal split", "Fit", "Bounds hold", "Median width", "Worst miss")
    print_table(headers, _drawn(drawn))
