"""Reads our traces with OTF2's own tools, so that the engine's tests do not depend on our reader."""

import re
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median

import otf2

from support import BIN, ENVIRONMENT
from uncore_plugin.record.direct import simulator
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording
from uncore_plugin.record.storage import Output

# An event for each of the ten box types, by name: box, perf spelling, control, filters, instances on the emulated Xeon.
TEN_BOXES = {
    "ubox": ("uncore_ubox/event=0x42,umask=0x8,name=ubox/", 0x842, 0, [0]),
    "pcu": ("uncore_pcu/event=0x9,name=pcu/", 0x9, 0, [0]),
    "cbo": ("uncore_cbox/event=0x35,umask=0x1,filter_opc=0x182,name=cbo/", 0x135, 0x182 << 52, [0, 1]),
    "sbox": ("uncore_sbox/event=0x1b,umask=0x3,name=sbox/", 0x31B, 0, [0, 1, 2, 3]),
    "ha": ("uncore_ha/event=0x1,umask=0x3,name=ha/", 0x301, 0, [0, 1]),
    "imc": ("uncore_imc/event=0x4,umask=0x3,name=imc/", 0x304, 0, [0, 1, 4, 5]),
    "irp": ("uncore_irp/event=0x16,umask=0x1,name=irp/", 0x116, 0, [0]),
    "qpi": ("uncore_qpi/event=0x102,umask=0x8,name=qpi/", 0x200802, 0, [0, 1]),
    "r2pcie": ("uncore_r2pcie/event=0x13,umask=0x8,name=r2pcie/", 0x813, 0, [0]),
    "r3qpi": ("uncore_r3qpi/event=0x10,umask=0x1,name=r3qpi/", 0x110, 0, [0, 1]),
}
FIXED = {
    "ubox_clock": ("uncore_ubox/event=0xff,name=ubox_clock/", 1),
    "imc_clock": ("uncore_imc/event=0xff,name=imc_clock/", 4),
}
ALL_EVENTS = ",".join(entry[0] for entry in (*TEN_BOXES.values(), *FIXED.values()))


def samples(folder):
    """(seconds, raw value) pairs by member name, after `otf2-print -Werror` has accepted the trace."""
    anchor = str(Path(folder) / "traces.otf2")
    printed = subprocess.run(["otf2-print", "-Werror", "--silent", anchor], capture_output=True, text=True)
    assert printed.returncode == 0 and not printed.stderr, printed.stderr
    found = defaultdict(list)
    with otf2.reader.open(anchor) as trace:
        clock = trace.definitions.clock_properties
        for _, event in trace.events:
            if isinstance(event, otf2.events.Metric):
                for member, value in zip(event.metric.members, event.values, strict=True):
                    found[member.name].append(((event.time - clock.global_offset) / clock.timer_resolution, value))
    return dict(found)


def properties(folder):
    text = subprocess.check_output(["otf2-print", "-I", Path(folder) / "traces.otf2"], text=True)
    return dict(re.findall(r"Property name +UNCORE_TRACE::(\w+)\nProperty value +(.*)", text))


def rate(points):
    return (points[-1][1] - points[0][1]) / (points[-1][0] - points[0][0])


def steady_rate(points):
    """The median slope between samples half the run apart. On a busy host the emulator delays single readings."""
    return median(rate([early, late]) for early, late in zip(points, points[len(points) // 2 :], strict=False))


def increases(points):
    """Each interval's length and increase."""
    return [(t1 - t0, v1 - v0) for (t0, v0), (t1, v1) in pairwise(points)]


def simulated_rate(package, control, instances):
    """The rates that docs/commands.md states."""
    return sum(1e6 * (package + 1) * 1.05 ** ((control + instance) % 97) for instance in instances)


def wait_for(condition, seconds=60):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "timed out"
        time.sleep(0.005)


@contextmanager
def started(*words, **options):
    """The real command, running in the background."""
    command = [BIN / "uncore-trace", *map(str, words)]
    options = {"env": ENVIRONMENT, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def recording_of(plan, folder=None, others=(), **options):
    return Recording(plan, [CounterProducer(plan), *others], folder and Output(folder), **options)


@contextmanager
def simulated(recording):
    """Starts a recording, and gives its simulated packages."""
    before = set(simulator.running)
    recording.start()
    try:
        yield sorted(set(simulator.running) - before, key=lambda package: package.spaces[-1])
    finally:
        recording.stop()
