from uncore_plugin._native.byte_buffer cimport ByteBuffer

cdef class FinishedSamples:
    cdef ByteBuffer buffer  # of `Sample`s
