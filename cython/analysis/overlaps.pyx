"""Sums over the overlaps of one thread's segments with windows of time.

Segment `k` lasts from `time[k]` to `time[k + 1]` in the row `rows[k]`. `columns` go by row, and -1 is none of either.
It has `density[k]` units of evidence a second, or 1 if `density` is None. Windows are in order and do not overlap.
"""

from libc.stdint cimport int16_t, int32_t


cdef inline double overlap(double start, double end, double window_start, double window_end) noexcept nogil:
    return max(min(end, window_end) - max(start, window_start), 0.0)


cdef Py_ssize_t first_window(double moment, const double[::1] ends) noexcept nogil:
    """The first window that ends after the moment."""
    cdef Py_ssize_t low = 0, high = ends.shape[0], middle
    while low < high:
        middle = (low + high) // 2
        if ends[middle] > moment:
            high = middle
        else:
            low = middle + 1
    return low


def add_evidence(const double[:] time, const int32_t[::1] rows, const int16_t[::1] columns, const float[::1] density,
                 float weight, const double[::1] starts, const double[::1] ends, float[:, ::1] matrix):
    """Adds the thread's evidence, times `weight`, to a matrix by window and column."""
    cdef Py_ssize_t at = 0, window = first_window(time[0], ends)
    cdef bint segment_ends_first, is_dense = density is not None
    with nogil:
        while at < time.shape[0] - 1 and window < starts.shape[0]:
            if time[at + 1] > starts[window] and rows[at] >= 0 and columns[rows[at]] >= 0:
                matrix[window, columns[rows[at]]] += (weight * (density[at] if is_dense else 1)
                                                      * overlap(time[at], time[at + 1], starts[window], ends[window]))
            segment_ends_first = time[at + 1] <= ends[window]
            at += segment_ends_first
            window += not segment_ends_first


def add_parts(const double[:] time, const int32_t[::1] rows, const int16_t[::1] columns, const float[::1] density,
              float weight, const double[::1] usual_s, const double[::1] cuts, const double[::1] starts,
              const double[::1] ends, float[:, :, ::1] matrix):
    """As `add_evidence`, for a matrix by window, column and part of a segment.

    A segment is cut at each of the rising `cuts` after its start, and likewise before its end, but not beyond its
    middle. They are shares of its column's `usual_s`, or of its own length if it has a density.
    """
    cdef Py_ssize_t at = 0, window = first_window(time[0], ends), column, part, middle = cuts.shape[0]
    cdef bint segment_ends_first, is_dense = density is not None
    cdef double start, end, rate, outer, inner
    with nogil:
        while at < time.shape[0] - 1 and window < starts.shape[0]:
            start, end = time[at], time[at + 1]
            column = columns[rows[at]] if end > starts[window] and rows[at] >= 0 else -1
            if column >= 0:
                rate, inner = weight * (density[at] if is_dense else 1), 0
                for part in range(middle):
                    outer = inner
                    inner = min(cuts[part] * (end - start if is_dense else usual_s[column]), (end - start) / 2)
                    matrix[window, column, part] += rate * overlap(
                        start + outer, start + inner, starts[window], ends[window])
                    matrix[window, column, 2 * middle - part] += rate * overlap(
                        end - inner, end - outer, starts[window], ends[window])
                matrix[window, column, middle] += rate * overlap(
                    start + inner, end - inner, starts[window], ends[window])
            segment_ends_first = end <= ends[window]
            at += segment_ends_first
            window += not segment_ends_first


def add_demand(const double[:] time, const int32_t[::1] rows, const int16_t[::1] columns, const float[::1] density,
               const double[::1] rates, const double[::1] caps, const double[::1] factors, const double[::1] starts,
               const double[::1] ends, double[::1] free, double[::1] capped):
    """Adds each segment's demand to `free`, by window. `rates` and `caps` go by column, and `factors` by window.

    A segment whose rate times the window's factor would exceed its cap adds the cap's amount to `capped` instead.
    """
    cdef Py_ssize_t at = 0, window = first_window(time[0], ends), column
    cdef bint segment_ends_first, is_dense = density is not None
    cdef double rate, seconds
    with nogil:
        while at < time.shape[0] - 1 and window < starts.shape[0]:
            column = columns[rows[at]] if rows[at] >= 0 else -1
            if column >= 0:
                rate = rates[column] * (density[at] if is_dense else 1)
                seconds = overlap(time[at], time[at + 1], starts[window], ends[window])
                if rate * factors[window] > caps[column]:
                    capped[window] += caps[column] * seconds
                else:
                    free[window] += rate * seconds
            segment_ends_first = time[at + 1] <= ends[window]
            at += segment_ends_first
            window += not segment_ends_first


def add_amounts(const double[:] time, const int32_t[::1] rows, const int16_t[::1] columns, const float[::1] density,
                const double[::1] rates, const double[::1] caps, const double[::1] factors, const double[::1] starts,
                const double[::1] ends, double[::1] amounts, bint by_row, double least):
    """Adds each segment's rate times the factor of each window that it overlaps, up to its cap.

    `amounts` go by row if `by_row`, and else by segment. Rates below `least` are left out, and their sum returned.
    """
    cdef Py_ssize_t at = 0, window = first_window(time[0], ends), column
    cdef bint segment_ends_first, is_dense = density is not None
    cdef double rate, amount, left_out = 0
    with nogil:
        while at < time.shape[0] - 1 and window < starts.shape[0]:
            column = columns[rows[at]] if rows[at] >= 0 else -1
            if column >= 0:
                rate = min(rates[column] * (density[at] if is_dense else 1) * factors[window], caps[column])
                amount = rate * overlap(time[at], time[at + 1], starts[window], ends[window])
                amounts[rows[at] if by_row else at] += amount * (rate >= least)
                left_out += amount * (rate < least)
            segment_ends_first = time[at + 1] <= ends[window]
            at += segment_ends_first
            window += not segment_ends_first
    return left_out
