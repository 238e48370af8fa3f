"""Reads one thread's perf groups, and adds them up to series."""

from libc.stdint cimport UINT64_MAX, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from uncore_plugin._native.system cimport allocate, raw_read

cdef enum:
    # What a group's answer holds in front of its values.
    ENABLED = 1
    RUNNING = 2
    VALUES = 3


cdef class ThreadCounters:
    def __cinit__(self, list groups, list totals):
        cdef Py_ssize_t index, count = 0
        counters = [counter for _, members in groups for counter in members]
        self.width = len(totals)
        self.groups = <Group *>allocate(len(groups), sizeof(Group))
        self.terms = <Term *>allocate(sum(map(len, counters)), sizeof(Term))
        self.answer = <uint64_t *>allocate(VALUES + len(counters), sizeof(uint64_t))
        self.sums = <uint64_t *>allocate(self.width, sizeof(uint64_t))
        for index in range(self.width):
            self.sums[index] = totals[index]
        for index, (descriptor, members) in enumerate(groups):
            first = count
            for counter, its_series in enumerate(members):
                for series in its_series:
                    self.terms[count] = Term(counter, range(self.width)[series], 0)
                    count += 1
            self.groups[index] = Group(descriptor, len(members), first, count, 0, 0, 0, False, True)
        self.group_count = len(groups)

    def __dealloc__(self):
        free(self.groups)
        free(self.terms)
        free(self.answer)
        free(self.sums)

    cdef void advance(self, Group *group) noexcept nogil:
        """Adds what a group has counted since its last read."""
        cdef Py_ssize_t index, size = (VALUES + group.size) * sizeof(uint64_t)
        cdef uint64_t enabled, running, change
        cdef Term *term
        group.fresh, group.failed = False, raw_read(group.descriptor, self.answer, size) != size
        if group.failed:
            self.failures += 1
            return
        group.wanted = self.answer[ENABLED]
        enabled, running = self.answer[ENABLED] - group.enabled, self.answer[RUNNING] - group.running
        if enabled and not running:  # it had no turn, so its next increment stands for this time too
            return
        group.fresh, group.enabled, group.running = True, self.answer[ENABLED], self.answer[RUNNING]
        for index in range(group.first_term, group.end_term):
            term = &self.terms[index]
            change = self.answer[VALUES + term.counter] - term.last
            term.last += change
            self.sums[term.series] += <uint64_t>(<double>change * enabled / running) if running < enabled else change

    cdef void read(self, uint64_t *values, bint only_fresh) noexcept nogil:
        """A series is all ones if it failed or never had a turn; with `only_fresh`, if it had none since last time."""
        cdef Py_ssize_t index, term
        cdef Group *group
        for index in range(self.group_count):
            if self.groups[index].descriptor >= 0:
                self.advance(&self.groups[index])
        memcpy(values, self.sums, self.width * sizeof(uint64_t))
        for index in range(self.group_count):
            group = &self.groups[index]
            if group.failed or (not group.fresh and (only_fresh or not group.running)):
                for term in range(group.first_term, group.end_term):
                    values[self.terms[term].series] = UINT64_MAX

    def values(self):
        cdef Py_ssize_t index
        cdef uint64_t[::1] values = memoryview(bytearray(8 * self.width)).cast("Q")
        self.read(&values[0], False)
        return [None if values[index] == UINT64_MAX else values[index] for index in range(self.width)]

    def totals(self):
        return [self.sums[index] for index in range(self.width)]

    def times(self):
        cdef Py_ssize_t index, term
        cdef Group *group
        times = [(0, 0)] * self.width
        for index in range(self.group_count):
            group = &self.groups[index]
            for term in range(group.first_term, group.end_term):
                times[self.terms[term].series] = (group.wanted, group.running)
        return times

    def detach(self):
        cdef Py_ssize_t index
        for index in range(self.group_count):
            self.groups[index].descriptor = -1
