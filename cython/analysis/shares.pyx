"""Shares the increase of counters among regions, in one sweep over the region events of a group of threads."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from uncore_plugin._native.region_event cimport ENTER, OUTERMOST, RegionEvent

import numpy as np

cdef enum:  # the second axis of the result
    EXCLUSIVE
    INCLUSIVE
    ACTIVE
    ALONE
    WEIGHTS

cdef packed struct State:
    int32_t innermost  # threads on which the region is innermost
    int32_t opened  # threads on which it is open
    int32_t listed
    int32_t unused
    double progress, share, crowd  # the sweep's three clocks when the weights were last brought up to date
    double weights[WEIGHTS]


@cython.final
@cython.internal
cdef class Sweep:
    """Within one sample interval three clocks run from 0: `progress` to 1, `share` at 1/n of that pace while n
    threads are inside regions, and `crowds[n]` only while there are exactly n. A region's weights are differences of
    them, so an event costs the same however many regions are open. The last region stands for "no region".
    """

    cdef State[::1] states
    cdef int32_t[::1] listed
    cdef double[::1] crowds
    cdef int32_t count, busy, nowhere
    cdef double progress, share

    def __init__(self, int regions, int threads):
        state = np.dtype([("a", "i4"), ("b", "i4"), ("c", "i4"), ("d", "i4"),
                          ("e", "f8"), ("f", "f8"), ("g", "f8"), ("h", "f8", WEIGHTS)])
        self.states = np.zeros(regions, state)
        self.listed = np.zeros(regions, np.int32)
        self.crowds = np.zeros(threads + 1)
        self.nowhere = regions

    cdef inline void advance(self, double progress) noexcept nogil:
        cdef double step = progress - self.progress
        if step > 0:
            self.progress = progress
            self.crowds[self.busy] += step
            if self.busy:
                self.share += step / self.busy

    cdef inline void change(self, int32_t region, int innermost, int opened) noexcept nogil:
        cdef State *state = &self.states[region]
        if state.opened:
            state.weights[EXCLUSIVE] += state.innermost * (self.share - state.share)
            state.weights[INCLUSIVE] += state.opened * (self.share - state.share)
            state.weights[ACTIVE] += self.progress - state.progress
            state.weights[ALONE] += self.crowds[state.opened] - state.crowd
        elif not state.listed:
            state.listed = True
            self.listed[self.count] = region
            self.count += 1
        state.innermost += innermost
        state.opened += opened
        state.progress, state.share, state.crowd = self.progress, self.share, self.crowds[state.opened]

    cdef inline void apply(self, const RegionEvent *event) noexcept nogil:
        cdef int step = 1 if event.flags & ENTER else -1
        self.change(event.region, step, step if event.flags & OUTERMOST else 0)
        if event.parent >= 0:
            self.change(event.parent, -step, 0)
        else:
            self.busy += step

    cdef void book(self, const double *increases, Py_ssize_t columns, double *totals) noexcept nogil:
        """End the interval: add its increases to the totals by weight, and set the clocks back."""
        cdef int32_t i, region, kept = 0
        cdef State *state
        cdef int kind
        for i in range(self.count):
            region = self.listed[i]
            state = &self.states[region]
            self.change(region, 0, 0)
            for kind in range(WEIGHTS):
                add(totals + (region * WEIGHTS + kind) * columns, state.weights[kind], increases, columns)
                state.weights[kind] = 0
            state.progress = state.share = state.crowd = 0
            state.listed = state.opened > 0
            self.listed[kept] = region
            kept += state.listed
        for kind in range(WEIGHTS):
            add(totals + (self.nowhere * WEIGHTS + kind) * columns, self.crowds[0], increases, columns)
        self.count, self.progress, self.share = kept, 0, 0
        for i in range(self.crowds.shape[0]):
            self.crowds[i] = 0


cdef inline void add(double *totals, double weight, const double *increases, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t column
    if weight:
        for column in range(columns):
            totals[column] += weight * increases[column]


def share(const RegionEvent[::1] events, int regions, int threads, const double[::1] edges, const int64_t[::1] before,
          const double[:, ::1] increases, bint squared=False):
    """Totals by region, then exclusive, inclusive, active and alone, then column of `increases`.

    `increases[i]` arises evenly between `edges[i]` and `edges[i + 1]`, or with the square of time if `squared`.
    `before[i]` events come before `edges[i]`.
    """
    cdef Py_ssize_t columns = increases.shape[1], interval, at = 0
    result = np.zeros((regions + 1, WEIGHTS, columns))
    cdef double[:, :, ::1] totals = result
    cdef Sweep sweep = Sweep(regions, threads)
    cdef double length, progress
    with nogil:
        for interval in range(increases.shape[0]):
            length = edges[interval + 1] - edges[interval]
            while at < before[interval + 1]:
                if length > 0 and at >= before[interval]:
                    progress = min((events[at].time - edges[interval]) / length, 1)
                    sweep.advance(progress * progress if squared else progress)
                sweep.apply(&events[at])
                at += 1
            sweep.advance(1)
            sweep.book(&increases[interval, 0], columns, &totals[0, 0, 0])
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
