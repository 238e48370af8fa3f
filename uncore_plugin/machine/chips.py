"""Which chip this is, and what `eventdb/chips` says about its boxes."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from uncore_plugin._errors import UsageError


@dataclass(frozen=True)
class CpuIdentity:
    vendor: str = ""
    family: int = 0
    model: int = 0
    stepping: int = 0
    name: str = ""
    virtual: bool = False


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


@dataclass(frozen=True)
class Chip:
    name: str
    title: str
    boxes: Mapping[str, BoxType]

    def box_of(self, family: str) -> BoxType | None:
        """The box type behind a PMU family."""
        return next((box for box in self.boxes.values() if box.kernel_pmu == family), None)


def eventdb() -> Path:
    """The folder of the tables. Extension modules rule out zipped installs, so it is a real one."""
    return Path(str(import_module("uncore_plugin.eventdb").__file__)).parent


@cache
def read_table(name: str) -> dict[str, Any]:
    """One of our own TOML files, such as `chips/haswell-ep`."""
    with open(eventdb() / f"{name}.toml", "rb") as file:
        return tomllib.load(file)


def chip_names() -> list[str]:
    return list(read_table("models"))


@cache
def load_chip(name: str) -> Chip:
    key = name.strip().lower().replace("_", "-")
    if key not in chip_names():
        raise UsageError(f"unknown chip {name!r}. The choices: {', '.join(chip_names())}.")
    table = read_table(f"chips/{key}")
    boxes = {
        box: BoxType(
            box,
            entry["kernel_pmu"],
            entry["instances"],
            entry["counters"],
            entry.get("fixed_counter", False),
            {int(code, 16): tuple(counters) for code, counters in entry.get("constraints", {}).items()},
        )
        for box, entry in table["boxes"].items()
    }
    return Chip(key, table["title"], boxes)


def identify_chip(cpu: CpuIdentity) -> Chip | None:
    for name, entry in read_table("models").items():
        first, last = entry.get("steppings", (0, 255))
        same_family = (cpu.vendor, cpu.family) == (entry["vendor"], entry["family"])
        if same_family and cpu.model in entry["models"] and first <= cpu.stepping <= last:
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
    family, model, stepping = (
        int(fields[key]) if fields.get(key, "").isdigit() else 0 for key in ("cpu family", "model", "stepping")
    )
    virtual = "hypervisor" in fields.get("flags", "").split()
    return CpuIdentity(fields.get("vendor_id", ""), family, model, stepping, fields.get("model name", ""), virtual)
