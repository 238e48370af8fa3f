"""Which thread was in which region, in which interval."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from uncore_plugin._native.presence cimport ACTIVE, ALONE, INNERMOST, OPEN, SENSES, Presence
from uncore_plugin._native.region_event cimport CONTINUED, ENTER, OUTERMOST, RegionEvent
from uncore_plugin._native.system cimport allocate

import numpy as np

PRESENCE = np.dtype([("interval", "i8"), ("region", "i8"), ("parts", "f8", 4)])

cdef enum:
    BLOCK_ROWS = 1 << 13


cdef struct Head:
    double time
    int64_t thread


cdef inline bint earlier(Head one, Head other) noexcept nogil:
    return (one.time < other.time) | ((one.time == other.time) & (one.thread < other.thread))


@cython.final
cdef class Timeline:
    """The region events of several threads in one order of time. Of equal times, the earlier thread's comes first."""

    cdef list arrays
    cdef const RegionEvent **firsts
    cdef int32_t[::1] order
    """The thread of each event."""
    cdef Py_ssize_t threads, length

    def __cinit__(self, list threads):
        cdef const RegionEvent[::1] events
        cdef Py_ssize_t thread
        self.arrays = threads
        self.threads = len(threads)
        self.firsts = <const RegionEvent **>allocate(self.threads, sizeof(RegionEvent *))
        for thread, events in enumerate(threads):
            self.firsts[thread] = &events[0]
            self.length += events.shape[0]
        self.order = np.zeros(self.length + 1, np.int32)
        if self.threads > 1:
            self.merge(np.array([len(each) for each in threads], np.int64))

    def __dealloc__(self):
        free(self.firsts)

    cdef int merge(self, const int64_t[::1] lengths) except -1:
        """A tournament, in which each node keeps the loser of its match."""
        cdef int64_t[::1] taken = np.zeros(self.threads, np.int64)
        cdef Head *losers = <Head *>allocate(3 * self.threads, sizeof(Head))
        cdef Head *winners = losers + self.threads
        cdef Head winner, other
        cdef Py_ssize_t node, at, thread
        cdef bint swap
        for thread in range(self.threads):
            winners[self.threads + thread] = Head(self.firsts[thread].time if lengths[thread] else INFINITY, thread)
        for node in range(self.threads - 1, 0, -1):
            swap = earlier(winners[2 * node + 1], winners[2 * node])
            winners[node], losers[node] = winners[2 * node + swap], winners[2 * node + 1 - swap]
        winner = winners[1]
        for at in range(self.length):
            thread = self.order[at] = winner.thread
            taken[thread] += 1
            winner.time = self.firsts[thread][taken[thread]].time if taken[thread] < lengths[thread] else INFINITY
            node = (self.threads + thread) // 2
            while node:
                other = losers[node]
                if earlier(other, winner):
                    losers[node] = winner
                    winner = other
                node //= 2
        free(losers)

    def times(self, int regions):
        """By region: its calls, those that are not recursive, and its inclusive and exclusive seconds."""
        counts, seconds = np.zeros((2, regions), np.int64), np.zeros((3, regions + 1))
        cdef int64_t[:, ::1] calls = counts
        cdef double[:, ::1] sums = seconds
        cdef int64_t[::1] taken = np.zeros(self.threads + 1, np.int64)
        cdef const RegionEvent *event
        cdef double signed_time
        cdef Py_ssize_t at
        for at in range(self.length):
            event = self.firsts[self.order[at]] + taken[self.order[at]]
            taken[self.order[at]] += 1
            signed_time = -event.time if event.flags & ENTER else event.time
            calls[0, event.region] += event.flags & (ENTER | CONTINUED) == ENTER
            if event.flags & OUTERMOST:
                calls[1, event.region] += event.flags & (ENTER | CONTINUED) == ENTER
                sums[0, event.region] += signed_time
            sums[1, event.region] += signed_time
            sums[2, event.parent if event.parent >= 0 else regions] += signed_time
        return counts[0], counts[1], seconds[0, :regions], (seconds[1] - seconds[2])[:regions]


