from libc.stdint cimport uint32_t, uint64_t

from uncore_plugin._native.byte_buffer cimport ByteBuffer
from uncore_plugin._native.marker_layout cimport EVENT_REGISTERS, ObjectEvent
from uncore_plugin._native.object_tracker cimport ObjectTracker
from uncore_plugin._native.sample_worker cimport SampleWorker

ctypedef struct RingEvent:  # as it is taken from a marker ring. Its registers and its stack follow
    uint64_t time
    uint32_t pid, label
    ObjectEvent event

cdef inline size_t size_of(const ObjectEvent *event) noexcept nogil:
    """With what follows it."""
    return sizeof(ObjectEvent) + (8 * EVENT_REGISTERS + event.stack_bytes if event.stack_bytes else 0)

cdef class ObjectEvents:
    cdef ObjectTracker tracker
    cdef list waiting
    cdef ByteBuffer changes

    cdef int list_tasks(self, ByteBuffer *tasks) except -1
    cdef int unwind(self, SampleWorker worker, uint64_t until) except -1
    cdef int hand_over(self, SampleWorker worker) except -1
