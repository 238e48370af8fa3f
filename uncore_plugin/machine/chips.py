"""Which chip this is, and what `eventdb/chips` says about its boxes."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from uncore_plugin._errors import UsageError
from uncore_plugin.machine.tables import read_table
from uncore_plugin.machine.vendors import Vendor, vendor_of_cpu

IDENTITY_KEYS = (
    ("vendor_id", "CPU implementer"),
    ("cpu family", "CPU architecture"),
    ("model", "CPU part"),
    ("stepping", "CPU revision"),
    ("model name",),
)
"""What /proc/cpuinfo calls the first fields of `CpuIdentity`, on x86 and on Arm."""


class CpuIdentity(NamedTuple):
    vendor: str = ""
    family: int = 0
    model: int = 0
    stepping: int = 0
    name: str = ""
    virtual: bool = False


class FilterRule(NamedTuple):
    """Filter fields that belong to the events whose control, under `mask`, is one of `codes`."""

    mask: int
    codes: Sequence[int]
    fields: Sequence[str]
    needed: bool = False
    """With the first field left out, the event counts nothing useful."""
    default: str = ""
    """Terms that a named event gets when it sets none of the fields."""
    optional: bool = False
    """The fields are left alone unless the event sets one."""

    def matches(self, control: int) -> bool:
        return control & self.mask in self.codes


@dataclass(frozen=True)
class BoxType:
    name: str
    """`cbo`"""
    kernel_pmu: str
    """The PMU family, `uncore_cbox`."""
    instances: int
    """The most that a package can have."""
    counters: int
    """General counters in each box."""
    fixed_counter: bool
    constraints: Mapping[int, tuple[int, ...]]
    """The counters that can count an event code, for the codes that cannot use all."""

    # How its events are spelled and encoded. eventdb/README.md explains these keys.
    terms: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    event_bits: int | None = None
    filters: Mapping[str, str] = field(default_factory=dict)
    watches: Sequence[FilterRule] = ()
    linux_applies: Sequence[FilterRule] = ()
    libpfm: str = ""
    likwid: str = ""
    likwid_numbers: Sequence[int] = ()
    likwid_events: Mapping[str, str] = field(default_factory=dict)
    numbered_across_packages: bool = False
    halves: bool = False
    ungrouped: bool = False
    alias_notes: Mapping[str, str] = field(default_factory=dict)
    remedy: str = ""
    shared_registers_probe: int | None = None


@dataclass(frozen=True)
class Chip:
    name: str
    title: str
    boxes: Mapping[str, BoxType]
    other_pmus: Mapping[str, BoxType] = field(default_factory=dict)
    """By family, the PMUs that have no general counters: energy, and free-running counters."""
    like: str = ""
    """The chip whose tables and metrics hold wherever this one has none of its own."""
    libpfm: str = ""
    intel_files: str = ""
    generic_types: Mapping[int, str] = field(default_factory=dict)
    """PMU families by the type number under which a kernel lists the boxes that it does not know."""

    def box_of(self, family: str) -> BoxType | None:
        """The box type behind a PMU family."""
        return next((box for box in self.boxes.values() if box.kernel_pmu == family), None)


def chip_names() -> list[str]:
    return list(read_table("models"))


@cache
def load_chip(name: str) -> Chip:
    key = name.strip().lower().replace("_", "-")
    if key not in chip_names():
        raise UsageError(f"unknown chip {name!r}. The choices: {', '.join(chip_names())}.")
    own = read_table(f"chips/{key}")
    base = read_table(f"chips/{own['like']}") if "like" in own else {}
    table = base | own
    entries = {box: base.get("boxes", {}).get(box, {}) | entry for box, entry in own.get("boxes", {}).items()}
    entries = {
        box: entry for box, entry in (base.get("boxes", {}) | entries).items() if box not in own.get("lacks", ())
    }
    vendor = vendor_of_cpu(read_table("models")[key]["vendor"]) or Vendor()
    boxes = [_box_type(box, entry, table.get("terms", {}), vendor) for box, entry in entries.items()]
    types = table.get("generic_types", {})
    return Chip(
        key,
        table["title"],
        {box.name: box for box in boxes if box.counters},
        {box.kernel_pmu: box for box in boxes if not box.counters},
        generic_types={types[box.name]: box.kernel_pmu for box in boxes if box.name in types},
        **{name: table[name] for name in ("like", "libpfm", "intel_files") if name in table},
    )


def _box_type(name: str, entry: Mapping[str, Any], common_terms: Mapping[str, str], vendor: Vendor) -> BoxType:
    defaults = {"kernel_pmu": vendor.pmu_of(name), "instances": 1, "counters": 0, "fixed_counter": False}
    parsed: dict[str, Any] = {
        "constraints": {int(code, 16): tuple(counters) for code, counters in entry.get("constraints", {}).items()},
        "terms": {**common_terms, **entry.get("terms", {})},
        **{key: [FilterRule(**rule) for rule in entry.get(key, ())] for key in ("watches", "linux_applies")},
    }
    return BoxType(name, **{**defaults, **entry, **parsed})


def identify_chip(cpu: CpuIdentity, families: Container[str] = ()) -> Chip | None:
    """Chips that have the same cores are told apart by the `families` of their PMUs."""
    for name, entry in read_table("models").items():
        if "pmu" in entry and entry["pmu"] not in families:
            continue
        first, last = entry.get("steppings", (0, 255))
        same_family = (cpu.vendor, cpu.family) == (entry["vendor"], entry["family"])
        models = (range(model[0], model[1] + 1) if isinstance(model, list) else (model,) for model in entry["models"])
        if same_family and any(cpu.model in span for span in models) and first <= cpu.stepping <= last:
            return load_chip(name)
    return None


def read_cpu_identity(root: Path) -> CpuIdentity:
    fields: dict[str, str] = {}
    path = root / "proc/cpuinfo"
    if os.access(path, os.R_OK):
        with open(path, errors="replace") as file:
            for line in file:  # only the first CPU: the whole file takes long on a large machine
                if not line.strip():
                    break
                key, _, value = line.partition(":")
                fields[key.strip()] = value.strip()
    vendor, family, model, stepping, name = (next(filter(None, map(fields.get, keys)), "") for keys in IDENTITY_KEYS)
    virtual = "hypervisor" in fields.get("flags", "").split()
    return CpuIdentity(vendor, _number(family), _number(model), _number(stepping), name, virtual)


def _number(text: str) -> int:
    return int(text, 16 if "x" in text else 10) if re.fullmatch(r"[0-9]{1,9}|0x[0-9a-f]{1,8}", text) else 0
