"""When any of several threads was in each group of a tree's nodes, and what counters did meanwhile."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from uncore_plugin._native.system cimport allocate

import numpy as np


cdef struct Thread:
    const char *time  # strided, as it may be a field of the thread's events
    Py_ssize_t stride, length, taken
    const int32_t *nodes


cdef struct Head:
    double time
    int64_t thread


cdef struct Moment:
    double time
    Py_ssize_t interval  # between two readings of the counters
    double progress  # through that interval, from 0 to 1


cdef struct Group:
    int32_t threads  # how many are in it
    Moment since  # when the first of them entered
    double crowd_s  # `Sweep.crowds[threads]` when `threads` last changed


cdef inline double next_time(const Thread *thread) noexcept nogil:
    if thread.taken == thread.length:
        return INFINITY
    return (<const double *>(thread.time + thread.taken * thread.stride))[0]


cdef inline bint earlier(Head one, Head other) noexcept nogil:
    return (one.time < other.time) | ((one.time == other.time) & (one.thread < other.thread))


@cython.final
cdef class Sweep:
    """Goes once through all threads' segments in the order of time.

    A thread is in the groups of its node and of that node's ancestors. A group of -1 is none. The results have an
    extra last group, for the time in which no thread is in any node.
    """

    cdef list arrays
    cdef Thread *threads
    cdef Group *groups
    cdef Head *losers
    cdef Py_ssize_t thread_count, busy, idle
    cdef Moment now
    cdef const double[::1] edges
    cdef const double[:, ::1] cumulative
    cdef double[::1] crowds
    """By number of busy threads, the seconds so far in which exactly so many were busy."""
    cdef double[::1] active_s, alone_s
    cdef double[:, ::1] increases

    def __cinit__(self, list threads, int groups, edges, cumulative):
        """`threads` are pairs of arrays, the times and the nodes that begin there.

        `cumulative` has, by edge and counter, the counters' values at the times `edges`.
        """
        cdef const double[:] time
        cdef const int32_t[::1] nodes
        cdef Py_ssize_t number
        self.arrays, self.thread_count, self.idle = threads, len(threads), groups
        self.threads = <Thread *>allocate(len(threads) + 1, sizeof(Thread))
        self.groups = <Group *>allocate(groups + 1, sizeof(Group))
        self.losers = <Head *>allocate(3 * len(threads) + 2, sizeof(Head))
        for number, (time, nodes) in enumerate(threads):
            self.threads[number] = Thread(<const char *>&time[0], time.strides[0], time.shape[0], 0, &nodes[0])
        self.edges, self.cumulative = edges, cumulative
        self.crowds = np.zeros(len(threads) + 1)
        self.active_s, self.alone_s = np.zeros((2, groups + 1))
        self.increases = np.zeros((groups + 1, self.cumulative.shape[1]))

    def __dealloc__(self):
        free(self.threads)
        free(self.groups)
        free(self.losers)

    def run(self, const int32_t[::1] parents, const int32_t[::1] group_of):
        """By group: the seconds in which a thread was in it, those in which all busy threads were, and the increases."""
        cdef Head winner
        cdef Thread *thread
        cdef int32_t old, new
        with nogil:
            winner = self.start_tournament()
            self.now = Moment(min(winner.time, self.edges[0]), 0, 0)
            self.groups[self.idle].since = self.now
            while winner.time < INFINITY:
                self.advance(winner.time)
                thread = &self.threads[winner.thread]
                old, new = thread.nodes[thread.taken - 1] if thread.taken else -1, thread.nodes[thread.taken]
                self.change_busy((new >= 0) - (old >= 0))
                while old != new:  # up to their common ancestor, which has a lower number than either
                    if old > new:
                        self.change(group_of[old], -1)
                        old = parents[old]
                    else:
                        self.change(group_of[new], 1)
                        new = parents[new]
                thread.taken += 1
                winner = self.replay(Head(next_time(thread), winner.thread))
            self.advance(self.edges[self.edges.shape[0] - 1])
            self.close(self.idle)
        return np.asarray(self.active_s), np.asarray(self.alone_s), np.asarray(self.increases)

    cdef Head start_tournament(self) noexcept nogil:
        """A tournament tree finds the thread with the earliest next time. Each node keeps the loser of its match."""
        cdef Head *winners = self.losers + self.thread_count
        cdef Py_ssize_t node
        cdef bint swap
        winners[1] = Head(INFINITY, 0)
        for node in range(self.thread_count):
            winners[self.thread_count + node] = Head(next_time(&self.threads[node]), node)
        for node in range(self.thread_count - 1, 0, -1):
            swap = earlier(winners[2 * node + 1], winners[2 * node])
            winners[node], self.losers[node] = winners[2 * node + swap], winners[2 * node + 1 - swap]
        return winners[1]

    cdef inline Head replay(self, Head winner) noexcept nogil:
        cdef Py_ssize_t node = (self.thread_count + winner.thread) // 2
        cdef Head other
        while node:
            other = self.losers[node]
            if earlier(other, winner):
                self.losers[node] = winner
                winner = other
            node //= 2
        return winner

    cdef inline void advance(self, double time) noexcept nogil:
        cdef double start, end
        if time <= self.now.time:
            return
        self.crowds[self.busy] += time - self.now.time
        self.now.time = time
        while self.now.interval < self.edges.shape[0] - 2 and self.edges[self.now.interval + 1] <= time:
            self.now.interval += 1
        start, end = self.edges[self.now.interval], self.edges[self.now.interval + 1]
        self.now.progress = 1 if time >= end else 0 if time <= start else (time - start) / (end - start)

    cdef inline void change_busy(self, int step) noexcept nogil:
        if step and not self.busy:
            self.close(self.idle)
        self.busy += step
        if step and not self.busy:
            self.groups[self.idle].since = self.now

    cdef inline void change(self, int32_t number, int step) noexcept nogil:
        if number < 0:
            return
        cdef Group *group = &self.groups[number]
        if group.threads:
            self.alone_s[number] += self.crowds[group.threads] - group.crowd_s
        else:
            group.since = self.now
        group.threads += step
        group.crowd_s = self.crowds[group.threads]
        if not group.threads:
            self.close(number)

    cdef inline void close(self, Py_ssize_t number) noexcept nogil:
        """Books the time since the group became active, and what the counters gained in it."""
        cdef Moment since = self.groups[number].since
        cdef Py_ssize_t column, columns = self.cumulative.shape[1]
        cdef const double *first = &self.cumulative[since.interval, 0]
        cdef const double *last = &self.cumulative[self.now.interval, 0]
        cdef double *total = &self.increases[number, 0]
        self.active_s[number] += self.now.time - since.time
        for column in range(columns):
            total[column] += (last[column] - first[column]
                              + self.now.progress * (last[columns + column] - last[column])
                              - since.progress * (first[columns + column] - first[column]))
