"""A ten-minute recording at 1 kHz: its memory, and how long it outlasts its command. `make bench` leaves it out."""

import subprocess
import tempfile
import time

from benchmarks.harness import UNCORE_TRACE, megabytes, print_table
from uncore_plugin import read_trace

MINUTES = 10


def main() -> None:
    selection = ["--simulate", "haswell-ep", "-M", "memory,llc", "--per-box", "-I", "1ms"]
    command = ["sh", "-c", f"sleep {60 * MINUTES}; date +%s.%N"]
    with tempfile.TemporaryDirectory() as folder:
        words = [UNCORE_TRACE, "record", *selection, "-o", folder, "--", *command]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
            memory = []
            for _ in range(MINUTES):
                time.sleep(59)
                memory.append(megabytes(process.pid, "VmRSS"))
            ended = float(process.communicate()[0])
        lag = time.time() - ended
        totals = read_trace(folder).totals
    row = len(totals), f"{totals[0].samples:,}", f"{memory[0]:.1f} MB", f"{max(memory):.1f} MB", f"{lag:.2f} s"
    print_table(
        ("Series", "Samples of each", "Resident after a minute", "Most after that", "Exit after the command"), [row]
    )


if __name__ == "__main__":
    main()
