"""What sampling costs, beside a bare C loop, perf stat and, if it is on PATH, lo2s. Needs system-wide counters."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.harness import UNCORE_TRACE, compile_c, cpu_seconds, print_table
from uncore_plugin import read_trace

EVENTS = {
    "page-faults": 2, "context-switches": 3, "cpu-migrations": 4, "minor-faults": 5, "major-faults": 6,
    "alignment-faults": 7, "emulation-faults": 8, "cpu-clock": 0,
}  # fmt: skip
ROUNDS, WARM_UP_S, WINDOW_S = 9, 0.5, 1.6


@dataclass
class Tool:
    command: Callable[[int, list[str], Path], list[str]]
    """From the interval in microseconds, the events and the output."""
    delivered: Callable[[int, Path, str], float]
    """The share of its ticks, from the interval, the output and what it printed."""


def _from_trace(interval_us: int, output: Path, printed: str) -> float:
    times = [series.time for series in read_trace(output).series if series.name in EVENTS]
    return min((len(each) - 2) / max(int((each[-1] - each[0]) * 1e6 / interval_us), 1) for each in times)


def _from_perf(interval_us: int, output: Path, printed: str) -> float:
    times = sorted({float(found) for found in re.findall(r"^ *(\d+\.\d+),", output.read_text(), re.MULTILINE)})
    return (len(times) - 1) / ((times[-1] - times[0]) * 1e6 / interval_us)


def _ours(*flags: str) -> Tool:
    def command(interval_us: int, events: list[str], output: Path) -> list[str]:
        return [UNCORE_TRACE, "record", *flags, "-e", ",".join(events), "-I", f"{interval_us}us", "-o", str(output)]

    return Tool(command, _from_trace)


def _loop(*program: str) -> Tool:
    return Tool(
        lambda us, events, _: [*program, str(us * 1000), *(str(EVENTS[event]) for event in events)],
        lambda us, _, printed: int(printed.split()[0]) / int(printed.split()[1]),
    )


def _tools(folder: Path) -> dict[str, Tool]:
    bare = compile_c("bare_loop", folder)
    tools = {
        "bare loop": _loop(bare),
        "bare loop, one thread": _loop("env", "ONE_THREAD=1", bare),
        "uncore-trace": _ours(),
        "perf stat": Tool(
            lambda us, events, out: [
                "perf",
                "stat",
                "-a",
                "-x,",
                f"-I{us // 1000}",
                f"-e{','.join(events)}",
                f"-o{out}",
            ],
            _from_perf,
        ),
        "lo2s": Tool(
            lambda us, events, out: [
                *("lo2s", "-a", "--no-instruction-sampling", "-o", str(out)),
                *("--userspace-readout-interval", str(us // 1000)),
                *(f"--userspace-metric-event={event}" for event in events),
            ],
            _from_trace,
        ),
    }
    return {name: tool for name, tool in tools.items() if name != "lo2s" or shutil.which("lo2s")}


def _run(tool: Tool, interval_us: int, events: list[str], load: str | None = None) -> tuple[float, float]:
    """CPU microseconds a delivered tick, or with a `load` the share of its time that it lost; and ticks delivered."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output")
        command = tool.command(interval_us, events, output)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
            time.sleep(WARM_UP_S)
            cpu, start = cpu_seconds(process.pid), time.monotonic()
            lost = float(subprocess.check_output([load, str(WINDOW_S)])) if load else time.sleep(WINDOW_S)
            busy = (cpu_seconds(process.pid) - cpu) / (time.monotonic() - start)
            process.send_signal(signal.SIGINT)
            printed = process.communicate()[0]
        delivered = tool.delivered(interval_us, output, printed)
    return busy * interval_us / delivered if lost is None else lost, delivered


def _compare(
    tools: dict[str, Tool], interval_us: int, events: list[str], load: str | None = None, rounds: int = ROUNDS
) -> dict[str, tuple[float, float]]:
    """The tools take turns, and each figure is the median of the rounds."""
    results = [{name: _run(tool, interval_us, events, load) for name, tool in tools.items()} for _ in range(rounds)]
    return {name: (median(r[name][0] for r in results), median(r[name][1] for r in results)) for name in tools}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tools, events = _tools(Path(scratch)), list(EVENTS)
        fast = {name: tools[name] for name in ("bare loop", "uncore-trace")}
        print(f"{len(events)} software events on each of {os.cpu_count()} CPUs.\n")
        rows = []
        for interval_us, contenders in ((1000, tools), (100, fast)):
            found = _compare(contenders, interval_us, events)
            rows += [
                (
                    f"{1000 // interval_us} kHz",
                    name,
                    f"{cpu:.1f} us",
                    f"{found['uncore-trace'][0] / cpu:.2f}",
                    f"{share:.1%}",
                )
                for name, (cpu, share) in found.items()
            ]
        print_table(("Rate", "Tool", "CPU time a tick", "Ours over it", "Ticks delivered"), rows)

        load = compile_c("busy_loop", Path(scratch))
        idle = median(float(subprocess.check_output([load, "1"])) for _ in range(ROUNDS))
        timer = _loop(compile_c("timer_loop", Path(scratch)))
        loops = {"bare loop, one thread": tools["bare loop, one thread"], "kernel timer": timer}
        found = _compare(fast | loops, 100, events, load)
        rows = [
            (name, f"{lost - idle:.1%}", f"{(lost - idle) / (found['bare loop'][0] - idle):.2f}", f"{share:.1%}")
            for name, (lost, share) in found.items()
        ]
        print_table(("At 10 kHz", "Time taken from a busy application", "Over the bare loop", "Ticks delivered"), rows)

        witness = Tool(timer.command, lambda us, _, printed: float(printed.split()[2]))
        shares = sorted(_run(witness, 100, events)[1] for _ in range(ROUNDS))
        row = ("kernel timer", f"{shares[0]:.0%} to {shares[-1]:.0%}")
        print_table(("At 10 kHz on idle CPUs", "Share of the time in which its counters ran"), [row])

        rows = []
        for interval_us, contenders in ((28, fast), (20, fast), (10, {"uncore-trace --spin": _ours("--spin")})):
            for name, (_, share) in _compare(contenders, interval_us, events[:1], rounds=3).items():
                rows.append((name, f"{1000 / interval_us:.1f} kHz", f"{share * 1000 / interval_us:.1f} kHz"))
        print_table(("One event", "Asked", "Sustained"), rows)


if __name__ == "__main__":
    main()
