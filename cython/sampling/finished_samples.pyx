"""Samples whose stacks have their nodes, on their way to the journal."""

cimport cython
from libc.stdlib cimport free, qsort
from libc.string cimport memcpy

from uncore_plugin._native.object_records cimport DataRecord
from uncore_plugin._native.sample_worker cimport Sample
from uncore_plugin._native.stack_record cimport StackRecord


cdef int by_thread_and_time(const void *one, const void *other) noexcept nogil:
    cdef const Sample *a = <const Sample *>one
    cdef const Sample *b = <const Sample *>other
    if a.thread != b.thread:
        return -1 if a.thread < b.thread else 1
    return (a.record.sample.time > b.record.sample.time) - (a.record.sample.time < b.record.sample.time)


@cython.final
cdef class FinishedSamples:
    def __dealloc__(self):
        free(self.buffer.data)

    def by_thread(self, bint with_data=False):
        cdef Sample *samples = <Sample *>self.buffer.data
        cdef size_t index, first = 0, last, count = self.buffer.used // sizeof(Sample)
        cdef size_t size = sizeof(DataRecord) if with_data else sizeof(StackRecord)
        cdef bytes records
        cdef list found = []
        with nogil:
            qsort(samples, count, sizeof(Sample), by_thread_and_time)
        while first < count:
            last = first + 1
            while last < count and samples[last].thread == samples[first].thread:
                last += 1
            records = bytes((last - first) * size)
            for index in range(first, last):
                memcpy(<char *>records + (index - first) * size, &samples[index].record, size)
            found.append((samples[first].thread, records))
            first = last
        return found
