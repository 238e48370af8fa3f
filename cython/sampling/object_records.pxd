"""What the journal holds about data objects. docs/trace-format.md is the specification."""

from libc.stdint cimport uint32_t, uint64_t

from uncore_plugin._native.stack_record cimport StackRecord

cdef enum:
    NONE = 0x7FFFFFFF  # in place of an allocation, a node or a label

cdef enum:  # `Access` in trace/format/objects.py
    LOAD = 1
    STORE = 2
    FAULT = 4
    POINTER = 8
    BEYOND_L1 = 16
    FROM_MEMORY = 32
    REMOTE = 64
    FIRST_TOUCH = 128
    REFAULT = 256
    IN_KERNEL = 512
    ON_STACK = 1 << 31  # never stored: the sample gets the object `[stack]`

cdef enum:  # the first five are `KINDS` in trace/format/objects.py
    HEAP
    MAPPED
    STATIC
    STACK
    NAMED
    RELEASED
    RENAMED

cdef struct DataRecord:  # a call-stack sample of a recording with objects
    StackRecord sample
    uint64_t address
    uint32_t allocation, access

cdef struct AllocationRecord:
    uint64_t time, address, bytes
    uint32_t kind, number, node, label
    uint32_t thread  # any of its process
    uint32_t unused
