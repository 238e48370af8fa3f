"""Places the labels of a chart's points so that none covers a point or another label."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

_LETTER_WIDTH, _LINE_HEIGHT = 6.7, 15
"""Of the 11-pixel monospace font that the style sheet gives the labels."""
_RADIUS, _GAP, _STEP = 4, 7, 11
_RINGS_OF_A_NAME, _RINGS = 3, 12
_DIRECTIONS = (1, 0), (-1, 0), (1, 1), (0, 1), (1, -1), (-1, -1), (0, -1), (-1, 1)


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: Box) -> bool:
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )

    def holds(self, other: Box) -> bool:
        return (
            self.left <= other.left
            and other.right <= self.right
            and self.top <= other.top
            and other.bottom <= self.bottom
        )

    def nearest(self, x: float, y: float) -> tuple[float, float]:
        return min(max(x, self.left), self.right), min(max(y, self.top), self.bottom)


def _around(x: float, y: float, label: str, rings: int) -> Iterator[tuple[str, Box]]:
    width = (len(label) + 0.5) * _LETTER_WIDTH
    for distance in range(_GAP, _GAP + rings * _STEP, _STEP):
        for across, down in _DIRECTIONS:
            reach = distance * (0.7 if across and down else 1)
            left = x + across * reach + (across - 1) * width / 2
            top = y + down * reach + (down - 1) * _LINE_HEIGHT / 2
            yield label, Box(left, top, left + width, top + _LINE_HEIGHT)


def _along(line: Sequence[tuple[float, float]]) -> Iterator[Box]:
    for (x, y), (to_x, to_y) in pairwise(line):
        steps = 1 + int(math.hypot(to_x - x, to_y - y) / _GAP)
        for step in range(steps):
            at_x, at_y = x + (to_x - x) * step / steps, y + (to_y - y) * step / steps
            yield Box(at_x - 1, at_y - 1, at_x + 1, at_y + 1)


def place_labels(
    points: Sequence[tuple[float, float]],
    choices: Sequence[tuple[str, str]],
    area: Box,
    line: Sequence[tuple[float, float]],
) -> list[tuple[str, Box]]:
    """Each point has a long and a short label to choose from. It gets the long one if there is room close by.

    `line` are the corners of a line that no long label may cross.
    All get their short labels first, so that the long ones cannot take the room that those need.
    """
    marks = [Box(x - _RADIUS, y - _RADIUS, x + _RADIUS, y + _RADIUS) for x, y in points]
    on_line = list(_along(line))
    placed: dict[int, tuple[str, Box]] = {}
    for kind, rings, fixed in ((1, _RINGS, marks), (0, _RINGS_OF_A_NAME, marks + on_line)):
        for number, (point, labels) in enumerate(zip(points, choices, strict=True)):
            taken = [*fixed, *(box for other, (_, box) in placed.items() if other != number)]
            candidates = list(_around(*point, labels[kind], rings))
            free = (each for each in candidates if area.holds(each[1]) and not any(map(each[1].overlaps, taken)))
            placed[number] = next(free, placed.get(number, candidates[0]))
    return list(placed.values())
