"""What a series or a metric is called in Prometheus, by its naming rules."""

from __future__ import annotations

import re
from typing import NamedTuple

# Our unit, the base unit's name, and the factor to it.
_UNITS = {
    "": ("", 1), "events": ("", 1), "cycles": ("cycles", 1), "%": ("ratio", 1e-2),
    "B": ("bytes", 1), "bytes": ("bytes", 1), "MiB": ("bytes", 2**20), "B/s": ("bytes_per_second", 1),
    "J": ("joules", 1), "Joules": ("joules", 1), "W": ("watts", 1), "Hz": ("hertz", 1),
    "flop": ("flops", 1), "flop/s": ("flops_per_second", 1),
    "s": ("seconds", 1), "ms": ("seconds", 1e-3), "us": ("seconds", 1e-6), "ns": ("seconds", 1e-9),
}  # fmt: skip
_PLAIN = re.compile(r"[a-z][a-z0-9]*(?:[_-][a-z0-9]+)*")
_CLOCK = re.compile(r"(?:cpu|task)[-_]clock(?::\w+)?", re.IGNORECASE)
_AGAINST_THE_RULES = re.compile(
    # Abbreviated units and the names of types
    r"(?:^|_)(?:[mun]?s|sec|[kmgtp]?b|[mhd]|counter|gauge|histogram|summary|untyped)(?:_|$)"
    # Units that are no base units
    r"|(?:minutes|hours|days|weeks|kelvins?|fahrenheit|rankine|inches|yards|miles|bits|calories|pounds|ounces)(?:_|$)"
    r"|[a-z](?:amperes|bytes|celsius|grams|joules|meters|metres|seconds|volts)(?:_|$)"
    # Endings that have a meaning of their own
    r"|(?:^|_)(?:total|count|sum|bucket|created|info)$"
)


class Name(NamedTuple):
    text: str
    factor: float


def unit_of(name: str, unit: str) -> str:
    """The kernel's two clocks are events like any other to us, and each event is a nanosecond."""
    return "ns" if unit == "events" and _CLOCK.fullmatch(name) else unit


def own_name(name: str, unit: str) -> Name | None:
    """Without `_total`. None if no name can be made of it that follows the rules."""
    unit = unit_of(name, unit)
    if not _PLAIN.fullmatch(name) or unit not in _UNITS:
        return None
    name, (base, factor) = name.replace("-", "_").removeprefix("uncore_"), _UNITS[unit]
    if _AGAINST_THE_RULES.search(name):
        return None
    has_unit = not base or f"_{name}".endswith(f"_{base}")
    return Name(f"uncore_{name}" if has_unit else f"uncore_{name}_{base}", factor)
