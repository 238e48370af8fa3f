"""What all of a vendor's chips have in common, from `eventdb/vendors.toml`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from uncore_plugin.machine.tables import read_table


@dataclass(frozen=True)
class Vendor:
    """eventdb/README.md explains the fields."""

    title: str = ""
    cpu_vendor: str = ""
    driver: str = ""
    power_driver: str = ""
    tells_if_virtual: bool = False
    prefix: str = ""
    uncore_pmus: Sequence[str] = ()
    short_pmus: Sequence[str] = ()
    unnumbered_pmus: Mapping[str, str] = field(default_factory=dict)
    generic_pmus: str | None = None
    free_running_suffix: str | None = None
    enable_bit: int | None = None
    fixed_counter_config: int | None = None
    drops_unknown_bits: bool = False
    reads_can_tear: bool = False
    reads_on_any_die: bool = False
    package_wide_pmus: Sequence[str] = ()
    minor_core_pmus: Sequence[str] = ()
    wrong_terms: Mapping[str, str] = field(default_factory=dict)
    first_band_event: int = 0
    pmu_of_box: Mapping[str, str] = field(default_factory=dict)
    box_of_unit: Mapping[str, str] = field(default_factory=dict)
    event_prefixes: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def pmu_of(self, box: str) -> str:
        return self.prefix + self.pmu_of_box.get(box, box)

    def is_programmable(self, pmu: str) -> bool:
        """Whether the PMU is a box whose registers the direct back end could program."""
        return self.enable_bit is not None and not (self.free_running_suffix and pmu.endswith(self.free_running_suffix))

    def label(self, pmu: str) -> str:
        """A PMU's name without the prefix, where perf accepts it that way."""
        return pmu.removeprefix(self.prefix) if self.short_pmus else pmu


@cache
def vendors() -> Mapping[str, Vendor]:
    return {name: Vendor(**entry) for name, entry in read_table("vendors").items()}


@cache
def vendor_of_pmu(pmu: str) -> Vendor:
    """One with no traits for the kernel's own PMUs."""
    return next((vendor for vendor in vendors().values() if pmu.startswith(vendor.prefix)), Vendor())


def vendor_of_cpu(cpu_vendor: str) -> Vendor | None:
    return next((vendor for vendor in vendors().values() if vendor.cpu_vendor == cpu_vendor), None)


def drivers_of_cpu(cpu_vendor: str) -> list[str]:
    """Several makers build chips around Arm's cores, each with a driver of its own."""
    return [vendor.driver for vendor in vendors().values() if vendor.cpu_vendor == cpu_vendor]


def is_uncore_pmu(pmu: str) -> bool:
    return pmu.startswith(tuple(vendor_of_pmu(pmu).uncore_pmus))
