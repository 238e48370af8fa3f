from libc.stdint cimport uint64_t

from uncore_plugin._native.byte_buffer cimport ByteBuffer

cdef class SampledRows:
    cdef Py_ssize_t columns
    cdef uint64_t origin, interval, first_tick, start
    cdef ByteBuffer weights  # by generator
    cdef ByteBuffer sums  # by tick from `first_tick` on and by column, the weights of the samples after that tick

    cdef void add(self, size_t generator, uint64_t time) noexcept nogil
