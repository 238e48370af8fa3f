"""Numbers with their units, for people. Nothing here needs NumPy."""

from __future__ import annotations

import math
import re

_PREFIXES = {-3: "n", -2: "\N{MICRO SIGN}", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T", 5: "P", 6: "E"}
_ALIASES = {"bytes": "B", "Bytes": "B", "Byte": "B", "byte": "B", "Joules": "J", "J/s": "W", "#": "", "#/s": "/s"}
_TAKES_PREFIX = {"B", "B/s", "flop", "flop/s", "J", "W", "Hz", "s"}
_TAKES_SMALL_PREFIX = {"J", "W", "s"}
_WHOLE_UNITS = {"B", "events", "cycles", "flop"}
_SINGULARS = {"events": "event", "cycles": "cycle"}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3}
_HAS_PREFIX = re.compile(
    r"(?:[kKMGTPmun\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]i?|(?i:kilo|mega|giga|milli|micro|nano))"
    r" ?(?:(?i:bytes?|bits?|flops?|lups?|hz|joules?|watts?|cycles)|Wh|[BJWVAT])(?![A-Za-z])"
)
_SHOWN_NUMBER = re.compile(r"([<>]?)([-+]?[\d,]*\.?\d+(?:e[-+]\d+)?)(?: (.*)|%)?")
_SHOWN_PREFIX = re.compile(r"(.)(?:$|[ /]|(?:B|B/s|flop|flop/s|J|W|Hz|s)$)")
NOT_COUNTED = "not counted"
SIMULATED = "Simulated: these numbers come from the simulator, not from hardware."


def plain_unit(unit: str) -> str:
    """`B` for `bytes`, and nothing for `#`."""
    return _ALIASES.get(unit, unit)


def rate_unit(unit: str) -> str:
    unit = _ALIASES.get(unit, unit)
    return _ALIASES.get(f"{unit}/s", f"{unit}/s")


def prefixed(size: float, unit: str) -> tuple[float, str]:
    """The factor to divide by, and the unit then, that suit numbers up to `size`. Prefixes are decimal."""
    unit = _ALIASES.get(unit, unit)
    power = math.floor(math.log10(abs(size) * 1.00005) / 3) if size and math.isfinite(size * 1.00005) else 0
    if unit in _TAKES_PREFIX:
        power = max(-3 if unit in _TAKES_SMALL_PREFIX else 0, min(power, 0 if unit == "s" else 6))
        return 1000.0**power, _PREFIXES[power] + unit
    if power < 1 or unit == "%" or unit in _SECONDS or _HAS_PREFIX.match(unit):
        return 1.0, unit
    power = min(power, 6)
    return 1000.0**power, _PREFIXES[power] + ("" if unit[:1] in ("", "/") else " ") + unit


def quantity(value: float | None, unit: str, absent: str = NOT_COUNTED) -> str:
    """Four significant digits: `12.35 GB/s`, `1.204 M events`, `87 events`."""
    if value is None or not math.isfinite(value):
        return absent
    if unit in _SECONDS and abs(value) >= 10_000:
        value, unit = value * _SECONDS[unit], "s"
    factor, label = prefixed(value, unit)
    number = value / factor
    whole = value == int(value) and (not value or label not in _TAKES_SMALL_PREFIX)
    if factor == 1 and (whole or abs(value) >= 999.95) and abs(value) < 1e9:
        return f"{value:.0f} {_SINGULARS.get(label, label) if value == 1 else label}".rstrip()
    return f"{number:#.4g} {label}".rstrip()


def quantity_range(low: float, high: float, unit: str) -> str:
    """Three digits of the upper end, both rounded outwards: `11.2 to 13.5 GB`."""
    factor, label = prefixed(high, unit)
    if not 0 < high < math.inf:
        return f"{quantity(low, unit)} to {quantity(high, unit)}"
    digits = max(0, 2 - math.floor(math.log10(high / factor)))
    lower, upper = math.floor(low / factor * 10**digits), math.ceil(high / factor * 10**digits)
    return f"{lower / 10**digits:.{digits}f} to {upper / 10**digits:.{digits}f} {label}".rstrip()


def count(value: float | None, unit: str, absent: str = NOT_COUNTED) -> str:
    """As `quantity`, for an estimate: there is no part of an event or a byte."""
    is_whole = plain_unit(unit) in _WHOLE_UNITS and value is not None and math.isfinite(value)
    return quantity(round(value or 0) if is_whole else value, unit, absent)


def is_nothing(value: float, unit: str) -> bool:
    """Whether `count` shows 0."""
    return not value or (abs(value) <= 0.5 and plain_unit(unit) in _WHOLE_UNITS)


def count_range(low: float, high: float, unit: str) -> str:
    if plain_unit(unit) in _WHOLE_UNITS and high < 100:
        return f"{math.floor(low)} to {quantity(math.ceil(high), unit)}"
    return quantity_range(low, high, unit)


def magnitude(text: str) -> float | None:
    """The number behind a text of `quantity` or `percent`, to sort by. None if it shows none."""
    if not (found := _SHOWN_NUMBER.fullmatch(text)):
        return None
    number = float(found[2].replace(",", "")) + {"<": -0.5, ">": 0.5, "": 0}[found[1]]
    unit = found[3] or ""
    if unit in _SECONDS:
        return number * _SECONDS[unit]
    prefix = _SHOWN_PREFIX.match(unit)
    return number * next((1000.0**power for power, name in _PREFIXES.items() if prefix and name == prefix[1]), 1)


def percent(fraction: float | None) -> str:
    """Only all is 100%, and only nothing is 0%."""
    if fraction is None:
        return "-"
    return "<1%" if 0 < fraction < 0.005 else ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def printable(text: str) -> str:
    """Names come from files, and must not steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
