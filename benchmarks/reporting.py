"""Time and memory of whole commands on one and on ten million events, the interpreter's start included."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from benchmarks.made_up_traces import instrumented, measure, recording

_SIZES = (1_000_000, 10_000_000)


def main() -> None:
    print("| Trace | Command | 1 million events | 10 million events | Ratio of times |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        calls = [instrumented(Path(scratch, f"calls{size}"), size) for size in _SIZES]
        samples = [recording(Path(scratch, f"samples{size}"), size // 2, 2) for size in _SIZES]
        html = ("--html", Path(scratch, "report.html"))
        cases = [
            ("8 ranks in 100 regions, 4 series", calls, "report", ()),
            ("", calls, "report --html", html),
            ("", calls, "export to Perfetto", ("--format", "perfetto", "-o", os.devnull)),
            ("Samples only, 2 values each", samples, "report", ()),
            ("", samples, "report --html", html),
            ("", samples, "export to Parquet", ("--format", "parquet", "-o", os.devnull)),
        ]
        for name, folders, label, flags in cases:
            small, large = (measure(label.split()[0], folder, *flags) for folder in folders)
            figures = " | ".join(f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (small, large))
            print(f"| {name} | {label} | {figures} | {large[0] / small[0]:.1f} |")


if __name__ == "__main__":
    main()
