"""Programs to sample, and what a report says of their functions."""

import subprocess
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from support import TESTS, uncore_trace

LIVES = TESTS / "record" / "stacks" / "programs" / "lives.c"
FAULTS = TESTS / "faults.c"
OWN_FAULTS = ("-e", "page-faults", "--command-only", "-I", "1ms")
_BUILT = TemporaryDirectory()


@cache
def built(source, *flags):
    program = Path(_BUILT.name, "".join(flags).replace("/", "") or "plain", source.stem)
    program.parent.mkdir(exist_ok=True)
    subprocess.run(["gcc", "-O2", "-g", "-pthread", "-fopenmp", source, "-o", program, *flags], check=True)
    return program


def sample(folder, *command, flags=("-g",), **options):
    """Records, and has `otf2-print -Werror` accept the trace."""
    done = uncore_trace("record", *OWN_FAULTS, *flags, "-o", folder, "--", *command, **options)
    printed = subprocess.run(["otf2-print", "-Werror", "--silent", folder / "traces.otf2"], capture_output=True)
    assert printed.returncode == 0 and not printed.stderr, printed.stderr
    return done


def seconds(report, figure="exclusive_s"):
    found = Counter()
    for row in report["region_times"]:
        found[row["region"]] += row[figure]
    return found
