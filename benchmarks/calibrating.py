"""`calibrate` beside likwid-bench's loops of the same kind, on package 0."""

import json
import os
import re
import subprocess
import tempfile
from statistics import median

from benchmarks.harness import UNCORE_TRACE, print_table
from uncore_plugin._native.timed_loops import instruction_set
from uncore_plugin.machine.machine import discover

ROUNDS = 3
WIDTH = {"AVX-512": "avx512", "AVX2": "avx"}.get(instruction_set(), "sse")
PEERS = {
    "read": f"load_{WIDTH}",
    "copy": f"copy_mem_{WIDTH}",
    "triad": f"stream_mem_{WIDTH}" + "_fma" * (WIDTH == "avx"),
    "flops": f"peakflops_{WIDTH}" + "_fma" * (WIDTH != "sse"),
}


def _ours() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as state:
        command = [UNCORE_TRACE, "calibrate", "--json"]
        done = subprocess.run(command, env=os.environ | {"XDG_STATE_HOME": state}, check=True, capture_output=True)
    return json.loads(done.stdout)["packages"]["0"]


def _likwid(loop: str) -> float:
    cores = discover().topology.cores(0)
    size, label = (f"{16 * cores}kB", "MFlops/s") if loop == "flops" else (f"{max(1000, 64 * cores)}MB", "MByte/s")
    command = ["likwid-bench", "-t", PEERS[loop], "-w", f"S0:{size}:{cores}"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.findall(rf"^{label}:\s*(\S+)", text, re.MULTILINE)[0]) * 1e6


def main() -> None:
    rounds = [(_ours(), {loop: _likwid(loop) for loop in PEERS}) for _ in range(ROUNDS)]
    rows = []
    for loop, peer in PEERS.items():
        ours, theirs = (median(each[loop] for each in side) for side in zip(*rounds, strict=True))
        unit = "Gflop/s" if loop == "flops" else "GB/s"
        rows.append(
            (loop, f"{ours / 1e9:.1f} {unit}", f"`{peer}`", f"{theirs / 1e9:.1f} {unit}", f"{ours / theirs:.2f}")
        )
    print_table(("Loop", "`calibrate`", "likwid-bench", "Its rate", "Ratio"), rows)


if __name__ == "__main__":
    main()