cdef struct State:
    int32_t innermost  # threads on which the region is innermost
    int32_t opened  # threads on which it is open
    bint listed
    double progress, share, crowd  # the sweep's three clocks when the parts were last brought up to date
    double parts[4]


@cython.final
cdef class PresenceSweep:
    """Iterates over blocks of `PRESENCE` rows. A block is valid until the next. The last region is "no region".

    Within one sample interval three clocks run from 0: `progress` to 1, `share` at 1/n of that pace while n threads are
    inside regions, and `crowds[n]` only while there are exactly n. A region's parts are differences of them, so an
    event costs the same however many regions are open.
    """

    cdef Timeline timeline
    cdef const double[::1] edges
    cdef const int64_t[::1] before
    cdef bint squared, by_position
    cdef State *states
    cdef int32_t[::1] listed
    cdef int64_t[::1] taken
    cdef double[::1] crowds
    cdef int32_t count, busy, nowhere
    cdef double progress, share
    cdef Py_ssize_t interval, at, used
    cdef object block
    cdef Presence[::1] rows

    def __cinit__(self, Timeline timeline, int regions, edges, before=None, bint squared=False):
        """Where `before` is given, so many events come before each edge. With `squared`, time weighs as its square."""
        self.timeline = timeline
        self.edges = edges
        self.before = before
        self.by_position = before is not None
        self.squared = squared
        self.nowhere = regions
        self.states = <State *>allocate(regions, sizeof(State))
        self.listed = np.zeros(regions + 1, np.int32)
        self.taken = np.zeros(timeline.threads + 1, np.int64)
        self.crowds = np.zeros(timeline.threads + 1)
        self.rows = self.block = np.empty(BLOCK_ROWS + regions + 1, PRESENCE)

    def __dealloc__(self):
        free(self.states)

    def __iter__(self):
        return self

    def __next__(self):
        self.used = 0
        with nogil:
            while self.interval < self.edges.shape[0] - 1 and self.used < BLOCK_ROWS:
                self.cross_interval()
                self.end_interval()
                self.interval += 1
        if not self.used:
            raise StopIteration
        return self.block[:self.used]

    cdef void cross_interval(self) noexcept nogil:
        cdef double start = self.edges[self.interval], end = self.edges[self.interval + 1], progress
        cdef const RegionEvent *event
        cdef int32_t thread
        while self.at < self.timeline.length:
            thread = self.timeline.order[self.at]
            event = self.timeline.firsts[thread] + self.taken[thread]
            if self.at >= self.before[self.interval + 1] if self.by_position else event.time >= end:
                break
            if end > start and event.time > start:
                progress = min((event.time - start) / (end - start), 1)
                self.advance(progress * progress if self.squared else progress)
            self.apply(event)
            self.taken[thread] += 1
            self.at += 1
        self.advance(1)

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
            state.parts[INNERMOST] += state.innermost * (self.share - state.share)
            state.parts[OPEN] += state.opened * (self.share - state.share)
            state.parts[ACTIVE] += self.progress - state.progress
            state.parts[ALONE] += self.crowds[state.opened] - state.crowd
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

    cdef inline Presence *new_row(self, int32_t region) noexcept nogil:
        cdef Presence *row = &self.rows[self.used]
        row.interval = self.interval
        row.region = region
        self.used += 1
        return row

    cdef void end_interval(self) noexcept nogil:
        """Gives its rows, and sets the clocks back."""
        cdef int32_t i, region, kept = 0
        cdef State *state
        cdef Presence *row
        cdef int sense
        for i in range(self.count):
            region = self.listed[i]
            state = &self.states[region]
            self.change(region, 0, 0)
            row = self.new_row(region)
            for sense in range(SENSES):
                row.parts[sense] = state.parts[sense]
                state.parts[sense] = 0
            state.progress = state.share = state.crowd = 0
            state.listed = state.opened > 0
            self.listed[kept] = region
            kept += state.listed
        row = self.new_row(self.nowhere)
        for sense in range(SENSES):
            row.parts[sense] = self.crowds[0]
        self.count = kept
        self.progress = self.share = 0
        for i in range(self.crowds.shape[0]):
            self.crowds[i] = 0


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
