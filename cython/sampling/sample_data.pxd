"""What a sample says about data objects: an address, and the kind of access."""

from libc.stdint cimport uint32_t, uint64_t

from uncore_plugin._native.code_map cimport CodeView, code_at
from uncore_plugin._native.object_records cimport BEYOND_L1, FROM_MEMORY, LOAD, REMOTE, STORE

cdef extern from "<linux/perf_event.h>":
    enum:
        PERF_MEM_OP_LOAD, PERF_MEM_OP_STORE, PERF_MEM_LVL_SHIFT
        PERF_MEM_LVL_NA, PERF_MEM_LVL_HIT, PERF_MEM_LVL_L1, PERF_MEM_LVL_LOC_RAM, PERF_MEM_LVL_REM_RAM1
        PERF_MEM_LVL_REM_RAM2

cdef enum:
    LEVEL_NUMBER_SHIFT = 33
    REMOTE_SHIFT = 37
    NUMBER_L1 = 1
    NUMBER_CXL = 9
    NUMBER_RAM = 13
    NUMBER_PMEM = 14
    NUMBER_UNKNOWN = 15
    NEAR_STACK = 1 << 16


cdef inline uint32_t access_of(uint64_t source) noexcept nogil:
    """From perf's data source. 0 for an instruction that is no load or store, as most of IBS's are.

    Kernels give the level in an older field, in a newer one, or in both.
    """
    cdef uint32_t access = (LOAD if source & PERF_MEM_OP_LOAD else 0) | (STORE if source & PERF_MEM_OP_STORE else 0)
    cdef uint64_t level = source >> PERF_MEM_LVL_SHIFT, number = source >> LEVEL_NUMBER_SHIFT & 15
    cdef bint is_remote = level & (PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2) != 0
    cdef bint is_in_l1 = level & PERF_MEM_LVL_HIT and level & PERF_MEM_LVL_L1
    if not access & LOAD:
        return access
    if is_remote or level & PERF_MEM_LVL_LOC_RAM or number in (NUMBER_RAM, NUMBER_CXL, NUMBER_PMEM):
        return access | BEYOND_L1 | FROM_MEMORY | (REMOTE if is_remote or source >> REMOTE_SHIFT & 1 else 0)
    if level & PERF_MEM_LVL_NA:
        is_in_l1 = number in (0, NUMBER_L1, NUMBER_UNKNOWN)
    return access if is_in_l1 else access | BEYOND_L1


cdef inline uint64_t some_pointer(const uint64_t *registers, int count, uint64_t stack_pointer, CodeView view,
                                  uint64_t chance) noexcept nogil:
    """Any one register that may point to data outside the stack, or 0. Values below 4 GiB may as well be indices."""
    cdef uint64_t value, found = 0, candidates = 0
    cdef int index
    for index in range(count):
        value = registers[index]
        if value >> 32 and not value >> 56 and value - stack_pointer + NEAR_STACK > 2 * NEAR_STACK:
            if not code_at(view, value, NULL):
                candidates += 1
                chance = chance * 0x9E3779B97F4A7C15ULL + 1
                found = value if (chance >> 32) % candidates == 0 else found
    return found
