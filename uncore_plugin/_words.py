"""Counts and lists in sentences."""

from __future__ import annotations

from collections.abc import Sequence

_LONGEST_NAME = 120


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Sequence[str], most: int = 20) -> str:
    """Names for a warning."""
    distinct = list(dict.fromkeys(names))
    shown = (name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..." for name in distinct[:most])
    return ", ".join(shown) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")
