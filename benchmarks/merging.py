"""Merges made-up nodes, each with 2,000 samples of four series, while only 16 files may be open."""

from __future__ import annotations

import tempfile
from pathlib import Path

from benchmarks.made_up_traces import measure, recording
from uncore_plugin.api.trace import read_trace

_COUNTS, _SAMPLES, _MOST_FILES = (10, 100, 1000), 2000, 16


def main() -> None:
    print("| Nodes | `merge` | Its peak memory | `report` on the result |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        nodes = [recording(Path(scratch, f"node{n}"), _SAMPLES, 2, f"node{n}") for n in range(max(_COUNTS))]
        one = sum(each.total or 0 for each in read_trace(nodes[0], series="s0").totals)
        for count in _COUNTS:
            merged = Path(scratch, f"merged{count}")
            seconds, megabytes = measure("merge", *nodes[:count], "-o", merged, most_files=_MOST_FILES)
            reporting, _ = measure("report", merged, most_files=_MOST_FILES)
            assert read_trace(merged, series="s0").report()["nodes"][0]["total"] == count * one
            print(f"| {count:,} | {seconds:.2f} s | {megabytes:.0f} MB | {reporting:.2f} s |")


if __name__ == "__main__":
    main()
