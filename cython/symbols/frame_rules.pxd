from libc.stdint cimport uint8_t, uint16_t, uint64_t

from uncore_plugin._native.elfutils cimport Operation
from uncore_plugin._native.mutex cimport pthread_mutex_t

cdef enum:
    REGISTERS = 33
    FRAME_ADDRESS = REGISTERS  # the canonical one, which the registers' formulas start from

# How to get one of the caller's registers. Nearly all are a register plus an offset, and need no `operations`.
ctypedef struct Formula:
    uint64_t offset
    uint16_t first_operation, operations
    uint8_t target, base
    uint8_t is_value  # and not the address at which the value was saved

ctypedef struct Rule:  # how to get the caller's registers at one address
    uint64_t table, address
    bint exists
    bint is_signal_frame
    bint return_is_undefined  # the outermost frame
    bint return_is_saved
    int return_register
    int count
    Formula *formulas  # the first is that of the frame address
    Operation *operations

ctypedef struct RuleTable:
    uint64_t serial  # tells it from an earlier table at the same address
    bint is_python  # the interpreter, which calls itself through generated trampolines
    void *eh_frame
    void *debug_frame
    pthread_mutex_t lock  # libdw caches what it has read

cdef class FrameRules:
    cdef void *elf
    cdef void *dwarf
    cdef RuleTable table

cdef Rule *decode_rule(RuleTable *table, uint64_t address) noexcept nogil
