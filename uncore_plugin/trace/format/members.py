"""How a series is named and described in OTF2, by every front. docs/trace-format.md is the specification."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from typing import Any

from uncore_plugin._errors import UncoreError

FORMAT_VERSION = 1
NANOSECOND = Fraction(1, 10**9)

_NAME = re.compile(r"(.*) \[package (\d{1,9})(?:, ([^\]]+))?\]", re.DOTALL)
_DETAILS = re.compile(r"(.*?) ?\[uncore-trace:(\d{1,9}) (\{.*\})\]", re.DOTALL)
_SCALED_UNIT = re.compile(r"([1-9]\d{0,80}(?:/[1-9]\d{0,80})?) (.+)")


class Role(Enum):
    """What a member is, where it is no series but describes one."""

    FROZEN = "frozen"
    PAUSE = "pause"
    GAP = "gap"
    WORK = "work"
    VOID = "void"
    """An optional series whose events turned out not to count."""
    UNKNOWN = "unknown"
    """From a later release."""

    @classmethod
    def of(cls, details: Mapping[str, Any]) -> Role | None:
        stored = details.get("role")
        return next((role for role in cls if role.value == stored), cls.UNKNOWN) if stored else None

    @property
    def holds_lengths(self) -> bool:
        """Each value is the length of a stretch that ends at its sample."""
        return self in (Role.PAUSE, Role.GAP)


@dataclass(frozen=True)
class Member:
    name: str
    package: int | None
    box: str = ""
    unit: str = "events"
    scale: Fraction = Fraction(1)
    description: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the reader needs beyond OTF2's own fields: role, formulas, coverage and so on."""

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Member:
        return cls(**{**fields, "scale": Fraction(fields["scale"])})

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"scale": str(self.scale)}

    @property
    def role(self) -> Role | None:
        return Role.of(self.details)

    @property
    def otf2_name(self) -> str:
        if self.package is None:
            return self.name
        return f"{self.name} [package {self.package}{', ' if self.box else ''}{self.box}]"

    @property
    def otf2_description(self) -> str:
        details = json.dumps(self.details, separators=(",", ":"))
        return f"{self.description} [uncore-trace:{FORMAT_VERSION} {details}]".lstrip()

    @property
    def otf2_scaling(self) -> tuple[int, int, str]:
        """Base (2 or 10), exponent and unit. A scale that is no power of either goes into the unit: `64/9 B`."""
        whole, sign = (self.scale, 1) if self.scale >= 1 else (1 / self.scale, -1)
        for base, exponent in ((10, len(str(whole.numerator)) - 1), (2, whole.numerator.bit_length() - 1)):
            if whole == base**exponent:
                return base, sign * exponent, self.unit
        return 10, 0, f"{self.scale} {self.unit}"


def split_name(text: str) -> tuple[str, int | None, str]:
    """Name, package and box of an OTF2 member's name."""
    found = _NAME.fullmatch(text)
    return (found[1], int(found[2]), found[3] or "") if found else (text, None, "")


def split_description(text: str) -> tuple[str, dict[str, Any] | None]:
    """The words and the details of a member's description. No details means that another tool wrote it."""
    found = _DETAILS.fullmatch(text)
    if not found:
        return text, None
    if int(found[2]) > FORMAT_VERSION:
        raise UncoreError(
            f"the trace has format version {found[2]}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade uncore-trace."
        )
    try:
        return found[1], json.loads(found[3])
    except (ValueError, RecursionError):
        return text, None


def split_unit(text: str) -> tuple[Fraction, str]:
    """Scale and unit of one of our members, where the scale did not fit OTF2's exponent."""
    found = _SCALED_UNIT.fullmatch(text)
    return (Fraction(found[1]), found[2]) if found else (Fraction(1), text)
