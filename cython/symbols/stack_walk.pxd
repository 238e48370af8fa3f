from libc.stdint cimport uint8_t, uint64_t

from uncore_plugin._native.code_map cimport Code, CodeView
from uncore_plugin._native.expressions cimport Registers, Stack
from uncore_plugin._native.frame_rules cimport REGISTERS, Rule

cdef enum:
    MOST_FRAMES = 1024
    CACHE_BITS = 14

ctypedef struct Step:  # a frame of a stack
    uint64_t address  # within its current instruction, which for a caller is the call
    const Code *code  # NULL outside all code

cdef class StackWalker:
    cdef uint8_t sampled[REGISTERS]
    cdef readonly int sampled_count
    cdef int program_counter, stack_pointer, frame_pointer
    cdef uint64_t preserved, address_mask, vector_granules
    cdef bint calls_push
    cdef uint64_t lowest, highest  # the addresses that the frames of the last stack are known to span
    cdef Rule *cache[1 << CACHE_BITS]

    cdef int unwind(self, CodeView view, const uint64_t *registers, const char *stack, uint64_t size,
                    Step *steps) noexcept nogil
    cdef uint64_t caller_from_register(self, const Code *code, uint64_t address, uint64_t link_register) noexcept nogil
    cdef const Rule *rule_at(self, const Code *code, uint64_t address) noexcept nogil
    cdef bint step_by_rule(self, Registers *frame, const Stack *stack, const Rule *rule) noexcept nogil
    cdef bint step_over_trampoline(self, Registers *frame, const Stack *stack, CodeView view) noexcept nogil
    cdef bint step_by_frame_pointer(self, Registers *frame, const Stack *stack) noexcept nogil
