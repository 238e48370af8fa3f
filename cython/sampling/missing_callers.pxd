from libc.stdint cimport uint32_t, uint64_t

from uncore_plugin._native.byte_buffer cimport ByteBuffer
from uncore_plugin._native.stack_walk cimport Step

cdef enum:
    MOST_REGISTERS = 33
    LATEST_SLOTS = 1024

ctypedef struct Visit:  # a sample of one thread at one instruction
    Step step
    uint64_t time
    uint32_t tid, life, generator
    bint in_kernel
    Py_ssize_t sample  # if it lacks callers, its place among the worker's samples. Else -1
    bint has_stack
    bint is_certain
    uint32_t stack  # the worker's number for it
    uint64_t steady  # a bit for each register that it shares with a neighbour which has the same stack
    uint64_t registers[MOST_REGISTERS]

cdef class MissingCallers:
    cdef int register_count
    cdef ByteBuffer visits
    cdef Py_ssize_t lacking
    cdef Visit latest[LATEST_SLOTS]  # by thread and instruction, the last with callers before `visits`

    cdef Visit *add(self, const uint64_t *registers, Py_ssize_t sample) noexcept nogil
    cdef void fill_in(self) noexcept nogil
    cdef uint64_t equal_registers(self, const Visit *one, const Visit *other) noexcept nogil
    cdef void link(self, Visit *earlier, Visit *later) noexcept nogil
    cdef void choose(self, Visit *visit, const Visit *before, const Visit *after) noexcept nogil
    cdef Visit *slot_of(self, const Visit *visit) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef void forget(self) noexcept nogil
