"""Array types, and two operations on arrays of keys."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.series.series_data import Floats

Indices = NDArray[np.int32]
"""Places in another array. -1 stands for none."""
Flags = NDArray[np.bool_]

_SMALL_RANGE = 1 << 20
"""Keys below this are numbered with a look-up table, which is several times as fast as sorting them."""


def sums_by(keys: NDArray[Any], amounts: NDArray[Any], size: int) -> Floats:
    """Add up `amounts` by key, for the keys from 0 to `size - 1`. Those with the key -1 are left out."""
    sums = np.zeros(size + 1)
    np.add.at(sums, keys, amounts.astype(np.float64, copy=False))
    return sums[:size]


def looked_up(values: NDArray[Any], places: NDArray[Any], missing: float = -1) -> NDArray[Any]:
    """Return `values[places]`, with `missing` where a place is -1."""
    found: NDArray[Any] = np.append(values, np.array(missing, values.dtype))[places]
    return found


def numbered(keys: NDArray[Any]) -> tuple[NDArray[np.int64], Indices]:
    """Return the distinct keys in order, and each key's place among them. The key -1 is left out, and stays -1.

    Example: [7, -1, 3, 7] gives [3, 7] and [1, -1, 0, 1].
    """
    if (size := int(keys.max(initial=-1)) + 1) < _SMALL_RANGE:
        occurs = np.zeros(size + 1, bool)
        occurs[keys] = True
        return np.flatnonzero(occurs[:size]), looked_up(np.cumsum(occurs[:size], dtype=np.int32) - 1, keys)
    distinct, places = np.unique(keys, return_inverse=True)
    has_none = int(distinct[0] < 0)
    return distinct[has_none:].astype(np.int64), places.astype(np.int32) - np.int32(has_none)
