"""Finds the callers of samples that were taken without a copy of the stack, because a ring was full.

Such a sample gets the stack of the thread's sample before or after it at the same instruction. Registers tell which
of the two: many keep their values during one call, and change from call to call.
"""

cimport cython
from libc.stdlib cimport free, qsort
from libc.string cimport memcpy, memset

from uncore_plugin._native.byte_buffer cimport extend

cdef extern from *:
    int bit_count "__builtin_popcountll"(uint64_t bits) nogil

cdef enum:
    FURTHEST_NS = 200000000


cdef inline bint is_same_place(const Visit *one, const Visit *other) noexcept nogil:
    return one.tid == other.tid and one.step.address == other.step.address


cdef inline uint64_t time_between(const Visit *one, const Visit *other) noexcept nogil:
    return max(one.time, other.time) - min(one.time, other.time)


cdef inline const Visit *if_near(const Visit *other, const Visit *visit) noexcept nogil:
    return other if other and is_same_place(other, visit) and time_between(other, visit) < FURTHEST_NS else NULL


cdef int by_place_and_time(const void *first, const void *second) noexcept nogil:
    cdef const Visit *one = <const Visit *>first
    cdef const Visit *other = <const Visit *>second
    if one.tid != other.tid:
        return -1 if one.tid < other.tid else 1
    if one.step.address != other.step.address:
        return -1 if one.step.address < other.step.address else 1
    return (one.time > other.time) - (one.time < other.time)


@cython.final
cdef class MissingCallers:
    def __cinit__(self, int register_count):
        self.register_count = min(register_count, <int>MOST_REGISTERS)

    def __dealloc__(self):
        free(self.visits.data)

    cdef Visit *add(self, const uint64_t *registers, Py_ssize_t sample) noexcept nogil:
        """Return the new visit for the caller to describe, or NULL if there is no memory for it."""
        cdef Visit *visit = <Visit *>extend(&self.visits, sizeof(Visit))
        if visit:
            memcpy(visit.registers, registers, self.register_count * sizeof(uint64_t))
            visit.sample, visit.has_stack, visit.is_certain, visit.steady = sample, sample < 0, False, 0
            self.lacking += sample >= 0
        return visit

    cdef uint64_t equal_registers(self, const Visit *one, const Visit *other) noexcept nogil:
        cdef uint64_t bits = 0
        cdef int index
        for index in range(self.register_count if other else 0):
            bits |= <uint64_t>(one.registers[index] == other.registers[index]) << index
        return bits

    cdef void link(self, Visit *earlier, Visit *later) noexcept nogil:
        """For two visits with callers that follow each other."""
        if is_same_place(earlier, later) and earlier.stack == later.stack:
            later.steady = self.equal_registers(earlier, later)
            earlier.steady = earlier.steady if earlier.steady else later.steady

    cdef void fill_in(self) noexcept nogil:
        """Give the visits that lack callers a stack, where one is near."""
        cdef Visit *visits = <Visit *>self.visits.data
        cdef Visit *before = NULL
        cdef Py_ssize_t at, following = 0, count = self.visits.used // sizeof(Visit)
        if not self.lacking:
            return
        qsort(visits, count, sizeof(Visit), by_place_and_time)
        for at in range(count):
            if visits[at].sample < 0:
                self.link(before if before and is_same_place(before, &visits[at]) else self.slot_of(&visits[at]),
                          &visits[at])
                before = &visits[at]
        for at in range(count):
            if not at or not is_same_place(&visits[at], &visits[at - 1]):
                before = self.slot_of(&visits[at])
            if visits[at].sample < 0:
                before = &visits[at]
                continue
            following = max(following, at)
            while following < count and visits[following].sample >= 0:
                following += 1
            self.choose(
                &visits[at],
                if_near(before, &visits[at]),
                if_near(&visits[following] if following < count else NULL, &visits[at]))

    cdef void choose(self, Visit *visit, const Visit *before, const Visit *after) noexcept nogil:
        """It is certain if it has all steady registers of the chosen neighbour, and the other is no rival."""
        cdef int lead = bit_count(self.equal_registers(visit, after)) - bit_count(self.equal_registers(visit, before))
        cdef bint has_rival = before != NULL and after != NULL and before.stack != after.stack and not lead
        cdef const Visit *chosen = before
        if after and (not before or lead > 0 or not lead and time_between(visit, after) < time_between(visit, before)):
            chosen = after
        if chosen:
            visit.stack, visit.has_stack = chosen.stack, True
            visit.is_certain = (
                chosen.steady != 0 and not has_rival and not chosen.steady & ~self.equal_registers(visit, chosen))

    cdef Visit *slot_of(self, const Visit *visit) noexcept nogil:
        cdef uint64_t hash = (visit.step.address ^ <uint64_t>visit.tid << 32) * 0x9E3779B97F4A7C15ULL
        return &self.latest[(hash >> 40) % LATEST_SLOTS]

    cdef void clear(self) noexcept nogil:
        """Keep only the latest visit with callers at each place."""
        cdef Visit *visits = <Visit *>self.visits.data
        cdef Visit *slot
        cdef size_t at
        for at in range(self.visits.used // sizeof(Visit)):
            slot = self.slot_of(&visits[at])
            if visits[at].sample < 0 and visits[at].time > slot.time:
                self.link(slot, &visits[at])
                slot[0] = visits[at]
        self.visits.used = self.lacking = 0

    cdef void forget(self) noexcept nogil:
        """For when the stacks get new numbers."""
        memset(self.latest, 0, sizeof(self.latest))
