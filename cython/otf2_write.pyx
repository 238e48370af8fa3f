"""Rows to OTF2 metric records, and the callbacks that make OTF2 stream."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from uncore_plugin._native.system cimport allocate

cdef extern from "<stdbool.h>":
    ctypedef bint c_bool "bool"

ctypedef int (*WriteMetric)(
    void *writer, void *attributes, uint64_t time, uint32_t metric, uint8_t count, const uint8_t *types,
    const uint64_t *values,
) noexcept nogil

cdef enum:
    OTF2_FLUSH = 1
    OTF2_TYPE_UINT64 = 4
    CLASS_SIZE = 255
    AFTER_PAUSE = 1

cpdef enum Slot:
    WIDE    # the members from 255 * index on
    SINGLE  # one member
    GAP
    PAUSE

cdef uint64_t ABSENT = <uint64_t>-1
cdef uint32_t UNDEFINED = <uint32_t>-1

cdef struct Chunk:
    void *memory
    bint in_use


cdef uint8_t always_flush(void *data, uint8_t file_type, uint64_t location, void *caller, c_bool final) noexcept nogil:
    return OTF2_FLUSH


cdef void *lend_chunk(void *data, uint8_t file_type, uint64_t location, void **own, uint64_t size) noexcept nogil:
    """Each buffer gets one chunk. Refusing it a second makes OTF2 flush the first."""
    if own[0] == NULL:
        own[0] = malloc(sizeof(Chunk) + size)
        if own[0] == NULL:
            return NULL
        (<Chunk *>own[0])[0] = Chunk(<Chunk *>own[0] + 1, False)
    cdef Chunk *chunk = <Chunk *>own[0]
    if chunk.in_use:
        return NULL
    chunk.in_use = True
    return chunk.memory


cdef void return_chunk(void *data, uint8_t file_type, uint64_t location, void **own, c_bool final) noexcept nogil:
    if final:
        free(own[0])
        own[0] = NULL
    elif own[0] != NULL:
        (<Chunk *>own[0]).in_use = False


cdef void *flush_table[2]
cdef void *memory_table[2]
flush_table[0], flush_table[1] = <void *>always_flush, NULL
memory_table[0], memory_table[1] = <void *>lend_chunk, <void *>return_chunk

FLUSH_CALLBACKS = <uintptr_t>flush_table
MEMORY_CALLBACKS = <uintptr_t>memory_table


cdef class RowWriter:
    """Writes one lane's rows to one location."""

    cdef WriteMetric write_metric
    cdef void *writer
    cdef object define
    cdef int members, row_words
    cdef uint32_t *metrics  # by slot and index
    cdef uint8_t types[CLASS_SIZE]
    cdef readonly uint64_t last_time, events

    def __cinit__(self, uintptr_t write_metric, uintptr_t writer, int members, define):
        """`define(slot, index)` gives a metric's id. It is called when a record first needs that metric."""
        self.write_metric, self.writer = <WriteMetric>write_metric, <void *>writer
        self.define, self.members, self.row_words = define, members, 2 + members + (members + 63) // 64
        self.metrics = <uint32_t *>allocate(4 * members, sizeof(uint32_t))
        memset(self.metrics, 0xFF, (4 * members + 1) * sizeof(uint32_t))
        memset(self.types, OTF2_TYPE_UINT64, CLASS_SIZE)

    def __dealloc__(self):
        free(self.metrics)

    cdef inline int record(self, Slot slot, int index, uint64_t time, const uint64_t *values, int count) except -1 nogil:
        cdef uint32_t *metric = &self.metrics[<int>slot * self.members + index]
        if metric[0] == UNDEFINED:
            self.ask(metric, slot, index)
        self.events += 1
        return self.write_metric(self.writer, NULL, time, metric[0], count, self.types, values) != 0

    cdef int ask(self, uint32_t *metric, Slot slot, int index) except -1 with gil:
        metric[0] = self.define(slot, index)
        return 0

    cdef bint write_row(self, const uint64_t *row) except -1 nogil:
        cdef const uint64_t *values = row + 2
        cdef uint64_t time = max(row[0], self.last_time), length = time - self.last_time if self.last_time else 0
        cdef int i, first = 0, count
        cdef bint whole
        while first < self.members:
            count, whole = min(self.members - first, <int>CLASS_SIZE), True
            for i in range(first, first + count):
                whole &= values[i] != ABSENT
            if whole:
                if self.record(WIDE, first // CLASS_SIZE, time, values + first, count):
                    return False
            else:
                for i in range(first, first + count):
                    if values[i] != ABSENT and self.record(SINGLE, i, time, values + i, 1):
                        return False
            first += count
        for first in range(self.row_words - 2 - self.members):
            if values[self.members + first]:
                for i in range(64 * first, min(64 * first + 64, self.members)):
                    if values[self.members + first] >> i % 64 & 1 and self.record(GAP, i, time, &length, 1):
                        return False
        if row[1] & AFTER_PAUSE and self.record(PAUSE, 0, time, &length, 1):
            return False
        self.last_time = time
        return True

    def write(self, bytes rows):
        """False if OTF2 failed. The writer must not be used after that."""
        cdef const uint64_t *row = <const uint64_t *><const char *>rows
        cdef Py_ssize_t done = 0, count = len(rows) // (8 * self.row_words)
        with nogil:
            while done < count and self.write_row(row + done * self.row_words):
                done += 1
        return done == count
