"""`record -g` beside `perf record -g`: the program's time, the size of the result, and the time to report on it."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import UNCORE_TRACE, compile_c, print_table

ROUNDS = 5
RUN_S = 2
FAST_HERTZ, MANY_SAMPLES = 20_000, 1_000_000


def _recorders(folder: Path, call_graph: str, hertz: int) -> list[list[object]]:
    """Ours also reads a counter, at `record`'s default interval."""
    sampling = ["--call-graph", call_graph, "-F", hertz]
    return [
        [UNCORE_TRACE, "record", *sampling, "-e", "page-faults", "--force", "-o", folder / "trace", "--"],
        ["perf", "record", "-q", "-N", *sampling, "-o", folder / "perf.data", "--"],
    ]


def _run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def _sizes(folder: Path) -> tuple[float, float]:
    ours = sum(path.stat().st_size for path in (folder / "trace").rglob("*") if path.is_file())
    return ours / 1e6, (folder / "perf.data").stat().st_size / 1e6


def _seconds(*command: object) -> float:
    began = time.perf_counter()
    _run(*command)
    return time.perf_counter() - began


def _row(label: str, ours: float, perf: float, unit: str) -> tuple[str, ...]:
    return label, f"{ours:.3f} {unit}", f"{perf:.3f} {unit}", f"{ours / perf:.3f}"


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        program = compile_c("call_tree", folder, "-g", "-fno-omit-frame-pointer")
        clock_reader = compile_c("busy_loop", folder, "-fno-omit-frame-pointer")
        steps_a_second = 500 / float(_run(program, 500))
        for call_graph in ("fp", "dwarf"):
            ways = [[], *_recorders(folder, call_graph, 997)]
            runs = [[float(_run(*way, clock_reader, RUN_S)) for way in ways] for _ in range(ROUNDS)]
            alone, ours, perf = (median(1 / (1 - lost) for lost in each) for each in zip(*runs, strict=True))
            rows.append(_row(f"The program's time, {call_graph}", ours / alone, perf / alone, "of its own"))
            for recorder in ways[1:]:
                _run(*recorder, program, RUN_S * steps_a_second)
            rows.append(_row(f"The result's size, {call_graph}", *_sizes(folder), "MB"))
        for recorder in _recorders(folder, "fp", FAST_HERTZ):
            _run(*recorder, program, MANY_SAMPLES / FAST_HERTZ / (os.cpu_count() or 1) * steps_a_second)
        samples = _run("perf", "script", "-i", folder / "perf.data", "-F", "tid", "-G").count("\n")
        reports = [UNCORE_TRACE, "report", folder / "trace"], ["perf", "report", "--stdio", "-i", folder / "perf.data"]
        times = [min(_seconds(*command) for _ in range(3)) for command in reports]
        rows.append(_row(f"A report on about {samples / 1e6:.1f} million samples", *times, "s"))
        rows.append(_row("Their size", *_sizes(folder), "MB"))
    print_table(("", "uncore-trace", "perf", "Ratio"), rows)


if __name__ == "__main__":
    main()
