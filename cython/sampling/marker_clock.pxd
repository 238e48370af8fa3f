cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef struct Moment:
    uint64_t cycles, nanoseconds


@cython.final
cdef class CycleClock:
    cdef Moment *moments
    cdef Py_ssize_t count
    cdef Moment start
    cdef uint64_t length
    cdef double slope

    cpdef uint64_t note(self) noexcept
    cdef void choose_stretch(self, uint64_t cycles) noexcept

    cdef inline uint64_t nanoseconds(self, uint64_t cycles) noexcept:
        if cycles - self.start.cycles > self.length:
            self.choose_stretch(cycles)
        return self.start.nanoseconds + <int64_t>(<int64_t>(cycles - self.start.cycles) * self.slope)
