"""Sums by key in one pass. NumPy's ways copy the keys to 64 bits first, and hold the GIL."""

from libc.stdint cimport int16_t, int32_t, int64_t

ctypedef fused Key:
    int16_t
    int32_t
    int64_t


def add_by_key(const Key[::1] keys, const double[::1] amounts, double[::1] sums):
    """Adds each amount to the sum of its key. Negative keys are left out."""
    cdef Py_ssize_t at
    cdef bint is_valid = keys.shape[0] == amounts.shape[0]
    with nogil:
        for at in range(keys.shape[0] if is_valid else 0):
            if keys[at] >= sums.shape[0]:
                is_valid = False
            elif keys[at] >= 0:
                sums[keys[at]] += amounts[at]
    if not is_valid:
        raise IndexError("the keys do not fit the amounts or the sums")
