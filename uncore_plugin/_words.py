"""Counts and lists in sentences."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from itertools import groupby

_LONGEST_NAME = 120


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Sequence[str], most: int = 20) -> str:
    """Names for a warning."""
    distinct = list(dict.fromkeys(names))
    shown = (name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..." for name in distinct[:most])
    return ", ".join(shown) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")


def consecutive_runs(numbers: Iterable[int]) -> list[list[int]]:
    """[0, 1, 2, 8] gives [[0, 1, 2], [8]]."""
    return [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda item: item[1] - item[0])]


def digest(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='backslashreplace')):08x}"


def shortened(text: str, most: int) -> str:
    """At most so many characters. Texts that differ only further on still differ, by a digest at the end."""
    return text if len(text) <= most else f"{text[: most - 12]}...#{digest(text)}"
