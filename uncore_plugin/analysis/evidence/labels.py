"""Names for the items of a table, as numbers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.evidence.arrays import Indices

LINE_SEPARATOR = " at "


class Labels(NamedTuple):
    """`codes` are places in `names`, or -1 for an item that has no name."""

    codes: Indices
    names: Sequence[str]


def labels_of(names: Sequence[str | None]) -> Labels:
    numbers: dict[str, int] = {}
    codes = [-1 if name is None else numbers.setdefault(name, len(numbers)) for name in names]
    return Labels(np.array(codes, np.int32), list(numbers))


@cache
def base_name(path: str) -> str:
    return PurePath(path).name
