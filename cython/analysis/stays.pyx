"""Where one thread's stays overlap windows of time. Stay `k` lasts from `time[k]` to `time[k + 1]`.

Windows are in order and do not overlap.
"""

from libc.stdint cimport int16_t


cdef inline double overlap(double start, double end, double window_start, double window_end) noexcept nogil:
    return max(min(end, window_end) - max(start, window_start), 0.0)


cdef Py_ssize_t first_window(double moment, const double[::1] ends) noexcept nogil:
    """The first that ends after the moment."""
    cdef Py_ssize_t low = 0, high = ends.shape[0], middle
    while low < high:
        middle = (low + high) // 2
        if ends[middle] > moment:
            high = middle
        else:
            low = middle + 1
    return low


def add_seconds(const double[:] time, const int16_t[::1] columns, float weight, const double[::1] starts,
                const double[::1] ends, float[:, ::1] table):
    """Adds each stay's seconds in each window to its column. A negative column is left out."""
    cdef Py_ssize_t stay = 0, window = first_window(time[0], ends)
    cdef bint stay_ends_first
    with nogil:
        while stay < time.shape[0] - 1 and window < starts.shape[0]:
            if columns[stay] >= 0 and time[stay + 1] > starts[window]:
                table[window, columns[stay]] += weight * overlap(time[stay], time[stay + 1], starts[window], ends[window])
            stay_ends_first = time[stay + 1] <= ends[window]
            stay += stay_ends_first
            window += not stay_ends_first


def add_to_windows(const double[:] time, const float[::1] rates, const double[::1] starts, const double[::1] ends,
                   double[::1] amounts):
    """Adds what each stay's rate comes to in each window."""
    cdef Py_ssize_t stay = 0, window = first_window(time[0], ends)
    cdef bint stay_ends_first
    with nogil:
        while stay < time.shape[0] - 1 and window < starts.shape[0]:
            amounts[window] += rates[stay] * overlap(time[stay], time[stay + 1], starts[window], ends[window])
            stay_ends_first = time[stay + 1] <= ends[window]
            stay += stay_ends_first
            window += not stay_ends_first


def add_to_stays(const double[:] time, const double[::1] rates, const double[::1] starts, const double[::1] ends,
                 double[::1] amounts):
    """Adds what each window's rate comes to in each stay."""
    cdef Py_ssize_t stay = 0, window = first_window(time[0], ends)
    cdef bint stay_ends_first
    with nogil:
        while stay < time.shape[0] - 1 and window < starts.shape[0]:
            amounts[stay] += rates[window] * overlap(time[stay], time[stay + 1], starts[window], ends[window])
            stay_ends_first = time[stay + 1] <= ends[window]
            stay += stay_ends_first
            window += not stay_ends_first
