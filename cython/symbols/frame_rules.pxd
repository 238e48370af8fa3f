from libc.stdint cimport uint8_t, uint16_t, uint64_t

from uncore_plugin._native.elfutils cimport Operation

cdef enum:
    REGISTERS = 33
    FRAME_ADDRESS = REGISTERS  # the canonical one, which the registers' expressions start from
    CACHE_BITS = 12
    CACHED = 1 << CACHE_BITS

ctypedef struct Rule:  # how to get the caller's registers at one address
    uint64_t address
    bint exists
    bint is_signal_frame
    bint return_is_undefined  # the outermost frame
    int return_register
    int saved_count
    uint8_t saved[REGISTERS]  # the registers that have an expression
    uint16_t starts[REGISTERS + 2]  # in `operations`: expression n ends where n + 1 starts
    Operation *operations

cdef class FrameRules:
    cdef void *elf
    cdef void *dwarf
    cdef void *eh_frame
    cdef void *debug_frame
    cdef Rule *cache[CACHED]

    cdef Rule *at(self, uint64_t address) except NULL
