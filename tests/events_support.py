"""Machines for the tests of spellings and metrics. The sysfs files are as Linux 6.1 writes them."""

import json
from functools import cache

from support import SHARED_DATA
from uncore_plugin.events.spellings.resolve import resolve
from uncore_plugin.events.target import paper_target
from uncore_plugin.machine.chips import load_chip
from uncore_plugin.machine.machine import discover

INTEL_EVENTS = SHARED_DATA / "intel-events"
INTEL_FOLDERS = {
    "haswell-ep": "HSX", "broadwell-ep": "BDX", "skylake-sp": "SKX", "cascade-lake": "CLX", "icelake-sp": "ICX",
    "sapphire-rapids": "SPR", "emerald-rapids": "EMR", "granite-rapids": "GNR",
}  # fmt: skip
PLAIN = {
    "event": "config:0-7",
    "umask": "config:8-15",
    "edge": "config:18",
    "inv": "config:23",
    "thresh": "config:24-31",
}
MIB = ("6.103515625e-5", "MiB")
JOULES = ("2.3283064365386962890625e-10", "Joules")


@cache
def paper(chip, event_dir=None):
    return paper_target(discover(), load_chip(chip), event_dir)


def event(text, chip="haswell-ep", event_dir=None):
    (found,) = resolve(paper(chip, event_dir), text).events
    return found


@cache
def intel_rows(chip):
    files = sorted((INTEL_EVENTS / INTEL_FOLDERS[chip] / "events").glob("*.json"))
    return {row["EventName"].upper(): row for path in files for row in json.loads(path.read_text())["Events"]}


def intel_config(chip, row):
    """The control that one of Intel's rows stands for."""

    def number(key):
        return int(row.get(key, "0"), 16)

    if row["Counter"] == "FIXED":
        return 0xFF
    classes = number("FCMask") << (44 if chip in ("skylake-sp", "cascade-lake") else 48)
    upper = number("PortMask") << 36 | classes or number("UMaskExt") << 32
    return number("EventCode") | number("UMask") << 8 | number("ExtSel") << 21 | upper


class Tree:
    """A root folder with two packages of one CPU each."""

    def __init__(self, root, model=0xFE, vendor="GenuineIntel", family=6, stepping=0, flags="fpu"):
        self.root, self.types = root, iter(range(10, 1000))
        self.write(
            "proc/cpuinfo",
            f"vendor_id : {vendor}\ncpu family : {family}\nmodel : {model}\nstepping : {stepping}\nflags : {flags}",
        )
        for cpu in range(2):
            self.write(f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id", cpu)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
        return self

    def pmu(self, name, formats=PLAIN, events=(), cpumask="0,1", number=None):
        folder = f"sys/bus/event_source/devices/{name}"
        self.write(f"{folder}/type", number or next(self.types))
        if cpumask:
            self.write(f"{folder}/cpumask", cpumask)
        for term, bits in formats.items():
            self.write(f"{folder}/format/{term}", bits)
        for alias, details in dict(events).items():
            for suffix, text in zip(("", ".scale", ".unit"), details, strict=False):
                self.write(f"{folder}/events/{alias}{suffix}", text)
        return self

    def channels(self, numbers, read="event=0x04,umask=0x03", write="event=0x04,umask=0x0c"):
        for number in numbers:
            self.pmu(f"uncore_imc_{number}", events={"cas_count_read": (read, *MIB), "cas_count_write": (write, *MIB)})
        return self

    def power(self, *domains):
        codes = {"pkg": 2, "ram": 3}
        events = {f"energy-{domain}": (f"event={codes[domain]:#04x}", *JOULES) for domain in domains}
        return self.pmu("power", {"event": "config:0-7"}, events)

    @property
    def machine(self):
        return discover(self.root)


def ice_lake(root):
    """The 88 uncore PMUs of a real server."""
    tree = Tree(root, 0x6A).channels(range(12), "event=0x04,umask=0x0f", "event=0x04,umask=0x30")
    for name in (SHARED_DATA / "sysfs/icelake-sp-2s-8375c.pmu-names.txt").read_text().split():
        if name.startswith("uncore_imc_free"):
            tree.pmu(name, events={"read": ("event=0xff,umask=0x20", *MIB)})
        elif name.startswith("uncore_cha"):
            tree.pmu(name, PLAIN | {"umask": "config:8-15,32-57"})
        elif name.startswith("uncore_") and not name.startswith("uncore_imc"):
            tree.pmu(name)
    return tree
