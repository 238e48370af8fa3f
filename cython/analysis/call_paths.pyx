"""Builds and walks trees of calls.

A tree is an array that gives each node's parent, or -1 for a root. A parent has a lower number than its children.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from uncore_plugin._native.region_event cimport CONTINUED, ENTER, NO_REGION, RegionEvent

import numpy as np


@cython.final
cdef class NodeNumbers:
    """A hash table that gives each pair of a parent and a label a number, counting up from `first`."""

    cdef int32_t[:, ::1] nodes
    """By node: its parent, its label and its calls."""
    cdef int32_t[::1] slots
    cdef int32_t first, count

    def __init__(self, int first):
        self.first = first
        self.nodes = np.zeros((64, 3), np.int32)
        self.slots = np.full(128, -1, np.int32)

    cdef inline int32_t *slot(self, int32_t parent, int32_t label) noexcept:
        cdef uint64_t mask = self.slots.shape[0] - 1
        cdef uint64_t at = (<uint64_t><uint32_t>parent << 32 | <uint32_t>label) * 0x9E3779B97F4A7C15ULL >> 32 & mask
        while self.slots[at] >= 0 and (self.nodes[self.slots[at], 0] != parent or self.nodes[self.slots[at], 1] != label):
            at = at + 1 & mask
        return &self.slots[at]

    cdef int grow(self) except -1:
        cdef int32_t node
        larger = np.zeros((4 * self.count, 3), np.int32)
        larger[:self.count] = self.nodes
        self.nodes = larger
        self.slots = np.full(8 * self.count, -1, np.int32)
        for node in range(self.count):
            self.slot(self.nodes[node, 0], self.nodes[node, 1])[0] = node

    cdef inline int32_t child(self, int32_t parent, int32_t label) except -1:
        if self.count == self.nodes.shape[0]:
            self.grow()
        cdef int32_t *slot = self.slot(parent, label)
        if slot[0] < 0:
            slot[0] = self.count
            self.nodes[self.count, 0] = parent
            self.nodes[self.count, 1] = label
            self.count += 1
        return self.first + slot[0]

    cdef table(self):
        return np.asarray(self.nodes)[:self.count].T.copy()


def number_calls(const RegionEvent[::1] events, const int64_t[::1] starts, const int32_t[::1] roots, int first):
    """Makes a node for each of one thread's call paths, with numbers from `first` on.

    From event `starts[i]` on, the thread's outermost calls are children of `roots[i]`, which is another thread's node.
    Returns the node that the thread is in after each event, and the nodes' parents, regions and calls.
    """
    cdef NodeNumbers numbers = NodeNumbers(first)
    result = np.empty(events.shape[0], np.int32)
    cdef int32_t[::1] after = result
    cdef int32_t node = -1, root = -1
    cdef Py_ssize_t at, next_root = 0
    for at in range(events.shape[0]):
        if not events[at].flags & ENTER:
            node = -1 if events[at].parent == NO_REGION else numbers.nodes[node - first, 0]
        else:
            if events[at].parent == NO_REGION:
                while next_root < starts.shape[0] and starts[next_root] <= at:
                    root = roots[next_root]
                    next_root += 1
                node = root
            node = numbers.child(node, events[at].region)
            numbers.nodes[node - first, 2] += not events[at].flags & CONTINUED
        after[at] = node
    return result, numbers.table()


def merge_paths(const int32_t[::1] parents, const int32_t[::1] labels):
    """Merges the nodes that have the same labels from the root down. A node with a negative label joins its parent.

    Returns each node's path, and the paths' parents and labels.
    """
    cdef NodeNumbers numbers = NodeNumbers(0)
    result = np.empty(parents.shape[0], np.int32)
    cdef int32_t[::1] paths = result
    cdef int32_t node, above
    for node in range(parents.shape[0]):
        above = paths[parents[node]] if parents[node] >= 0 else -1
        paths[node] = numbers.child(above, labels[node]) if labels[node] >= 0 else above
    return result, numbers.table()[:2]


def add_to_parents(const int32_t[::1] parents, double[::1] amounts):
    """Turns each node's own amount into that of its subtree."""
    cdef Py_ssize_t node
    with nogil:
        for node in range(parents.shape[0] - 1, -1, -1):
            if parents[node] >= 0:
                amounts[parents[node]] += amounts[node]


def mark_descendants(const int32_t[::1] parents, uint8_t[::1] marked):
    """Marks every node that lies below a marked one."""
    cdef Py_ssize_t node
    for node in range(parents.shape[0]):
        if parents[node] >= 0:
            marked[node] |= marked[parents[node]]


def outermost_labels(const int32_t[::1] parents, const int32_t[::1] labels, int count):
    """Each node's label, or -1 if an ancestor has the same. Recursion then counts once in inclusive sums."""
    cdef int32_t size = parents.shape[0], node, parent
    result = np.full(size, -1, np.int32)
    cdef int32_t[::1] found = result, opened = np.zeros(count + 1, np.int32)
    cdef int32_t[::1] first_child = np.full(size + 1, -1, np.int32), sibling = np.empty(size, np.int32)
    for node in range(size - 1, -1, -1):
        parent = parents[node] if parents[node] >= 0 else size
        sibling[node], first_child[parent] = first_child[parent], node
    node = first_child[size]
    while node >= 0:  # depth first
        if not opened[labels[node] + 1]:
            found[node] = labels[node]
        opened[labels[node] + 1] += 1
        if first_child[node] >= 0:
            node = first_child[node]
            continue
        while node >= 0:
            opened[labels[node] + 1] -= 1
            if sibling[node] >= 0:
                node = sibling[node]
                break
            node = parents[node]
    return result


def pair_calls(const RegionEvent[::1] events):
    """For the properly nested events of one thread: each call's entry and exit, as indices, and its depth."""
    cdef Py_ssize_t count = events.shape[0] // 2, at, call = 0, depth = 0
    results = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int32)
    cdef int64_t[::1] entries = results[0], exits = results[1], stack = np.empty(count, np.int64)
    cdef int32_t[::1] depths = results[2]
    for at in range(events.shape[0]):
        if events[at].flags & ENTER:
            entries[call], depths[call], stack[depth] = at, depth, call
            call += 1
            depth += 1
        else:
            depth -= 1
            exits[stack[depth]] = at
    return results


def node_spans(const double[:] time, const int32_t[::1] nodes, const int32_t[::1] parents):
    """Returns the nodes that a thread was in or below, with their starts and ends, as three arrays.

    It is in `nodes[k]` from `time[k]` on, and in none after the last.
    """
    cdef double[::1] since = np.empty(parents.shape[0]), starts, ends
    cdef int32_t[::1] found
    cdef int32_t old, new
    cdef bint is_filling
    cdef Py_ssize_t at, count = 0
    for is_filling in (False, True):  # the first round only counts
        results = np.empty(count, np.int32), np.empty(count), np.empty(count)
        found, starts, ends = results
        count = 0
        with nogil:
            for at in range(nodes.shape[0]):
                old, new = nodes[at - 1] if at else -1, nodes[at]
                while old != new:
                    if new > old:
                        since[new] = time[at]
                        new = parents[new]
                        continue
                    if is_filling:
                        found[count], starts[count], ends[count] = old, since[old], time[at]
                    count += 1
                    old = parents[old]
    return results
