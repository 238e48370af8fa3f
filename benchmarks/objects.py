"""What `--objects` costs beside plain `profile`: small allocations, LAMMPS, and floods of recorded allocations."""

import ctypes.util
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.harness import UNCORE_TRACE, compile_c, print_table

ROUNDS, SMALL_BLOCKS, FLOODS = 9, 50_000_000, (250_000, 1_000_000, 2_000_000)
MELT = """lattice fcc 0.8442
region box block 0 20 0 20 0 20
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
run 200
"""


def _run(*command: object, **variables: str) -> str:
    words = list(map(str, command))
    return subprocess.run(words, check=True, capture_output=True, text=True, env=os.environ | variables).stdout


def _beside_plain(label: str, folder: Path, unit: str, timer: Callable[[Sequence[object]], float]) -> tuple[str, ...]:
    """The ratio is the median of the rounds' own ratios, as the machine's speed drifts."""
    plain = [UNCORE_TRACE, "profile", "--force", "-o", folder / "trace"]
    pairs = [(timer([*plain, "--objects", "--"]), timer([*plain, "--"])) for _ in range(ROUNDS)]
    ours, without = map(median, zip(*pairs, strict=True))
    return label, f"{ours:.3g} {unit}", f"{without:.3g} {unit}", f"{median(a / b for a, b in pairs):.3f}"


def _costs(folder: Path, loop: str) -> Iterator[tuple[str, ...]]:
    for name, library in (("glibc", ""), ("jemalloc", ctypes.util.find_library("jemalloc"))):
        if library is not None:

            def small(recorder: Sequence[object], library: str = library) -> float:
                return float(
                    _run(*recorder, "sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {library}" {loop} {SMALL_BLOCKS} 16')
                )

            yield _beside_plain(f"A small block, {name}", folder, "ns", small)
    if shutil.which("lmp") and shutil.which("mpirun"):
        (folder / "melt.in").write_text(MELT)
        command = ["mpirun", "--allow-run-as-root", "-n", 2, "lmp", "-in", folder / "melt.in", "-log", "none"]

        def lammps(recorder: Sequence[object]) -> float:
            return float(re.findall(r"Loop time of (\S+)", _run(*recorder, *command))[0])

        yield _beside_plain("LAMMPS on 2 ranks", folder, "s", lammps)


def _flood(folder: Path, loop: str, count: int) -> tuple[str, ...]:
    began = time.perf_counter()
    _run(
        UNCORE_TRACE,
        "record",
        "--objects",
        "-e",
        "page-faults",
        "--force",
        "-o",
        folder / "flood",
        "--",
        loop,
        count,
        20_000,
    )
    recorded = time.perf_counter()
    objects = json.loads(_run(UNCORE_TRACE, "report", folder / "flood", "--by", "object", "--json"))["objects"]
    reported, found = time.perf_counter(), max(each["allocations"] for each in objects)
    return f"{count:,}", f"{found:,}", f"{recorded - began:.2f} s", f"{reported - recorded:.2f} s"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        loop = compile_c("allocation_loop", folder, "-g")
        print_table(("", "With --objects", "Without", "Ratio"), _costs(folder, loop))
        print_table(
            ("Allocations", "In the report", "Run and trace", "Report"), (_flood(folder, loop, n) for n in FLOODS)
        )


if __name__ == "__main__":
    main()
