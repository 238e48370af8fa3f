"""Runs on the emulated Xeon, and prints what it saw as JSON."""

import json
import os
import sys
import time
from pathlib import Path

from uncore_plugin import Counters, Session, UncoreError

CHANNEL_IDS = (0x2FB0, 0x2FB1, 0x2FB4, 0x2FB5, 0x2FD0, 0x2FD1, 0x2FD4, 0x2FD5)
CHANNELS = [
    device / "config"
    for device in Path("/sys/bus/pci/devices").iterdir()
    if int((device / "device").read_text(), 16) in CHANNEL_IDS
]
seen = {}


def registers(start, end):
    found = []
    for channel in CHANNELS:
        with open(channel, "rb", 0) as config:
            found.append(os.pread(config.fileno(), end - start, start))
    return found


def moving_channels():
    before = registers(0xA0, 0xC0)
    time.sleep(0.1)
    return sum(old != new for old, new in zip(before, registers(0xA0, 0xC0), strict=True))


def enabled_counters():
    return sum(bool(control & 1 << 22) for each in registers(0xD8, 0xE8) for control in memoryview(each).cast("I"))


def session(backend, name, **options):
    return Session(**{"metrics": "memory", **options}, backend=backend, interval="400ms", output=f"{backend}-{name}")


def work(running, name, seconds=2):
    with running.region(name):
        time.sleep(seconds)


def in_child(action, leave):
    if os.fork() == 0:
        action()
        leave(0)
    assert os.wait()[1] == 0


for backend in ("perf", "direct"):
    found = seen[backend] = {}
    with session(backend, "regions") as running:
        work(running, "setup")
        moving = [moving_channels()]
        running.pause()
        moving.append(moving_channels())
        running.resume()
        found["moving"] = [*moving, moving_channels()]
        work(running, "solve")
    enabled = found["enabled"] = {"close": enabled_counters()}

    try:
        with session(backend, "exception") as running, running.region("fails"):
            enabled["running"] = enabled_counters()
            raise KeyError
    except KeyError:
        enabled["exception"] = enabled_counters()

    def never_close(backend=backend):
        session(backend, "exit").start().region("open").__enter__()

    in_child(never_close, sys.exit)
    enabled["exit"] = enabled_counters()

    with session(backend, "first") as running:
        in_child(running.close, os._exit)
        try:
            second = session(backend, "second").start()
        except UncoreError as error:
            found["refusal"] = str(error)
            second = session("perf", "beside", metrics=None, events="uncore_ha/event=0x1,umask=0x3,name=ha/").start()
        with second:
            second.pause()
            second.resume()
            with running.region("first"):
                work(second, "second")
    enabled["two"] = enabled_counters()

    with Counters(metrics="memory", backend=backend) as counters:
        times = [time.monotonic()]
        for step in (counters.start, lambda: time.sleep(1), counters.stop):
            step()
            times.append(time.monotonic())
        value = counters.read().where(package=1)["memory_read_bytes"]
        found["counters"] = value / (times[3] - times[0]), value / (times[2] - times[1])
        counters.disable("memory")
        enabled["disable"] = enabled_counters()

print(json.dumps(seen))
