"""Numbers the call paths of threads' region events."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from uncore_plugin._native.region_event cimport ENTER, NO_REGION, OUTERMOST, RegionEvent

import numpy as np


@cython.final
cdef class PathNumbers:
    """A path is a region under a parent path, or under -1. Parents have lower numbers than their children."""

    cdef int32_t[:, ::1] paths
    """Parent, region, and whether no path above has that region."""
    cdef int32_t[::1] slots
    cdef int32_t[::1] above
    """How often each region is on the path that the thread has inherited."""
    cdef int32_t count

    def __init__(self, int regions):
        self.paths = np.empty((512, 3), np.int32)
        self.slots = np.full(1024, -1, np.int32)
        self.above = np.zeros(regions + 1, np.int32)

    cdef inline int32_t *slot(self, int32_t parent, int32_t region) noexcept:
        cdef uint64_t mask = self.slots.shape[0] - 1
        cdef uint64_t at = (<uint64_t><uint32_t>parent << 32 | <uint32_t>region) * 0x9E3779B97F4A7C15ULL >> 32 & mask
        while self.slots[at] >= 0 and (self.paths[self.slots[at], 0] != parent or self.paths[self.slots[at], 1] != region):
            at = at + 1 & mask
        return &self.slots[at]

    cdef int grow(self) except -1:
        cdef int32_t path
        larger = np.empty((4 * self.count, 3), np.int32)
        larger[:self.count] = self.paths
        self.paths = larger
        self.slots = np.full(8 * self.count, -1, np.int32)
        for path in range(self.count):
            self.slot(self.paths[path, 0], self.paths[path, 1])[0] = path

    cdef inline int32_t child(self, int32_t parent, int32_t region, bint outermost) except -1:
        if self.count == self.paths.shape[0]:
            self.grow()
        cdef int32_t *slot = self.slot(parent, region)
        if slot[0] < 0:
            slot[0] = self.count
            self.paths[self.count, 0] = parent
            self.paths[self.count, 1] = region
            self.paths[self.count, 2] = outermost and not self.above[region]
            self.count += 1
        return slot[0]

    cdef void count_above(self, int32_t path, int step) noexcept:
        while path >= 0:
            self.above[self.paths[path, 1]] += step
            path = self.paths[path, 0]

    def number(self, const RegionEvent[::1] events, const int64_t[::1] starts, const int32_t[::1] roots):
        """The thread's path after each event. From event `starts[i]` on, its outermost calls lie under `roots[i]`."""
        result = np.empty(events.shape[0], np.int32)
        cdef int32_t[::1] after = result
        cdef int32_t path = -1, root = -1
        cdef Py_ssize_t at, next_root = 0
        for at in range(events.shape[0]):
            if not events[at].flags & ENTER:
                path = -1 if events[at].parent == NO_REGION else self.paths[path, 0]
            else:
                if events[at].parent == NO_REGION:
                    while next_root < starts.shape[0] and starts[next_root] <= at:
                        self.count_above(root, -1)
                        root = roots[next_root]
                        self.count_above(root, 1)
                        next_root += 1
                    path = root
                path = self.child(path, events[at].region, events[at].flags & OUTERMOST)
            after[at] = path
        self.count_above(root, -1)
        return result

    def table(self):
        """Each path's parent, its region, and whether it is that region's outermost."""
        paths = np.asarray(self.paths)[:self.count]
        return paths[:, 0].copy(), paths[:, 1].copy(), paths[:, 2] != 0


def add_to_parents(const int32_t[::1] parents, double[::1] amounts):
    """Turns each path's own amount into that of its subtree."""
    cdef Py_ssize_t path
    for path in range(parents.shape[0] - 1, -1, -1):
        if parents[path] >= 0:
            amounts[parents[path]] += amounts[path]
