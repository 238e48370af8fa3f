from libc.stdint cimport uint32_t, uint64_t

# A call-stack sample, as the journal has it.
cdef struct StackRecord:
    uint64_t time
    uint32_t node, cpu
