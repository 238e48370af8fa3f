"""Plain aligned columns, for listings that people pipe into grep."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from uncore_plugin._words import consecutive_runs

_WIDEST = 56


def print_columns(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    """A cell that is unusually wide pushes its own row along, instead of widening the column."""
    widths = [
        max((len(cell) for cell in column if len(cell) <= _WIDEST), default=0) for column in zip(*rows, strict=True)
    ]
    for row in rows:
        line = indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print("".join(letter if letter.isprintable() else "?" for letter in line.rstrip()))


def ranges(numbers: Iterable[int]) -> str:
    """`0-3,8`"""
    runs = consecutive_runs(numbers)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs)
