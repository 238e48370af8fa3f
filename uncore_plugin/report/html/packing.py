"""Arrays as text, for the page's data. assets/data.js unpacks them."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np
from numpy.typing import NDArray


def packed(array: NDArray[Any], dtype: str) -> str:
    with np.errstate(over="ignore"):
        return base64.b64encode(array.astype(dtype).tobytes()).decode()


def varints(numbers: NDArray[Any]) -> str:
    """Whole numbers as zigzag varints: 7 bits a byte, the lowest first, and the top bit set where more follow."""
    signed = numbers.astype(np.int64)
    zigzag = ((signed << 1) ^ (signed >> 63)).view(np.uint64)
    length = max(1, -(-int(zigzag.max(initial=0)).bit_length() // 7))
    rest = zigzag[:, None] >> (7 * np.arange(length, dtype=np.uint64))
    is_used = (rest > 0) | (np.arange(length) == 0)
    return packed((rest.astype(np.uint8) & 127 | (rest > 127).astype(np.uint8) << 7)[is_used], "u1")
