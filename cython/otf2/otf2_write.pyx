"""Rows and threads' records to OTF2 events."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from uncore_plugin._native.otf2_calls cimport WriteMetric, WriteRegion
from uncore_plugin._native.otf2_library cimport function, listening
from uncore_plugin._native.system cimport allocate
from uncore_plugin._native.thread_records cimport (
    ARGUMENT_SHIFT, COUNTS_RECORD, ENTER_RECORD, LEAVE_RECORD, PAUSE_RECORD, RECORD_WORDS, WORK_RECORD, WORK_WORDS,
)

from array import array

cdef enum:
    OTF2_TYPE_UINT64 = 4
    OTF2_TYPE_DOUBLE = 10
    CLASS_SIZE = 255
    AFTER_PAUSE = 1

cpdef enum Slot:
    WIDE    # the members from 255 * index on
    SINGLE  # one member
    GAP
    PAUSE

cdef uint64_t ABSENT = <uint64_t>-1
cdef uint32_t UNDEFINED = <uint32_t>-1


cdef class RowWriter:
    """Writes one lane's rows to one location."""

    cdef WriteMetric write_metric
    cdef void *writer
    cdef object define
    cdef int members, row_words
    cdef uint32_t *metrics  # by slot and index
    cdef uint8_t types[CLASS_SIZE]
    cdef readonly uint64_t last_time, events

    def __cinit__(self, uintptr_t writer, int members, define):
        """`define(slot, index)` gives a metric's id. It is called when a record first needs that metric."""
        self.write_metric, self.writer = <WriteMetric>function("EvtWriter_Metric"), <void *>writer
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

    cdef inline bint write_values(self, uint64_t time, const uint64_t *values) except -1 nogil:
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
        return True

    cdef bint write_row(self, const uint64_t *row) except -1 nogil:
        cdef const uint64_t *values = row + 2
        cdef uint64_t time = max(row[0], self.last_time), length = time - self.last_time if self.last_time else 0
        cdef int i, first
        if not self.write_values(time, values):
            return False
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
        with listening(), nogil:
            while done < count and self.write_row(row + done * self.row_words):
                done += 1
        return done == count


cdef class ThreadWriter(RowWriter):
    """Writes one thread's records. Entries and exits come out properly nested, even where records were lost."""

    cdef WriteRegion write_enter, write_leave
    cdef uint32_t *stack
    cdef Py_ssize_t depth, room
    cdef const uint32_t[::1] work_classes

    def __dealloc__(self):
        free(self.stack)

    def __cinit__(self):
        self.write_enter = <WriteRegion>function("EvtWriter_Enter")
        self.write_leave = <WriteRegion>function("EvtWriter_Leave")
        self.work_classes = array("I")

    def use_work_classes(self, classes):
        """The metric's id for each number that a record of work can have."""
        if len(classes) > self.work_classes.shape[0]:
            self.work_classes = array("I", classes)

    cdef bint enter(self, uint32_t region) noexcept nogil:
        cdef void *larger
        if self.depth == self.room:
            larger = realloc(self.stack, (2 * self.room + 16) * sizeof(uint32_t))
            if larger == NULL:
                return False
            self.stack, self.room = <uint32_t *>larger, 2 * self.room + 16
        self.stack[self.depth] = region
        self.depth += 1
        self.events += 1
        return self.write_enter(self.writer, NULL, self.last_time, region) == 0

    cdef bint unwind(self, Py_ssize_t depth) noexcept nogil:
        while self.depth > depth:
            self.depth -= 1
            self.events += 1
            if self.write_leave(self.writer, NULL, self.last_time, self.stack[self.depth]):
                return False
        return True

    cdef bint leave(self, uint32_t region) noexcept nogil:
        cdef Py_ssize_t place = self.depth - 1
        while place >= 0 and self.stack[place] != region:
            place -= 1
        return place < 0 or self.unwind(place)

    cdef bint write_work(self, uint64_t number, const uint64_t *values) except -1 nogil:
        cdef uint8_t types[WORK_WORDS]
        if number >= <uint64_t>self.work_classes.shape[0]:
            return False
        memset(types, OTF2_TYPE_DOUBLE, WORK_WORDS)
        self.events += 1
        return not self.write_metric(
            self.writer, NULL, self.last_time, self.work_classes[number], WORK_WORDS, types, values)

    def write(self, bytes records):
        cdef const uint64_t *record = <const uint64_t *><const char *>records
        cdef const uint64_t *end = record + len(records) // 8
        cdef uint64_t kind, argument
        cdef bint good = True
        with listening(), nogil:
            while good and record + RECORD_WORDS <= end:
                self.last_time = max(record[0], self.last_time)
                kind, argument = record[1] % (1 << ARGUMENT_SHIFT), record[1] >> ARGUMENT_SHIFT
                record += RECORD_WORDS
                if kind == ENTER_RECORD:
                    good = self.enter(argument)
                elif kind == LEAVE_RECORD:
                    good = self.leave(argument)
                elif kind == PAUSE_RECORD:
                    good = not self.record(PAUSE, 0, self.last_time, &argument, 1)
                elif kind == WORK_RECORD:
                    good = record + WORK_WORDS <= end and self.write_work(argument, record)
                    record += WORK_WORDS
                else:
                    good = kind == COUNTS_RECORD and argument == self.members and record + argument <= end
                    good = good and self.write_values(self.last_time, record)
                    record += argument
        return good

    def leave_all(self, uint64_t time):
        if self.depth:
            self.last_time = max(time, self.last_time)
        with listening():
            return self.unwind(0)
