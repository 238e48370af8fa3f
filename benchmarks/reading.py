"""`read_trace` beside the `otf2` package's reader, on the same files. Each is the best of three."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import otf2

from benchmarks.made_up_traces import instrumented, recording
from uncore_plugin.api.trace import read_trace


def _ours(folder: Path) -> int:
    return sum(len(series.raw) for series in read_trace(folder).series)


def _theirs(folder: Path) -> int:
    """It only looks at each event, and keeps nothing."""
    with otf2.reader.open(str(folder / "traces.otf2")) as trace:
        return sum(len(event.values) for _, event in trace.events if isinstance(event, otf2.events.Metric))


def _best(read: Callable[[Path], int], folder: Path) -> tuple[float, int]:
    runs = []
    for _ in range(3):
        began = time.perf_counter()
        values = read(folder)
        runs.append((time.perf_counter() - began, values))
    return min(runs)


def main() -> None:
    print("| Trace | `otf2` reader | `read_trace` | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        cases = [
            ("Records of 240 values", recording(Path(scratch, "a"), 20_000, 240), 9_600_000, "values"),
            ("Records of 16 values", recording(Path(scratch, "b"), 100_000, 16), 3_200_000, "values"),
            (
                "Score-P's layout: calls, and a value a record",
                instrumented(Path(scratch, "c"), 400_000),
                400_000,
                "events",
            ),
        ]
        for name, folder, count, unit in cases:
            (slow, expected), (fast, found) = _best(_theirs, folder), _best(_ours, folder)
            assert found == expected
            rates = " | ".join(f"{count / seconds / 1e6:.3g} million {unit}/s" for seconds in (slow, fast))
            print(f"| {name} | {rates} | {slow / fast:.0f} |")


if __name__ == "__main__":
    main()
