"""Durations as people write them."""

from __future__ import annotations

import re

from uncore_plugin._errors import UsageError

_MU = "\N{GREEK SMALL LETTER MU}"  # the micro sign folds to it
_NANOSECONDS = {"us": 10**3, f"{_MU}s": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
_LONGEST = 366 * 24 * _NANOSECONDS["h"]
_DURATION = re.compile(r"([0-9]{1,18}\.?[0-9]{0,18}|\.[0-9]{1,18})\s*([^\W\d]*)")


def parse_duration(text: str, what: str = "duration") -> int:
    """Nanoseconds in `10ms`, `250us` or `1.5s`. A bare number is milliseconds."""
    found = _DURATION.fullmatch(text.strip().casefold())
    unit = _NANOSECONDS.get(found[2] or "ms") if found else None
    if not found or unit is None:
        raise UsageError(f"cannot read the {what} {text[:40]!r}. Write a number with us, ms or s, such as 10ms.")
    whole, _, fraction = found[1].partition(".")
    nanoseconds: int = int(whole + fraction) * unit // 10 ** len(fraction)
    if nanoseconds > _LONGEST:
        raise UsageError(f"the {what} {text!r} is longer than the limit, a year.")
    return nanoseconds


def format_duration(nanoseconds: int) -> str:
    """A spelling that `parse_duration` reads back."""
    unit = "s" if nanoseconds >= 10**9 else "ms" if nanoseconds >= 10**6 else "us"
    whole, rest = divmod(nanoseconds, _NANOSECONDS[unit])
    digits = len(str(_NANOSECONDS[unit])) - 1
    return f"{whole}.{rest:0{digits}}".rstrip("0").rstrip(".") + unit
