"""Turns one thread's call-stack samples into the entries and exits that they imply."""

cimport cython
from libc.stdint cimport int32_t

from uncore_plugin._native.region_event cimport ENTER, NO_REGION, OUTERMOST, RegionEvent

import numpy as np


@cython.final
cdef class StackTree:
    """A node is a region under a parent node, or under -1. Parents have lower numbers than their children."""

    cdef const int32_t[::1] parents, regions
    cdef int32_t[::1] depths, opened, pending
    cdef RegionEvent *events
    cdef Py_ssize_t count

    def __init__(self, parents, regions, int region_count):
        cdef int32_t node
        self.parents = parents
        self.regions = regions
        self.depths = np.zeros(len(parents), np.int32)
        self.pending = np.zeros(len(parents) + 1, np.int32)
        self.opened = np.zeros(region_count, np.int32)
        for node in range(self.parents.shape[0]):
            self.depths[node] = self.depth(self.parents[node]) + 1

    cdef inline int32_t depth(self, int32_t node) noexcept:
        return self.depths[node] if node >= 0 else 0

    cdef inline void emit(self, int32_t node, double time, bint entered) noexcept:
        cdef int32_t region = self.regions[node], parent = self.parents[node]
        self.opened[region] -= not entered
        if self.events:
            self.events[self.count] = RegionEvent(
                time, region, self.regions[parent] if parent >= 0 else NO_REGION,
                (ENTER if entered else 0) | (0 if self.opened[region] else OUTERMOST))
        self.opened[region] += entered
        self.count += 1

    cdef void move(self, int32_t node, int32_t target, double time) noexcept:
        cdef int32_t waiting = 0
        while node != target:
            if self.depth(node) >= self.depth(target):
                self.emit(node, time, False)
                node = self.parents[node]
            else:
                self.pending[waiting] = target
                waiting += 1
                target = self.parents[target]
        while waiting:
            waiting -= 1
            self.emit(self.pending[waiting], time, True)

    cdef void walk(self, const double[:] time, const int32_t[::1] nodes, double period) noexcept:
        """A sample stands for the period around it. Up to the next sample, that stretches to the middle."""
        cdef Py_ssize_t at, last = nodes.shape[0] - 1
        self.count = 0
        self.move(-1, nodes[0], time[0] - period / 2)
        for at in range(last):
            if time[at + 1] - time[at] < 1.5 * period:
                self.move(nodes[at], nodes[at + 1], (time[at] + time[at + 1]) / 2)
            else:
                self.move(nodes[at], -1, time[at] + period / 2)
                self.move(-1, nodes[at + 1], time[at + 1] - period / 2)
        self.move(nodes[last], -1, time[last] + period / 2)

    def events_of(self, time, nodes, double period, dtype):
        cdef RegionEvent[::1] events
        self.events = NULL
        self.walk(time, nodes, period)
        events = result = np.empty(self.count, dtype)
        self.events = &events[0]
        self.walk(time, nodes, period)
        return result
