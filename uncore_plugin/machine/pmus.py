"""The kernel's performance monitoring units, as sysfs describes them."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from uncore_plugin.machine.sysfs import parse_ranges, read_optional, read_text
from uncore_plugin.machine.topology import Cpu
from uncore_plugin.machine.vendors import vendor_of_pmu

_NUMBERED = re.compile(r"(.+_.+)_(\d+)")
_ALIAS_DETAILS = (".scale", ".unit", ".per-pkg", ".snapshot")


class Alias(NamedTuple):
    """A file in a PMU's `events` folder. All fields are the kernel's own text."""

    terms: str
    scale: str | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Pmu:
    name: str
    """`uncore_imc_4`"""
    family: str
    """`uncore_imc`. The free-running PMUs are a family of their own."""
    instance: int
    """4; 0 where the name has no number."""
    path: Path
    generic: bool = False
    """The kernel does not know the box, and calls it by its type's number: `uncore_type_6_4`."""

    @property
    def is_renumbered(self) -> bool:
        """Its name holds an address or a place, so `instance` is only its position in the family."""
        return self.family in vendor_of_pmu(self.name).unnumbered_pmus

    @cached_property
    def type(self) -> int:
        return int(read_text(self.path / "type"))

    @cached_property
    def cpumask(self) -> tuple[Cpu, ...] | None:
        """One CPU for each copy of the hardware. None if every CPU has its own."""
        text = read_optional(self.path / "cpumask")
        return None if text is None else tuple(Cpu(number) for number in parse_ranges(text))

    @cached_property
    def formats(self) -> Mapping[str, str]:
        """Each term's bits, such as `config:0-7,21`."""
        return self._files("format")

    @cached_property
    def aliases(self) -> Mapping[str, Alias]:
        files = self._files("events")
        return {
            name: Alias(terms, files.get(f"{name}.scale"), files.get(f"{name}.unit"))
            for name, terms in files.items()
            if not name.endswith(_ALIAS_DETAILS)
        }

    def _files(self, folder: str) -> dict[str, str]:
        texts = ((name, read_optional(self.path / folder / name)) for name in _list(self.path / folder))
        return {name: text for name, text in texts if text}


def _list(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def read_pmus(root: Path, generic_types: Mapping[int, str] | None = None) -> dict[str, Pmu]:
    """All PMUs by name, each family in the order of its numbers. `generic_types` gives families by type number."""
    folder = root / "sys/bus/event_source/devices"
    pmus = []
    seen: Counter[str] = Counter()
    for name in sorted(_list(folder), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(16), name)):
        vendor, path = vendor_of_pmu(name), folder / name
        generic = re.fullmatch(vendor.generic_pmus, name) if vendor.generic_pmus else None
        family = next((key for key, pattern in vendor.unnumbered_pmus.items() if re.fullmatch(pattern, name)), None)
        if generic and generic_types and int(generic[1]) in generic_types:
            pmus.append(Pmu(name, generic_types[int(generic[1])], int(generic[2] or 0), path, generic=True))
        elif family:
            pmus.append(Pmu(name, family, seen[family], path))
            seen[family] += 1
        elif vendor.prefix and (numbered := _NUMBERED.fullmatch(name)):
            pmus.append(Pmu(name, numbered[1], int(numbered[2]), path))
        else:
            pmus.append(Pmu(name, name, 0, path))
    return {pmu.name: pmu for pmu in sorted(pmus, key=lambda pmu: (pmu.family, pmu.instance))}
