from libc.stdint cimport uint32_t, uint64_t

cdef enum:
    MSR_SPACE = 0

cdef struct Access:
    int space
    uint32_t address
    uint32_t size
    int error
    uint64_t value

cdef class Registers:
    cdef void fetch(self, Access *accesses, int count) noexcept nogil
    cdef int put(self, int space, uint32_t address, uint64_t value) noexcept nogil
