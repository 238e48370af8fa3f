"""Runs a loop of loop_sets.h for a span of time."""

from libc.stdint cimport uint64_t

from uncore_plugin._native.system cimport monotonic_ns

cdef extern from "loop_sets.h" nogil:
    enum: BLOCK
    ctypedef double (*Loop)(double *, double *, double *) noexcept nogil
    struct loop_set:
        const char *name
        Loop loops[4]
    const loop_set *widest_loops()

LOOPS = ("read", "copy", "triad", "flops")


def instruction_set():
    return widest_loops().name.decode()


def rate_of(str name, double[::1] data, uint64_t start_ns, uint64_t end_ns):
    """Bytes or operations a second between the two moments. It runs from now on, so that threads can start in step."""
    cdef Loop loop = widest_loops().loops[LOOPS.index(name)]
    cdef Py_ssize_t stride = data.shape[0] // 3 // 8 * 8, at = 0
    cdef uint64_t began = 0, now = 0
    cdef double done = 0
    if stride < BLOCK or <size_t>&data[0] % 64:
        raise ValueError("the buffer is too small, or not aligned")
    with nogil:
        while now < end_ns or not done:
            if not began and now >= start_ns:
                began = now
            done += loop(&data[at], &data[stride + at], &data[2 * stride + at]) * (began > 0)
            at = at + BLOCK if at + 2 * BLOCK <= stride else 0
            now = monotonic_ns()
    return done * 1e9 / (now - began)
