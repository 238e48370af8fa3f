"""A plan: what to open or write, what to read on each tick, and how readings add up to series."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from uncore_plugin.events.model import Derived, Event, SeriesRequest
from uncore_plugin.machine.boxes import Box, Counter
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.powercap import EnergyZone
from uncore_plugin.machine.topology import Cpu, Package
from uncore_plugin.plan.request import Request


@dataclass(frozen=True)
class PlannedSeries:
    name: str
    package: Package | None
    """None for a count that follows the command."""
    box: str
    """Empty for a sum over boxes."""
    unit: str
    scale: Fraction
    """Of one count. For a mean it is already divided by `boxes`."""
    description: str
    boxes: int
    mean: bool
    frozen: bool
    """Its counters stand still while the package is frozen."""


@dataclass(frozen=True)
class PerfCounter:
    event: Event
    type: int
    series: tuple[int, ...]
    """The lane's series that it adds to."""


@dataclass(frozen=True)
class PerfGroup:
    """Counters that one `read` returns."""

    pmu: str
    cpu: Cpu | None
    """None follows the command."""
    counters: tuple[PerfCounter, ...]


class DirectCounter(NamedTuple):
    event: Event
    registers: Counter
    control: int
    """Without the enable bit."""
    series: tuple[int, ...]


class DirectBox(NamedTuple):
    box: Box
    filters: tuple[tuple[str, int], ...]
    counters: tuple[DirectCounter, ...]


class EnergyCounter(NamedTuple):
    event: Event
    zone: EnergyZone
    series: tuple[int, ...]


@dataclass(frozen=True)
class Lane:
    """What one sampler thread reads."""

    package: Package | None
    cpus: tuple[Cpu, ...]
    """Where the thread may run, best first. Empty is anywhere."""
    series: tuple[PlannedSeries, ...]
    groups: tuple[PerfGroup, ...]
    boxes: tuple[DirectBox, ...]
    zones: tuple[EnergyCounter, ...] = ()


class AccessEvent(NamedTuple):
    """How to open an event whose samples have the address of a load or a store."""

    precise: bool
    leader: Event | None
    """What must come before it in its group."""
    grain: int
    """Its period is a multiple of this."""


class SampledCount(NamedTuple):
    """What call stacks are sampled on, beside time."""

    series: SeriesRequest
    is_series: bool
    """Whether its series comes from the sampler. If not, a lane counts it, on each CPU or in each thread."""
    on_all_cpus: bool = False
    """Its series are the packages' and have all programs' events, though only the command is sampled."""
    is_thread_memory: bool = False
    """One of `eventdb/thread_events.toml`, which the user has not asked for by name."""
    caveat: str = ""
    """What the user must be told if it has counted."""
    is_narrowed: bool = False
    """To user mode, for want of privilege."""
    access: AccessEvent | None = None
    is_for_objects: bool = False
    """The page faults that `--objects` has added. -c does not set their period."""


@dataclass(frozen=True)
class Plan:
    request: Request
    machine: Machine
    lanes: tuple[Lane, ...]
    derived: tuple[Derived, ...]
    notes: tuple[str, ...]
    sampled: tuple[SampledCount, ...] = ()
    no_accesses: str = ""
    """Why a recording of objects samples no loads and stores."""

    @property
    def series(self) -> tuple[PlannedSeries, ...]:
        """Those of `lanes`."""
        return tuple(series for lane in self.lanes for series in lane.series)

    @property
    def sampled_lanes(self) -> dict[Package | None, list[SampledCount]]:
        """The series that the sampler of call stacks gives, by place. No thread reads them at each tick."""
        counts = [count for count in self.sampled if count.is_series]
        places = [*self.machine.topology.packages, None]
        lanes = {place: [each for each in counts if each.on_all_cpus == (place is not None)] for place in places}
        return {place: own for place, own in lanes.items() if own}

    @property
    def stored_lanes(self) -> tuple[Lane, ...]:
        """`lanes`, and then those of `sampled_lanes`."""

        def planned(series: SeriesRequest, place: Package | None) -> PlannedSeries:
            boxes = 1 if place is None else len(self.machine.topology.cpus(place))
            return PlannedSeries(
                series.name, place, "", series.unit, series.scale, series.description, boxes, mean=False, frozen=False
            )

        sampled = (
            Lane(place, (), tuple(planned(count.series, place) for count in counts), (), ())
            for place, counts in self.sampled_lanes.items()
        )
        return (*self.lanes, *sampled)
