from libc.stdint cimport uint64_t

from uncore_plugin._native.mutex cimport pthread_mutex_t
from uncore_plugin._native.perf_records cimport Word, perf_event_mmap_page

cdef enum:
    KEPT_OVERFLOWS = 8

ctypedef struct Span:
    uint64_t start, end

cdef class SampleRing:
    # A position counts the bytes that the kernel has written. The backlog holds those from `backlog_start` up to the
    # ring's tail. Records before `consumed` are done with, and those before `scanned` are in the current batch.
    cdef pthread_mutex_t lock  # held for every cdef method. Only the reader changes `consumed` and `scanned`
    cdef perf_event_mmap_page *control
    cdef char *data
    cdef char *backlog  # mapped when it is first needed
    cdef uint64_t backlog_used
    cdef uint64_t page, sample_bytes, most_backlog, backlog_start, consumed, scanned, overflows_told
    cdef Span spans[KEPT_OVERFLOWS]
    cdef readonly int descriptor
    cdef readonly uint64_t size, overflows, lost, throttles

    cdef uint64_t head(self) noexcept nogil
    cdef const Word *record_at(self, uint64_t position, Word *spare) noexcept nogil
    cdef void copy_out(self, uint64_t position, uint64_t size, char *target) noexcept nogil
    cdef void release(self, uint64_t position) noexcept nogil
    cdef bint relieve(self) noexcept nogil
    cdef void give_back(self) noexcept nogil
    cdef void shrink_backlog(self) noexcept nogil
    cdef void unmap_backlog(self) noexcept nogil
    cdef bint was_full_at(self, uint64_t time) noexcept nogil
