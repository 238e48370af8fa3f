"""Takes the program's allocations and releases into the sampler's batches, which know each process's code by time."""

cimport cython
from libc.stdlib cimport free

from uncore_plugin._native.byte_buffer cimport append
from uncore_plugin._native.object_records cimport NONE
from uncore_plugin._native.object_tracker cimport Change
from uncore_plugin._native.perf_records cimport Task


cdef inline const RingEvent *first_of(bytes events) noexcept:
    return <const RingEvent *><const char *>events


cdef inline const RingEvent *end_of(bytes events) noexcept:
    return <const RingEvent *>(<const char *>events + len(events))


cdef inline const RingEvent *after(const RingEvent *each) noexcept nogil:
    return <const RingEvent *>(<const char *>&each.event + size_of(&each.event))


@cython.final
cdef class ObjectEvents:
    def __cinit__(self, ObjectTracker tracker not None):
        self.tracker, self.waiting = tracker, []

    def __dealloc__(self):
        free(self.changes.data)

    def add(self, list pieces):
        self.waiting += [piece for piece in pieces if len(<bytes?>piece)]

    cdef int list_tasks(self, ByteBuffer *tasks) except -1:
        """A process's first thread stands for it, since a thread in a container does not know our id for it."""
        cdef Task task
        for events in self.waiting:
            task = Task(first_of(events).pid, first_of(events).pid)
            append(tasks, &task, sizeof(task))
        return 0

    cdef int unwind(self, SampleWorker worker, uint64_t until) except -1:
        """Those up to a time. The others wait for the next batch."""
        cdef const RingEvent *each
        cdef const RingEvent *end
        cdef Change change
        cdef list later = []
        for events in self.waiting:
            each, end = first_of(events), end_of(events)
            with nogil:
                while each < end and each.time <= until:
                    change = Change(each.event.since, 0, each.time, each.event.address, each.event.bytes,
                                    each.event.kind, each.pid, each.label, NONE, worker.thread_of(each.pid, each.time))
                    if each.event.stack_bytes:
                        change.node = worker.number_of_copy(
                            each.pid, each.time, <const uint64_t *>(each + 1),
                            <const char *>(each + 1) + 8 * EVENT_REGISTERS, each.event.stack_bytes)
                    append(&self.changes, &change, sizeof(change))
                    each = after(each)
            if each < end:
                later.append((<const char *>each)[:<const char *>end - <const char *>each])
        self.waiting = later
        if self.changes.is_out_of_memory:
            raise MemoryError
        return 0

    cdef int hand_over(self, SampleWorker worker) except -1:
        """For when the worker's stacks have their nodes."""
        cdef Change *changes = <Change *>self.changes.data
        cdef size_t index
        for index in range(self.changes.used // sizeof(Change)):
            if changes[index].node != NONE:
                changes[index].node = (<const uint32_t *>worker.nodes.data)[changes[index].node]
            self.tracker.expect(changes[index])
        self.changes.used = 0
        return 0
