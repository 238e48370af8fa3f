"""How long the command takes to answer, beside an interpreter that does nothing."""

import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.harness import UNCORE_TRACE, print_table

ROUNDS = 11


def _to_exit(*command: str) -> float:
    start = time.time()
    subprocess.run(command, check=True, capture_output=True)
    return time.time() - start


def _to_command(*selection: str) -> float:
    """The command starts after the first sample, so this is an upper bound."""
    with tempfile.TemporaryDirectory() as folder:
        command, start = [UNCORE_TRACE, "record", *selection, "-o", folder, "--", "date", "+%s.%N"], time.time()
        return float(subprocess.run(command, check=True, capture_output=True).stdout) - start


def main() -> None:
    cases = {
        "`python -c pass`": lambda: _to_exit(sys.executable, "-c", "pass"),
        "`--help`": lambda: _to_exit(UNCORE_TRACE, "--help"),
        "`record --help`": lambda: _to_exit(UNCORE_TRACE, "record", "--help"),
        "`record -e page-faults`, to the first sample": lambda: _to_command("-e", "page-faults"),
        "`record --simulate haswell-ep`, to the first sample": lambda: _to_command("--simulate", "haswell-ep"),
    }
    seconds = {name: median(case() for _ in range(ROUNDS)) for name, case in cases.items()}
    floor = next(iter(seconds.values()))
    rows = [(name, f"{each * 1000:.0f} ms", f"{each / floor:.1f}") for name, each in seconds.items()]
    print_table(("Call", "Time", "Over the bare interpreter"), rows)


if __name__ == "__main__":
    main()
