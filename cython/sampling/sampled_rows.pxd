from libc.stdint cimport uint8_t, uint64_t

from uncore_plugin._native.byte_buffer cimport ByteBuffer
from uncore_plugin._native.sample_worker cimport Sample

cdef enum:
    MOST_CPUS = 65536

cdef class SampledRows:
    cdef Py_ssize_t columns
    cdef uint64_t origin, interval, first_tick, start
    cdef uint8_t is_own[MOST_CPUS]  # whether a CPU's samples count
    cdef ByteBuffer weights  # by generator
    cdef ByteBuffer sums  # by tick from `first_tick` on and by column, the weights of the samples after that tick

    cdef void add(self, const Sample *samples, size_t count) noexcept nogil
