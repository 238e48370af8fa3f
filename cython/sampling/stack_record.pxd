from libc.stdint cimport uint16_t, uint32_t, uint64_t

# A call-stack sample, as the journal has it. Generator 0 goes by time.
cdef struct StackRecord:
    uint64_t time
    uint32_t node
    uint16_t cpu, generator
