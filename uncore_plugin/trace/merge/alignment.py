"""Places recordings on one time axis, and says how exact that is."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from uncore_plugin._errors import UncoreError
from uncore_plugin.trace.read.reader import TraceReader

_RATE_TOLERANCE = 0.01
_DATE_TOLERANCE_NS = 60 * 10**9
_NO_HOST_NAMES = ("", "localhost", "localhost.localdomain", "host", "node", "machine", "unknown")
_SLEW = 500e-6
"""The most by which Linux lets NTP speed the monotonic clock up or slow it down."""


@dataclass(frozen=True)
class Timing:
    """When a recording took place. `start` and `length` are its own ticks, which are nanoseconds."""

    path: Path
    hosts: tuple[str, ...]
    boot: str | None
    start: int
    length: int
    date: int
    readings: tuple[Mapping[str, int], ...]
    """Its CLOCKS and CLOCKS_AT_END, where it has them."""
    error_s: float | None
    """How far its wall clock can be from another that is as well synchronised."""


@dataclass(frozen=True)
class Placement:
    """The recording's tick `origin + t` is the merged trace's `target + t * slope`."""

    origin: int
    target: int
    slope: float
    method: str
    error_s: float | None

    def __call__(self, ticks: int) -> int:
        return self.target + round((ticks - self.origin) * Fraction(self.slope))


def _reading(found: Any) -> Mapping[str, int] | None:
    whole = isinstance(found, dict) and {"monotonic", "raw", "realtime", "cycles", "spread_ns"} <= found.keys()
    return found if whole and all(isinstance(value, int) for value in found.values()) else None


def timing_of(trace: TraceReader) -> Timing:
    clock, machine, axis = trace.definitions, trace.own_property("MACHINE"), trace.own_property("TIME_AXIS")
    readings = tuple(filter(None, (_reading(trace.own_property(name)) for name in ("CLOCKS", "CLOCKS_AT_END"))))
    error = 2 * readings[0]["maximum_error_ns"] / 1e9 if readings and "maximum_error_ns" in readings[0] else None
    if isinstance(axis, dict) and axis.get("methods") == ["wall clock"] and isinstance(axis.get("error_s"), float):
        error = axis["error_s"]
    hosts = tuple(dict.fromkeys(location.host for location in clock.locations.values()))
    boot = str(machine["boot_id"]) if isinstance(machine, dict) and machine.get("boot_id") else None
    return Timing(trace.anchor, hosts, boot, clock.offset, clock.length, clock.realtime_ns or 0, readings, error)


def same_host(one: str, other: str) -> bool:
    """A name without a domain matches one with."""
    one, other = one.lower(), other.lower()
    return one == other or one == other.partition(".")[0] or other == one.partition(".")[0]


def among_themselves(timings: Sequence[Timing], by_start: bool) -> list[Placement]:
    """The axis is nanoseconds since 1970. Recordings on one running kernel share a clock, and stay exact."""
    if by_start:
        return [Placement(each.start, min(t.date for t in timings), 1.0, "start", None) for each in timings]
    firsts: dict[object, Timing] = {}
    for each in timings:
        firsts.setdefault((each.boot, each.hosts) if each.boot else each.path, each)
    one_clock = len({each.boot for each in timings}) == 1 and timings[0].boot is not None
    placements = []
    for each in timings:
        first = firsts[(each.boot, each.hosts) if each.boot else each.path]
        if one_clock and abs((each.date - each.start) - (timings[0].date - timings[0].start)) < _DATE_TOLERANCE_NS:
            placements.append(Placement(timings[0].start, timings[0].date, 1.0, "one clock", 0.0))
        else:
            placements.append(Placement(first.start, first.date, 1.0, "wall clock", first.error_s))
    return placements


class Base:
    """The time axis of a trace that another tool wrote. Score-P stores no date, only a host's raw clock."""

    def __init__(self, trace: TraceReader, recorded_hosts: Collection[str]) -> None:
        self.trace, self.clock = trace, trace.definitions
        self._firsts = {
            location.host: location for location in reversed(self.clock.locations.values()) if location.events
        }
        self._offsets: dict[str, list[tuple[int, int]]] = {}
        nodes = self.clock.rows["SystemTreeNode"]
        named = {self.clock.text(name) for node, name, _, _ in nodes if self.clock.is_host(node)}
        self._nameless = not any(host in named and host.lower() not in _NO_HOST_NAMES for host in self._firsts)
        self._assumed: dict[str, str] = {}
        self.strangers = sorted(host for host in recorded_hosts if self.host_for(host) is None)
        """The recorded hosts that it has no thread on."""
        alone = len(self._firsts) == len(recorded_hosts) == 1 and not trace.own_property("TIME_AXIS")
        if self.strangers and self._nameless and alone:
            self._assumed[self.strangers.pop()] = next(iter(self._firsts))

    def host_for(self, name: str) -> str | None:
        """Its own name for a recorded host."""
        if name in self._firsts:
            return name
        return next((host for host in self._firsts if same_host(host, name)), self._assumed.get(name))

    def notes(self) -> Iterator[str]:
        for recorded, own in self._assumed.items():
            yield (
                f"The other tool's trace names no host, so its threads are assumed to have run on {recorded}, "
                f"which is shown as {own!r}. If they ran elsewhere, the counts of its regions mean nothing."
            )
        if self.strangers and self._nameless:
            yield (
                f"The other tool's trace names no hosts, so the counts of {self.strangers[0]} are booked on no "
                "region. They would be for a trace of one machine, merged with that machine's recordings alone."
            )
        elif self.strangers:
            yield f"No thread ran on {self.strangers[0]}, so its counts are booked on no region."

    def place(self, timing: Timing, by_start: bool) -> Placement:
        slope = self.clock.resolution / 1e9
        if by_start:
            return Placement(timing.start, self.clock.offset, slope, "start", None)
        date, first, last = self.clock.realtime_ns, self.clock.offset, self.clock.offset + self.clock.length
        since = None if date is None else timing.date - date
        candidates: list[Placement] = []
        if since is None or -timing.length - _DATE_TOLERANCE_NS < since < (last - first) / slope + _DATE_TOLERANCE_NS:
            candidates += self._by_host_clock(timing)
        if since is not None:
            candidates.append(
                Placement(timing.start, first + round(since * slope), slope, "wall clock", timing.error_s)
            )
        for placement in candidates:
            if placement(timing.start) <= last and placement(timing.start + timing.length) >= first:
                return placement
        raise UncoreError(
            f"cannot place {timing.path} on the time axis of {self.trace.anchor}: {self._obstacle(timing)}. "
            "To line up their starts all the same, use --align start."
        )

    def _obstacle(self, timing: Timing) -> str:
        if self.clock.realtime_ns is None and not timing.readings:
            return "that has no date, and this has no clock readings. Name the nodes' own recordings, not a merged one"
        if self.clock.realtime_ns is None and self.host_for(timing.hosts[0]) is None:
            return f"that has no date, and did not run on {timing.hosts[0]}"
        return "by their clocks they do not overlap, so they seem to come from different runs"

    def _by_host_clock(self, timing: Timing) -> Iterator[Placement]:
        host = self.host_for(timing.hosts[0]) if timing.readings and timing.hosts else None
        if host is None:
            return
        first, last = timing.readings[0], timing.readings[-1]
        elapsed, resolution = last["monotonic"] - first["monotonic"], self.clock.resolution
        error = max(first["spread_ns"], last["spread_ns"]) / 1e9 + 1 / resolution
        for name, method in (("cycles", "cycle counter"), ("raw", "raw clock"), ("realtime", "real-time clock")):
            scale = Fraction(1) if name == "cycles" else Fraction(resolution, 10**9)
            slope = float((last[name] - first[name]) * scale / elapsed) if elapsed > 0 else resolution / 1e9
            if name == "cycles" and abs(slope * 1e9 / resolution - 1) > _RATE_TOLERANCE:
                continue
            if name != "cycles" and resolution not in (10**6, 10**9):
                continue
            local = round(first[name] * scale)
            offset, drift = self._correction(host, local)
            unseen = 0 if elapsed > 0 else _SLEW * timing.length / 1e9
            yield Placement(first["monotonic"], local + offset, slope * (1 + drift), method, error + unseen)

    def _correction(self, host: str, local: int) -> tuple[int, float]:
        """What OTF2 adds to the host's clock at that moment, and its change with each tick."""
        if host not in self._offsets:
            self._offsets[host] = self.trace.read_local_definitions(self._firsts[host])
        offsets = self._offsets[host]
        if len(offsets) < 2 or offsets[-1][0] == offsets[0][0]:
            return 0, 0.0
        (early, early_offset), (late, late_offset) = offsets[0], offsets[-1]
        drift = (late_offset - early_offset) / (late - early)
        return early_offset + round((local - early) * drift), drift


def _seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} us"


def describe(placements: Sequence[Placement]) -> dict[str, Any]:
    """The property TIME_AXIS."""
    methods = sorted({each.method for each in placements})
    errors = [each.error_s for each in placements if each.error_s is not None]
    error = max(errors) if len(errors) == len(placements) else None
    if "start" in methods:
        words = "the traces' starts were lined up, so it is off by however far apart they really were."
    elif "wall clock" in methods and error is None:
        words = (
            "the hosts' wall clocks. It is as exact as they agree, which is unknown, as not every kernel reported a "
            "synchronised clock. NTP usually holds them within milliseconds."
        )
    elif "wall clock" in methods:
        words = f"the hosts' wall clocks, which their kernels put within {_seconds(error or 0)} at the start."
    elif methods == ["one clock"]:
        words = "exact, as all recordings read the clock of one running kernel."
    else:
        words = (
            f"each host's {' or '.join(methods)}, which both traces read. A recording is within {_seconds(error or 0)} "
            "of its host's regions at both ends; between them, changes in NTP's correction add to that."
        )
    return {"methods": methods, "error_s": error, "statement": f"Time axis: {words}"}
