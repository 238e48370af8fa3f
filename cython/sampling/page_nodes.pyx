"""Asks the kernel on which NUMA node some of a process's pages are. Nothing is moved or faulted in."""

from libc.errno cimport errno
from libc.stdint cimport uint32_t, uint64_t

from uncore_plugin._native.object_tracker cimport PAGE_SEEN, Change, ObjectTracker
from uncore_plugin._native.system cimport monotonic_ns, syscall

import os
from array import array

cdef extern from "<sys/syscall.h>":
    long SYS_move_pages


def sample_pages(ObjectTracker tracker not None, uint32_t pid, long task, list mappings, double phase, double seconds):
    cdef uint64_t start, end, time
    cdef Py_ssize_t count, index, at = 0, total = sum([mapping[2] for mapping in mappings])
    cdef uint64_t[::1] addresses = array("Q", bytes(8 * total + 8))
    cdef int[::1] nodes = array("i", bytes(4 * total + 4))
    cdef uint32_t huge
    cdef long failed
    for start, end, count, _ in mappings:
        for index in range(count):
            # The golden ratio spreads them evenly, and in step with no interleaving.
            phase = (phase + 0.6180339887498949) % 1
            addresses[at] = start + <uint64_t>((index + phase) / count * (end - start))
            at += 1
    with nogil:
        time = monotonic_ns()
        failed = syscall(SYS_move_pages, task, total, &addresses[0], NULL, &nodes[0], <long>0)
    if failed:
        raise OSError(errno, os.strerror(errno))
    at = 0
    for start, end, count, share in mappings:
        huge = round(1e6 * share)
        for index in range(at, at + count):
            if nodes[index] >= 0:
                tracker.expect(Change(time, 0, time, addresses[index], 1 + <uint64_t>(seconds * (end - start) / count),
                                      PAGE_SEEN, pid, huge, nodes[index], 0))
        at += count
