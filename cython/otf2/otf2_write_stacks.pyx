"""Call-stack samples to OTF2 events."""

cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t, uintptr_t

from uncore_plugin._native cimport otf2_calls as calls
from uncore_plugin._native.object_records cimport DataRecord
from uncore_plugin._native.otf2_calls cimport CPU_ATTRIBUTE, AddUint32, DeleteAttributes, NewAttributes, WriteSample
from uncore_plugin._native.otf2_library cimport function, listening
from uncore_plugin._native.stack_record cimport StackRecord

from array import array


@cython.final
cdef class SampleWriter:
    """Writes one location after the other."""

    cdef WriteSample write_sample
    cdef AddUint32 add_attribute, add_context
    cdef calls.AddUint64 add_wide
    cdef DeleteAttributes delete_attributes
    cdef void *attributes
    cdef void *writer
    cdef const int32_t[::1] contexts, parents, regions, numa_nodes, objects
    cdef size_t record_bytes
    cdef int32_t[::1] depths, generators
    cdef uint64_t[::1] by_context, time_by_context, by_cpu, time_by_cpu
    cdef int32_t context
    cdef uint32_t cpu
    cdef readonly uint64_t last_time, events, moves, node_moves
    cdef readonly object samples_by_context, time_samples_by_context, samples_by_cpu, time_samples_by_cpu
    cdef readonly list used_generators

    def __init__(self, contexts, parents, regions, numa_nodes, Py_ssize_t generators, objects=None):
        cdef Py_ssize_t at, cpus = len(numa_nodes)
        self.numa_nodes, self.objects = numa_nodes, objects
        self.record_bytes = sizeof(StackRecord) if objects is None else sizeof(DataRecord)
        self.add_context = <AddUint32>function("AttributeList_AddCallingContextRef")
        self.add_wide = <calls.AddUint64>function("AttributeList_AddUint64")
        self.write_sample = <WriteSample>function("EvtWriter_CallingContextSample")
        self.add_attribute = <AddUint32>function("AttributeList_AddUint32")
        self.delete_attributes = <DeleteAttributes>function("AttributeList_Delete")
        self.attributes = (<NewAttributes>function("AttributeList_New"))()
        self.contexts, self.parents, self.regions = contexts, parents, regions
        self.depths = array("i", parents)
        self.generators = array("i", [-1] * generators)
        self.generators[0], self.used_generators = 0, [0]
        for at in range(self.parents.shape[0]):
            self.depths[at] = self.depth(self.parents[at]) + 1
        self.by_context = self.samples_by_context = array("Q", bytes(8 * len(parents)))
        self.time_by_context = self.time_samples_by_context = array("Q", bytes(8 * len(parents)))
        self.by_cpu = self.samples_by_cpu = array("Q", bytes(8 * cpus))
        self.time_by_cpu = self.time_samples_by_cpu = array("Q", bytes(8 * cpus))

    def __dealloc__(self):
        if self.attributes:
            self.delete_attributes(self.attributes)

    def begin(self, uintptr_t writer):
        self.writer = <void *>writer
        self.context = -1
        self.cpu = <uint32_t>-1
        self.last_time = self.events = self.moves = self.node_moves = 0
        self.by_cpu[:] = 0
        self.time_by_cpu[:] = 0

    cdef inline int32_t depth(self, int32_t context) noexcept nogil:
        return self.depths[context] if context >= 0 else 0

    cdef uint32_t distance(self, int32_t before, int32_t now) noexcept nogil:
        """OTF2's unwind distance: 1, and the frames that were entered since the sample before."""
        cdef int32_t sampled = now
        while self.depth(before) > self.depth(now):
            before = self.parents[before]
        while self.depth(now) > self.depth(before):
            now = self.parents[now]
        while now != before and not (self.parents[now] == self.parents[before]
                                     and self.regions[now] == self.regions[before]):
            now, before = self.parents[now], self.parents[before]
        return self.depth(sampled) - self.depth(now) + 1

    cdef void describe_data(self, const DataRecord *data) noexcept nogil:
        self.add_attribute(self.attributes, calls.ACCESS_ATTRIBUTE, data.access)
        if data.address:
            self.add_wide(self.attributes, calls.ADDRESS_ATTRIBUTE, data.address)
        if data.allocation < self.objects.shape[0]:
            self.add_context(self.attributes, calls.OBJECT_ATTRIBUTE, self.objects[data.allocation])
            if data.sample.cpu < self.numa_nodes.shape[0] and self.numa_nodes[data.sample.cpu] >= 0:
                self.add_attribute(self.attributes, calls.NODE_ATTRIBUTE, self.numa_nodes[data.sample.cpu])

    def write(self, bytes records):
        cdef const StackRecord *record = <const StackRecord *><const char *>records
        cdef const StackRecord *end = <const StackRecord *>(
            <const char *>record + len(records) // self.record_bytes * self.record_bytes)
        cdef int32_t context
        with listening(), nogil:
            while record < end and record.node < self.contexts.shape[0] and record.generator < self.generators.shape[0]:
                if self.generators[record.generator] < 0:
                    with gil:
                        self.generators[record.generator] = len(self.used_generators)
                        self.used_generators.append(record.generator)
                context = self.contexts[record.node]
                self.last_time = max(record.time, self.last_time)
                if record.cpu != self.cpu:
                    if max(self.cpu, record.cpu) < self.numa_nodes.shape[0]:
                        self.moves += 1
                        self.node_moves += self.numa_nodes[self.cpu] != self.numa_nodes[record.cpu]
                    self.cpu = record.cpu
                    self.add_attribute(self.attributes, CPU_ATTRIBUTE, record.cpu)
                if self.record_bytes == sizeof(DataRecord) and (<const DataRecord *>record).access:
                    self.describe_data(<const DataRecord *>record)
                if self.write_sample(self.writer, self.attributes, self.last_time, context,
                                     self.distance(self.context, context), self.generators[record.generator]):
                    break
                self.context = context
                self.by_context[context] += 1
                self.time_by_context[context] += record.generator == 0
                if record.cpu < self.by_cpu.shape[0]:
                    self.by_cpu[record.cpu] += 1
                    self.time_by_cpu[record.cpu] += record.generator == 0
                self.events += 1
                record = <const StackRecord *>(<const char *>record + self.record_bytes)
        return record == end
