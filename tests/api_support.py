"""Workloads with known counts, and traces as the `otf2` package and otf2-print see them."""

import mmap
import os
import subprocess
import sys
import textwrap
import threading
from collections import defaultdict
from pathlib import Path

import otf2

from support import ENVIRONMENT, TESTS

FAULTS = "page-faults:u"
SPIN_SOURCE = "void spin(long n) { for (volatile long i = 0; i < n; i++); }\nint main(void) { spin(4e8); }\n"


def touch(pages):
    """Causes one page fault a page. Returns the first page's address."""
    import ctypes

    with mmap.mmap(-1, pages * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for page in range(pages):
            memory[page * mmap.PAGESIZE] = 1
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def in_threads(*functions, names=None):
    threads = [threading.Thread(target=function) for function in functions]
    for thread, name in zip(threads, names or (), strict=False):
        thread.name = name
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def python(source, folder, status=0):
    """Runs a program in `folder`, with `Session`, `Counters` and `touch` at hand."""
    prelude = "import os, sys, time\nfrom uncore_plugin import *\nfrom api_support import touch\n"
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(source)],
        cwd=folder, capture_output=True, text=True, env={**ENVIRONMENT, "PYTHONPATH": os.fspath(TESTS)},
    )  # fmt: skip
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def events_of(folder):
    """By location: (time, `+region`, `-region`, or a dict of values). otf2-print must accept the trace too."""
    anchor = str(Path(folder) / "traces.otf2")
    checked = subprocess.run(["otf2-print", "-Werror", "--silent", anchor], capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    found = defaultdict(list)
    with otf2.reader.open(anchor) as trace:
        for location, event in trace.events:
            if isinstance(event, otf2.events.Metric):
                what = {member.name: value for member, value in zip(event.metric.members, event.values, strict=True)}
            else:
                what = ("+" if isinstance(event, otf2.events.Enter) else "-") + event.region.name
            found[location.name].append((event.time, what))
        clock = trace.definitions.clock_properties
        for location in trace.definitions.locations:
            assert location.number_of_events == len(found[location.name])
    for time, _ in (event for events in found.values() for event in events):
        assert clock.global_offset <= time <= clock.global_offset + clock.trace_length
    return found


def steps_of(folder):
    """By thread: its entries and exits, as one string."""
    steps = {name: [what for _, what in events if isinstance(what, str)] for name, events in events_of(folder).items()}
    return {name: " ".join(each) for name, each in steps.items() if each}


def inclusive(trace, series=FAULTS):
    return {row.region: row.inclusive for row in trace.regions if row.series == series}


def build_spin(folder, *flags):
    """A file with the function `spin`, and that function's offsets in it, by binutils."""
    path = folder / f"spin{''.join(flags)}"
    subprocess.run(
        ["cc", "-O1", "-fno-inline", *flags, "-xc", "-", "-o", path], input=SPIN_SOURCE, text=True, check=True
    )
    listing = subprocess.check_output(["objdump", "-dF", "--disassemble=spin", path], text=True)
    start = int(listing.split("<spin> (File Offset: ")[1].split(")")[0], 16)
    symbols = [line.split() for line in subprocess.check_output(["nm", "-S", path], text=True).splitlines()]
    size = next(int(fields[1], 16) for fields in symbols if fields[-1] == "spin")
    return path, range(start, start + size)
