"""The journal's allocations to OTF2 events."""

cimport cython
from libc.stdint cimport int32_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free

from uncore_plugin._native cimport otf2_calls as calls
from uncore_plugin._native.byte_buffer cimport ByteBuffer, append
from uncore_plugin._native.object_records cimport NAMED, NONE, RELEASED, RENAMED, AllocationRecord
from uncore_plugin._native.otf2_library cimport function, listening

from array import array

ctypedef struct Allocation:
    uint64_t time, address, bytes, released  # 0 while it lives
    uint32_t kind, node, label, thread


@cython.final
cdef class AllocationTable:
    cdef ByteBuffer rows
    cdef calls.WriteSample write_sample
    cdef calls.AddUint32 add_narrow
    cdef calls.AddUint64 add_wide
    cdef calls.DeleteAttributes delete_attributes
    cdef void *attributes
    cdef void *writer
    cdef readonly uint64_t last_time

    def __cinit__(self):
        self.write_sample = <calls.WriteSample>function("EvtWriter_CallingContextSample")
        self.add_narrow = <calls.AddUint32>function("AttributeList_AddUint32")
        self.add_wide = <calls.AddUint64>function("AttributeList_AddUint64")
        self.delete_attributes = <calls.DeleteAttributes>function("AttributeList_Delete")
        self.attributes = (<calls.NewAttributes>function("AttributeList_New"))()

    def __dealloc__(self):
        free(self.rows.data)
        if self.attributes:
            self.delete_attributes(self.attributes)

    cdef inline size_t count(self) noexcept nogil:
        return self.rows.used // sizeof(Allocation)

    cdef inline Allocation *row(self, size_t number) noexcept nogil:
        return <Allocation *>self.rows.data + number

    def add(self, bytes payload):
        cdef const AllocationRecord *records = <const AllocationRecord *><const char *>payload
        cdef AllocationRecord each
        cdef Allocation new
        for each in records[:len(payload) // sizeof(AllocationRecord)]:
            if each.kind <= NAMED and each.number == self.count():
                new = Allocation(each.time, each.address, each.bytes, 0, each.kind, each.node, each.label, each.thread)
                append(&self.rows, &new, sizeof(new))
            elif each.kind == RELEASED and each.number < self.count():
                self.row(each.number).released = each.time
            elif each.kind == RENAMED and each.number < self.count():
                self.row(each.number).kind, self.row(each.number).label = NAMED, each.label
        if self.rows.is_out_of_memory:
            raise MemoryError

    def sites(self):
        cdef dict numbers = {}
        cdef Allocation *each
        cdef size_t number
        of_allocation = array("i")
        for number in range(self.count()):
            each = self.row(number)
            key = each.kind, None if each.node == NONE else each.node, None if each.label == NONE else each.label
            of_allocation.append(numbers.setdefault(key, len(numbers)))
        return list(numbers), of_allocation

    def threads(self):
        cdef size_t number
        return array("I", [self.row(number).thread for number in range(self.count())])

    def begin(self, uintptr_t writer, uint64_t earliest):
        self.writer, self.last_time = <void *>writer, earliest

    def write_allocations(self, const uint32_t[::1] numbers, const int32_t[::1] contexts, uint32_t generator):
        cdef Allocation *each
        cdef Py_ssize_t index = 0
        with listening(), nogil:
            while index < numbers.shape[0]:
                each = self.row(numbers[index])
                self.last_time = max(self.last_time, each.time)
                self.add_wide(self.attributes, calls.ADDRESS_ATTRIBUTE, each.address)
                self.add_wide(self.attributes, calls.BYTES_ATTRIBUTE, each.bytes)
                if each.released:
                    self.add_wide(self.attributes, calls.LIFETIME_ATTRIBUTE,
                                  each.released - min(each.released, self.last_time))
                if self.write_sample(self.writer, self.attributes, self.last_time, contexts[numbers[index]], 1, generator):
                    break
                index += 1
        return index == numbers.shape[0]

    def write_pages(self, list rows, uint32_t generator):
        with listening():
            for context, node, pages, weight, huge in rows:
                self.add_narrow(self.attributes, calls.NODE_ATTRIBUTE, node)
                self.add_wide(self.attributes, calls.PAGES_ATTRIBUTE, pages)
                self.add_wide(self.attributes, calls.BYTES_ATTRIBUTE, weight)
                self.add_wide(self.attributes, calls.HUGE_ATTRIBUTE, huge)
                if self.write_sample(self.writer, self.attributes, self.last_time, context, 1, generator):
                    return False
        return True
