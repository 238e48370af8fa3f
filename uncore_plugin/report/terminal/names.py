"""Shortens names to a column's width, so that they can still be read and told apart."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from rich.cells import cell_len

_GAP = "..."
_BRACKET = re.compile(r"operator(?:<=>|<<=?|>>=?|[<>]=?|->\*?)|->| > |[<>]")
_MOST_DEPTHS = 4
_LONGEST_START = 12


def _without_arguments(name: str, kept_depth: int) -> str:
    """Template arguments that are nested deeper than that become `<...>`."""
    parts, depth, kept_from = [], 0, 0
    for found in _BRACKET.finditer(name):
        if found[0] == "<" and found.start() and (depth or name[found.start() - 1].isalnum()):
            depth += 1
            if depth == kept_depth + 1:
                parts.append(name[kept_from : found.end()] + _GAP)
        elif depth and found[0].strip() == ">":
            if depth == kept_depth + 1:
                kept_from = name.index(">", found.start())
            depth -= 1
    return name if depth else "".join(parts) + name[kept_from:]


def _shortened(name: str, width: int) -> str:
    """Template arguments go first, and then the middle. The end stays: it has the function's own name and its line."""
    bare = name
    for depth in reversed(range(_MOST_DEPTHS)):
        if cell_len(bare) > width:
            bare = _without_arguments(name, depth)
    if cell_len(bare) <= width:
        return bare
    start = bare[: len(bare) - len(bare.lstrip()) + min(_LONGEST_START, width // 4)] + _GAP
    end = bare[-max(width - cell_len(start.lstrip()), 1) :]
    while len(end) > 1 and cell_len(start.lstrip() + end) > width:  # wide characters take two cells
        end = end[1:]
    return min(start + end, bare, key=cell_len)


def _common_length(name: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(name, other, strict=False)) if a != b), min(len(name), len(other)))


def fitted(names: Sequence[str], width: int) -> list[str]:
    """Names that would look alike show the place where they differ."""
    short, alike = {name: _shortened(name, width) for name in names}, defaultdict(list)
    for name, label in short.items():
        alike[label].append(name)
    for label, group in alike.items():
        for name in group if group[1:] else ():
            at = max(_common_length(name, other) for other in group if other != name)
            middle = name[max(at - width // 6, 0) : at + width // 3]
            short[name] = _GAP + middle + _GAP + label[-max(width - len(middle) - 2 * len(_GAP), 1) :]
    labels = list(short.values())
    return [short[name] if labels.count(short[name]) == 1 else name for name in names]
