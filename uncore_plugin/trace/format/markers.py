"""How markers' regions and amounts of work are described in OTF2. docs/trace-format.md is the specification."""

from __future__ import annotations

from enum import StrEnum

from uncore_plugin.trace.format.members import Member, Role

CHUNK_VERSION = 1
"""Of the journal's chunks for markers."""


class RegionKind(StrEnum):
    """Each value is the description of the OTF2 regions of that kind."""

    PLAIN = ""
    KERNEL = "uncore-trace: a kernel, which other threads may work for"
    CONTINUED = "uncore-trace: the rest of a call that was entered before"


def work_members(region: str, unit: str) -> list[Member]:
    """The amount, and the bytes that the user's model expects of it."""
    details = {"role": Role.WORK.value, "of": region, "unit": unit}
    return [
        Member(f"{region!r}: work in {unit!r}", None, unit=unit, description="An amount of work", details=details),
        Member(
            f"{region!r}: model of {unit!r}",
            None,
            unit="B",
            description="The memory traffic that the program expects of that work",
            details=details | {"model": True},
        ),
    ]
