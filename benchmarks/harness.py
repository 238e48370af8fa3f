"""What the sampler's benchmarks share."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

UNCORE_TRACE = str(Path(sys.executable).with_name("uncore-trace"))


def compile_c(name: str, folder: Path, *flags: str) -> str:
    source = Path(__file__).with_name(f"{name}.c")
    subprocess.run(["cc", "-O2", "-pthread", *flags, "-o", folder / name, source], check=True)
    return str(folder / name)


def cpu_seconds(pid: int | str) -> float:
    """User and system time of all of a process's threads, by the scheduler's own nanoseconds."""
    total = 0
    for path in Path(f"/proc/{pid}/task").glob("*/schedstat"):
        with suppress(OSError):
            total += int(path.read_text().split()[0])
    return total / 1e9


def megabytes(pid: int | str, field: str) -> float:
    """`VmRSS` or its peak, `VmHWM`."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
