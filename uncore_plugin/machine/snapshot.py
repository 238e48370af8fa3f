"""The files that describe a machine's PMUs and topology, and the form that each must have.

Only what is listed here leaves a machine in a report, and only that is taken out of one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from uncore_plugin.machine.boxes import pci_functions, register_map
from uncore_plugin.machine.chips import IDENTITY_KEYS
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.powercap import ZONES
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.machine.vendors import vendors

_NAME = r"\w[\w.:-]{0,89}"  # short enough for a plain tar header
_PMU = rf"sys/bus/event_source/devices/{_NAME}"
_PCI = r"sys/bus/pci/devices/[0-9a-f]{4,5}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_TEXT = r"[ -~]{0,200}"
_NUMBER = r"-?\d{1,19}"
_CPUS = r"(\d{1,4}(-\d{1,4})?(,\d{1,4}(-\d{1,4})?)*)?"
_TERM = r" ?\w+(=(0x[0-9a-fA-F]{1,16}|\d{1,19}|\?))?"
_FORMS = {
    "proc/cpuinfo": rf"{_TEXT}(\n{_TEXT}){{0,20}}",
    "proc/sys/kernel/osrelease": r"[\d.]{1,20}",
    rf"sys/module/{_NAME}/initstate": _TEXT,
    "sys/devices/system/cpu/online": _CPUS,
    r"sys/devices/system/cpu/cpu\d{1,4}/topology/(physical_package_id|die_id|core_id)": _NUMBER,
    rf"{_PMU}/type": r"\d{1,10}",
    rf"{_PMU}/(cpumask|cpus)": _CPUS,
    rf"{_PMU}/(identifier|alias)": _TEXT,
    rf"{_PMU}/format/{_NAME}": r"config\d?:\d\d?(-\d\d?)?(,\d\d?(-\d\d?)?){0,15}",
    rf"{_PMU}/events/{_NAME}\.scale": r"\d{1,30}(\.\d{0,40})?([eE][-+]?\d\d?)?",
    rf"{_PMU}/events/{_NAME}\.(unit|per-pkg|snapshot)": _TEXT,
    rf"{_PMU}/events/{_NAME}": rf"{_TERM}(,{_TERM}){{0,31}}",
    rf"{ZONES}/intel-rapl(:\d{{1,4}}){{1,2}}/name": _TEXT,
    rf"{ZONES}/intel-rapl(:\d{{1,4}}){{1,2}}/(max_energy_range_uj|energy_uj)": r"\d{1,19}",
    rf"{_PCI}/(vendor|device)": r"0x[0-9a-f]{4}",
    rf"{_PCI}/local_cpulist": _CPUS,
    rf"{_PCI}/config": r"(?s:.{0,256})",
}
_COMPILED = [(re.compile(path, re.ASCII), re.compile(form, re.ASCII)) for path, form in _FORMS.items()]
_CONFIG_BYTES = 256


def has_its_form(name: str, content: bytes) -> bool:
    form = _form_of(name)
    return form is not None and form.fullmatch(content.decode("latin-1").removesuffix("\n")) is not None


def cpus_listed(name: str, content: bytes) -> int:
    """How many numbers a file's ranges stand for, which is what reading it costs."""
    form = _form_of(name)
    spans = re.findall(rb"(\d+)-(\d+)", content) if form and form.pattern == _CPUS else []
    return sum(abs(int(last) - int(first)) for first, last in spans)


def _form_of(name: str) -> re.Pattern[str] | None:
    return next((form for path, form in _COMPILED if path.fullmatch(name)), None)


def snapshot(machine: Machine) -> dict[str, bytes]:
    """By path below the root. Some may lack their form."""
    root = machine.root
    release = re.match(r"\d+(\.\d+)*", read_optional(root / "proc/sys/kernel/osrelease") or "")
    texts = {"proc/cpuinfo": _identity(machine)}
    texts |= {"proc/sys/kernel/osrelease": release[0]} if release else {}  # a suffix may name the site
    drivers = (f"sys/module/{vendor.driver}" for vendor in vendors().values())
    texts |= {f"{driver}/initstate": "live" for driver in drivers if (root / driver).exists()}
    counters = (path for path in root.glob(f"{ZONES}/intel-rapl:*/energy_uj") if os.access(path, os.R_OK))
    texts |= {str(path.relative_to(root)): "0" for path in counters}
    for path in _copied_files(machine):
        if (text := read_optional(path)) is not None:
            texts[str(path.relative_to(root))] = text
    return {name: f"{text}\n".encode() for name, text in texts.items()} | dict(_pci_words(machine))


def _identity(machine: Machine) -> str:
    first = (read_optional(machine.root / "proc/cpuinfo") or "").partition("\n\n")[0]
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.split("\n"))}
    lines = [f"{key} : {fields[key]}" for keys in IDENTITY_KEYS for key in keys if key in fields]
    return "\n".join([*lines, *(["flags : hypervisor"] if machine.cpu.virtual else [])])


def _copied_files(machine: Machine) -> Iterator[Path]:
    cpus = machine.root / "sys/devices/system/cpu"
    yield cpus / "online"
    for cpu in machine.topology.places:
        yield from (cpus / f"cpu{cpu}/topology" / name for name in ("physical_package_id", "die_id", "core_id"))
    for pmu in machine.pmus.values():
        yield from (pmu.path / name for name in ("type", "cpumask", "cpus", "identifier", "alias"))
        yield from (path for folder in ("format", "events") for path in sorted(pmu.path.glob(f"{folder}/*")))
    for zone in sorted(machine.root.glob(f"{ZONES}/intel-rapl:*")):
        yield from (zone / name for name in ("name", "max_energy_range_uj"))
    if machine.chip and (registers := register_map(machine.chip)):
        for function in pci_functions(machine.root, registers):
            yield from (function.path / name for name in ("vendor", "device", "local_cpulist"))


def _pci_words(machine: Machine) -> Iterator[tuple[str, bytes]]:
    """Configuration spaces that are zero but for the words that say which boxes there are, and where."""
    if not machine.chip or not (registers := register_map(machine.chip)):
        return
    table = registers.table
    wanted = {table["ubox_id"]: (table["node_id"], table["node_map"]), table["capid_id"]: (table["capid4"]["offset"],)}
    for function in pci_functions(machine.root, registers):
        space = bytearray(_CONFIG_BYTES)
        words = {
            offset: word for offset in wanted.get(function.device_id, ()) if (word := function.read(offset)) is not None
        }
        for offset, word in words.items():
            space[offset : offset + 4] = word.to_bytes(4, "little")
        if words:
            yield str((function.path / "config").relative_to(machine.root)), bytes(space)
