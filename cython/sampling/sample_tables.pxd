from libc.stdint cimport int64_t, uint64_t

from uncore_plugin._native.sample_worker cimport Place, SampleWorker

cdef class SampleTables:
    cdef object tasks
    cdef Py_ssize_t most_nodes
    cdef uint64_t page
    cdef dict numbers, frames
    cdef public list nodes
    cdef public dict branches, instructions, pages
    cdef readonly uint64_t shortened

    cdef int add(self, SampleWorker worker, list processes) except -1
    cdef int64_t frame_of(self, process, Place place) except -1
    cdef int64_t node_of(self, process, const Place *places, Py_ssize_t depth) except -1
    cdef int64_t child(self, int64_t parent, int64_t frame, bint may_add) except -2
    cdef int count_hits(self, SampleWorker worker, list processes) except -1
    cdef int count_branches(self, SampleWorker worker, list processes) except -1
