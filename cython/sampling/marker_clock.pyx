"""Turns markers' cycle counts into nanoseconds of CLOCK_MONOTONIC, between moments at which both were read."""

cimport cython
from libc.stdint cimport UINT64_MAX, int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memmove

from uncore_plugin._native.system cimport allocate

cdef extern from "clock.h":
    uint64_t read_cycles_in_order()
    uint64_t read_nanoseconds()

cdef enum:
    MOST_MOMENTS = 4096
    TRIES = 4


@cython.final
cdef class CycleClock:
    def __cinit__(self):
        self.moments = <Moment *>allocate(MOST_MOMENTS, sizeof(Moment))
        while self.count < 2:
            self.note()

    def __dealloc__(self):
        free(self.moments)

    cpdef uint64_t note(self) noexcept:
        """Reads both clocks, and returns the nanoseconds. Of a few tries, the quickest was not interrupted."""
        cdef uint64_t before, nanoseconds, spread, least = UINT64_MAX
        cdef Moment best = Moment(0, 0)
        cdef Py_ssize_t index
        for index in range(TRIES):
            before = read_cycles_in_order()
            nanoseconds = read_nanoseconds()
            spread = read_cycles_in_order() - before
            if spread <= least:
                least, best = spread, Moment(before + spread // 2, nanoseconds)
        if self.count == MOST_MOMENTS:  # few markers are old, so every second one of the older half can go
            for index in range(MOST_MOMENTS // 4):
                self.moments[index] = self.moments[2 * index]
            memmove(self.moments + MOST_MOMENTS // 4, self.moments + MOST_MOMENTS // 2,
                    MOST_MOMENTS // 2 * sizeof(Moment))
            self.count -= MOST_MOMENTS // 4
        if not self.count or best.cycles > self.moments[self.count - 1].cycles:
            self.moments[self.count] = best
            self.count += 1
        return best.nanoseconds

    cdef void choose_stretch(self, uint64_t cycles) noexcept:
        cdef Py_ssize_t low = 0, high = self.count - 1, middle
        while high - low > 1:
            middle = (low + high) // 2
            if self.moments[middle].cycles <= cycles:
                low = middle
            else:
                high = middle
        self.start = self.moments[low]
        self.length = self.moments[high].cycles - self.start.cycles
        self.slope = <double>(self.moments[high].nanoseconds - self.start.nanoseconds) / self.length
