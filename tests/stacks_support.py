"""Programs to sample, and what a report says of their functions."""

import mmap
import struct
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from support import TESTS, uncore_trace
from uncore_plugin._native.sample_ring import SampleRing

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


def record_of(kind, body):
    """As the kernel writes it, in user mode."""
    body += bytes(-len(body) % 8)
    return struct.pack("=IHH", kind, 2, 8 + len(body)) + body


def sample_record(event_id, pid, time, address, *words):
    """`words` follow the instruction, the task, the time, the data address and the CPU."""
    return record_of(9, struct.pack(f"=QQIIQQQ{len(words)}Q", event_id, address, pid, pid, time, 0, 0, *words))


def mapping_record(pid, start, size, path, time=0):
    name = bytes(path) + bytes(8 - len(bytes(path)) % 8)
    body = struct.pack("=IIQQQ24xII", pid, pid, start, size, 0, 5, 2) + name
    return record_of(10, body + struct.pack("=IIQQQ", pid, pid, time, 0, 0))


class FilledRing:
    """A ring in a file, which a test fills in place of the kernel."""

    HEAD, TAIL = 1024, 1032

    def __init__(self, size=2**18, sample_bytes=512, most_backlog=2**24):
        self._file, self._size, self._head = TemporaryFile(), size, 0  # noqa: SIM115
        self._file.truncate(mmap.PAGESIZE + size)
        self._memory = mmap.mmap(self._file.fileno(), 0)
        self.ring = SampleRing(self._file.fileno(), size, sample_bytes, most_backlog)
        self._file.close()

    def write(self, record):
        """Return whether it fitted."""
        if self._head + len(record) - struct.unpack_from("Q", self._memory, self.TAIL)[0] > self._size:
            return False
        start = mmap.PAGESIZE + self._head % self._size
        first = min(len(record), len(self._memory) - start)
        self._memory[start : start + first] = record[:first]
        self._memory[mmap.PAGESIZE : mmap.PAGESIZE + len(record) - first] = record[first:]
        self._head += len(record)
        struct.pack_into("Q", self._memory, self.HEAD, self._head)
        return True


AS_USER = (
    "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search"
)
"""Reading the installation may need a right that the user lacks. That one has no bearing on perf_event."""
