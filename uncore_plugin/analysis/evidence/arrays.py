"""Array types, and operations on arrays of keys."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.keyed_sums import add_by_key
from uncore_plugin.analysis.series.series_data import Floats

Indices = NDArray[np.int32]
"""Places in another array. -1 stands for none."""
Flags = NDArray[np.bool_]

_PIECE = 1 << 16
_SMALL_RANGE = 1 << 20
"""Keys below this are numbered with a look-up table, which is several times as fast as sorting them."""


def pieces(size: int, step: int = _PIECE) -> Iterator[slice]:
    """Cut a long array into pieces, so that the intermediate results of a formula stay small."""
    return (slice(first, first + step) for first in range(0, size, step))


def smallest_type(most: int) -> Any:
    """16-bit integers if they can hold `most` and one more. A profile can have millions of rows."""
    return np.int16 if most < 2**15 - 1 else np.int32


def compact(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(smallest_type(int(values.max(initial=0))), copy=False)


def add_by(keys: NDArray[Any], amounts: NDArray[Any], sums: Floats) -> None:
    """Add each amount to the sum of its key. Those with the key -1 are left out."""
    for piece in pieces(len(keys)):
        add_by_key(np.ascontiguousarray(keys[piece]), np.ascontiguousarray(amounts[piece], np.float64), sums)


def sums_by(keys: NDArray[Any], amounts: NDArray[Any], size: int) -> Floats:
    sums = np.zeros(size)
    add_by(keys, amounts, sums)
    return sums


def looked_up(values: NDArray[Any], places: NDArray[Any], missing: float = -1) -> NDArray[Any]:
    """Return `values[places]`, with `missing` where a place is -1."""
    padded, found = np.append(values, np.array(missing, values.dtype)), np.empty(len(places), values.dtype)
    for piece in pieces(len(places)):
        found[piece] = padded.take(places[piece])
    return found


def numbered(keys: NDArray[Any]) -> tuple[NDArray[np.int64], Indices]:
    """Return the distinct keys in order, and each key's place among them. The key -1 is left out, and stays -1.

    Example: [7, -1, 3, 7] gives [3, 7] and [1, -1, 0, 1].
    """
    if (size := int(keys.max(initial=-1)) + 1) < _SMALL_RANGE:
        occurs = np.zeros(size + 1, bool)
        for piece in pieces(len(keys)):
            occurs[keys[piece].astype(np.intp)] = True
        return np.flatnonzero(occurs[:size]), looked_up(np.cumsum(occurs[:size], dtype=np.int32) - 1, keys)
    # NumPy's own inverse uses its AVX2 argsort, which crashes now and then under QEMU 7.2's emulation.
    distinct = np.unique(keys)
    places = np.searchsorted(distinct, keys)
    has_none = int(distinct[0] < 0)
    return distinct[has_none:].astype(np.int64), places.astype(np.int32) - np.int32(has_none)
