"""The inner loop of the equal split."""

from uncore_plugin._native.presence cimport SENSES, Presence


def add_shares(const Presence[::1] rows, const double[:, ::1] increases, double[:, :, ::1] totals):
    """Adds each row's part of its interval's `increases` to `totals`, by region, sense and column."""
    cdef Py_ssize_t at, column, columns = increases.shape[1]
    cdef const double *increase
    cdef double *total
    cdef double part
    cdef int sense
    with nogil:
        for at in range(rows.shape[0]):
            increase = &increases[rows[at].interval, 0]
            for sense in range(SENSES):
                part = rows[at].parts[sense]
                total = &totals[rows[at].region, sense, 0]
                if part:
                    for column in range(columns):
                        total[column] += part * increase[column]
