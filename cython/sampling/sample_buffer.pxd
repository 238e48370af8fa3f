from libc.stdint cimport uint64_t

from uncore_plugin._native.perf_records cimport PERF_RECORD_SAMPLE, TIME, Word, perf_event_header, perf_event_mmap_page


cdef class SampleBuffer:
    cdef readonly int descriptor, cpu
    cdef readonly uint64_t throttles, size, announced_lost, counted_lost
    cdef perf_event_mmap_page *control
    cdef Word *ring
    cdef uint64_t page

    cdef void ask_lost(self) noexcept
    cdef bint is_due(self, uint64_t record, uint64_t until) noexcept
    cdef void note_trouble(self, uint64_t record) noexcept

    cdef inline Word *word(self, uint64_t record, uint64_t index) noexcept:
        """Records are made of whole words, so no word wraps around the ring's end."""
        return self.ring + ((record + 8 * index) & (self.size - 1)) // 8

    cdef inline uint64_t time_of(self, uint64_t record) noexcept:
        cdef perf_event_header header = self.word(record, 0).header
        return self.word(record, TIME if header.type == PERF_RECORD_SAMPLE else header.size // 8 - 1).whole
