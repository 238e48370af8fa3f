from libc.stdint cimport uint64_t


cdef struct Group:
    int descriptor
    Py_ssize_t size
    Py_ssize_t first_term, end_term
    uint64_t enabled, running  # as of the last answer that showed it running
    uint64_t wanted  # the enabled time of the last answer of all
    bint failed, fresh


cdef struct Term:
    Py_ssize_t counter, series
    uint64_t last


cdef class ThreadCounters:
    cdef Group *groups
    cdef Term *terms
    cdef uint64_t *answer
    cdef uint64_t *sums
    cdef Py_ssize_t group_count, width
    cdef readonly uint64_t failures

    cdef void advance(self, Group *group) noexcept nogil
    cdef void read(self, uint64_t *values, bint only_fresh) noexcept nogil
