"""What is known about a series before its samples are read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from typing import Any

from uncore_plugin.events.model import Derived
from uncore_plugin.trace.format.members import Member, Role, split_description, split_name, split_unit

_OLD_PLUGIN_NAME = re.compile(r"Package: (\d{1,9}) Event: (.+)", re.DOTALL)


class Mode(Enum):
    """How values relate to time."""

    TOTAL = "total"
    SINCE_LAST = "since_last"
    UNTIL_NEXT = "until_next"
    LEVEL = "level"
    LEVEL_SINCE_LAST = "level_since_last"
    LEVEL_UNTIL_NEXT = "level_until_next"

    @property
    def is_gauge(self) -> bool:
        return self in (Mode.LEVEL, Mode.LEVEL_SINCE_LAST, Mode.LEVEL_UNTIL_NEXT)

    @property
    def is_delta(self) -> bool:
        return self in (Mode.SINCE_LAST, Mode.UNTIL_NEXT)


@dataclass(frozen=True)
class SeriesInfo:
    name: str
    host: str
    package: int | None
    box: str = ""
    location: str = ""
    """The thread or process whose own counter it is."""
    unit: str = "events"
    scale: Fraction = Fraction(1)
    mode: Mode = Mode.TOTAL
    dtype: str = "u8"
    ours: bool = True
    recorder: int = 0
    """The OTF2 location that holds its records."""
    threads: tuple[int, ...] | None = None
    """The locations that it belongs to. None is all on its host, or package."""
    description: str = field(default="", compare=False)
    details: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of_member(cls, member: Member, host: str, coverage: float = 1.0) -> SeriesInfo:
        """As the trace of a running recording will have it."""
        return cls(
            name=member.name,
            host=host,
            package=member.package,
            box=member.box,
            unit=member.unit,
            scale=member.scale,
            details={**member.details, "coverage": coverage},
        )

    @property
    def synchronous(self) -> bool:
        """Its records lie among the region events of the thread that it belongs to."""
        return self.threads == (self.recorder,)

    @property
    def socket_wide(self) -> bool:
        """A thread read it, but it counts for the whole package."""
        return bool(self.location) and self.package is not None

    @property
    def label(self) -> str:
        place = place_label(self.package, self.box, self.location)
        return f"{self.name} [{place}]" if place else self.name

    @property
    def averaged(self) -> bool:
        return bool(self.details.get("mean"))

    @property
    def role(self) -> Role | None:
        return Role.of(self.details)

    @property
    def coverage(self) -> float:
        value = self.details.get("coverage")
        return float(value) if isinstance(value, int | float) and 0 <= value <= 1 else 1.0

    @property
    def formulas(self) -> list[Derived]:
        """Raises KeyError, TypeError or AttributeError if they are not as docs/trace-format.md says."""
        return [
            Derived(
                str(entry["name"]),
                str(entry["formula"]),
                str(entry.get("unit", "")),
                {variable: str(series) for variable, series in entry["inputs"].items()},
            )
            for entry in self.details.get("formulas", ())
        ]


def place_label(package: int | None, box: str = "", location: str = "") -> str:
    return ", ".join(filter(None, ["" if package is None else f"package {package}", box, location]))


def parse_member(*, name: str, description: str, unit: str, scale: Fraction, mode: Mode, dtype: str) -> SeriesInfo:
    """What a metric member says by itself, before its place is known."""
    words, details = split_description(description)
    name, package, box = split_name(name)
    if details is not None:
        factor, unit = split_unit(unit)
        scale *= factor
    if old := _OLD_PLUGIN_NAME.fullmatch(name):
        name, package, unit = old[2], int(old[1]), "events" if unit == "#" else unit
    return SeriesInfo(
        name=name,
        host="",
        package=package,
        box=box,
        unit=unit,
        scale=scale,
        mode=mode,
        dtype=dtype,
        ours=details is not None,
        description=words,
        details=details or {},
    )
