"""`stat` as a service: its memory and CPU time over many intervals. `make bench` leaves it out.

At 2 ms, three minutes have as many intervals as a day at 1 s.
"""

import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from urllib.request import ProxyHandler, build_opener

from benchmarks.harness import UNCORE_TRACE, cpu_seconds, megabytes, print_table


def measure(label: str, flags: Sequence[str], interval_s: float, seconds: float) -> tuple[str, ...]:
    """Standard output is a pipe that nobody reads. Each interval is scraped, up to ten a second."""
    words = [UNCORE_TRACE, "stat", "--simulate", "haswell-ep", "-I", f"{interval_s}s", "--listen", "0", *flags]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        url = next(found[1] for line in process.stderr if (found := re.search(r"serving (\S+)", line)))
        memory, client = [], build_opener(ProxyHandler({}))
        time.sleep(2)
        began, cpu = time.monotonic(), cpu_seconds(process.pid)
        while (elapsed := time.monotonic() - began) < seconds:
            client.open(url).read()
            memory.append(megabytes(process.pid, "VmRSS"))
            time.sleep(max(0.1, interval_s))
        share = (cpu_seconds(process.pid) - cpu) / elapsed
        process.terminate()
    early, late = max(memory[: len(memory) // 4]), max(memory)
    return (
        label,
        f"{elapsed / interval_s:,.0f}",
        f"{len(memory):,}",
        f"{early:.1f} MB",
        f"{late:.1f} MB",
        f"{share:.1%}",
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        textfile = ["--format", "prometheus", "-o", f"{folder}/uncore.prom"]
        print_table(
            ("Output", "Intervals", "Scrapes", "Resident in the first quarter", "Most in all", "Of one CPU"),
            [
                measure("`prometheus` every second", textfile, 1, 20),
                measure("`prometheus` every 2 ms", textfile, 0.002, 180),
                measure("`jsonl` every 2 ms, never read", ["--format", "jsonl"], 0.002, 60),
            ],
        )


if __name__ == "__main__":
    main()
