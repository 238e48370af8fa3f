"""`record -g` beside `perf record -g`: the program's time, the reader's cost, the size of the result, and the time to
report on it. The argument is another `uncore-trace`, whose reader is then measured too."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from benchmarks.harness import UNCORE_TRACE, compile_c, cpu_seconds, print_table

ROUNDS, RUN_S = 9, 1
FAULT_PERIOD = 97
FAST_HERTZ, MANY_SAMPLES = 20_000, 400_000


def _recorders(folder: Path, call_graph: str, hertz: int) -> list[list[object]]:
    """Both sample by time and on page faults, with the same periods."""
    ours = ["-F", hertz, "-e", "page-faults", "-c", FAULT_PERIOD, "--force", "-o", folder / "trace"]
    events = f"cpu-clock/period={10**9 // hertz}/,page-faults/period={FAULT_PERIOD}/"
    return [
        [UNCORE_TRACE, "record", "--call-graph", call_graph, *ours, "--"],
        ["perf", "record", "-q", "-N", "--call-graph", call_graph, "-e", events, "-o", folder / "perf.data", "--"],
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


def _programs_time(folder: Path, call_graph: str) -> Iterator[tuple[str, ...]]:
    """The lost time of a program that only reads the clock is far steadier than the time of one that works."""
    clock_reader, faulting = (
        compile_c(name, folder, "-fno-omit-frame-pointer") for name in ("busy_loop", "fault_loop")
    )
    ways, work = [[], *_recorders(folder, call_graph, 997)], RUN_S * 200 / float(_run(faulting, 200))
    timers: dict[str, Callable[[list[object]], float]] = {
        "that only computes": lambda way: 1 / (1 - float(_run(*way, clock_reader, RUN_S))),
        "with page faults": lambda way: float(_run(*way, faulting, work)),
    }
    for label, timer in timers.items():
        alone, ours, perf = map(median, zip(*(list(map(timer, ways)) for _ in range(ROUNDS)), strict=True))
        yield _row(f"A program {label}, `{call_graph}`", ours / alone, perf / alone, "of its own time")


def _reader_us(recorder: list[object], program: list[object]) -> float:
    """The recorder's CPU time for a `dwarf` sample, in a steady second at the fast rate."""
    with subprocess.Popen(
        list(map(str, [*recorder, *program])), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        time.sleep(1)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        before = cpu_seconds(process.pid), sum(map(cpu_seconds, children))
        time.sleep(1)
        own, sampled = cpu_seconds(process.pid) - before[0], sum(map(cpu_seconds, children)) - before[1]
    return 1e6 * own / (sampled * FAST_HERTZ)


def _readers(folder: Path, program: list[object]) -> Iterator[tuple[str, ...]]:
    flags = ["record", "--call-graph", "dwarf", "-F", FAST_HERTZ, "-e", "major-faults", "-I", "1s", "--force"]
    recorders = {
        name: [command, *flags, "-o", folder / "trace", "--"]
        for name, command in (("uncore-trace", UNCORE_TRACE), *zip(sys.argv[1:], sys.argv[1:], strict=True))
    } | {"perf record, which only stores it": _recorders(folder, "dwarf", FAST_HERTZ)[1]}
    rounds = [[_reader_us(recorder, program) for recorder in recorders.values()] for _ in range(3)]
    costs = list(map(median, zip(*rounds, strict=True)))
    return ((name, f"{cost:.2f} us", f"{costs[0] / cost:.2f}") for name, cost in zip(recorders, costs, strict=True))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), list[tuple[str, ...]]()
        program = compile_c("call_tree", folder, "-g", "-fno-omit-frame-pointer")
        steps_a_second = 500 / float(_run(program, 500))
        print_table(("Reader", "A dwarf sample", "Ours over it"), _readers(folder, [program, 2 * steps_a_second]))
        for call_graph in ("fp", "dwarf"):
            rows += _programs_time(folder, call_graph)
            for recorder in _recorders(folder, call_graph, 997):
                _run(*recorder, program, 2 * steps_a_second)
            rows.append(_row(f"The result's size, `{call_graph}`", *_sizes(folder), "MB"))
        for recorder in _recorders(folder, "fp", FAST_HERTZ):
            _run(*recorder, program, MANY_SAMPLES / FAST_HERTZ / (os.cpu_count() or 1) * steps_a_second)
        samples = _run("perf", "script", "-i", folder / "perf.data", "-F", "tid", "-G").count("\n")
        reports = [UNCORE_TRACE, "report", folder / "trace"], ["perf", "report", "--stdio", "-i", folder / "perf.data"]
        times = [min(_seconds(*command) for _ in range(3)) for command in reports]
        rows.append(_row(f"A report on about {samples / 1e6:.1f} million samples", *times, "s"))
    print_table(("", "uncore-trace", "perf", "Ratio"), rows)


if __name__ == "__main__":
    main()
