"""Records region entries and exits, a log a thread. docs/trace-format.md specifies the records.

The GIL is the only lock: nothing between taking a time stamp and storing its record can run Python code.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport uint64_t
from posix.unistd cimport getpid

from uncore_plugin._native.system cimport monotonic_ns, syscall
from uncore_plugin._native.thread_counters cimport ThreadCounters
from uncore_plugin._native.thread_records cimport (
    ARGUMENT_SHIFT, COUNTS_RECORD, ENTER_RECORD, LEAVE_RECORD, PAUSE_RECORD, RECORD_WORDS,
)

cdef extern from "<sys/syscall.h>":
    long SYS_tgkill

cdef extern from "Python.h":
    ctypedef struct PyThreadState
    PyThreadState *PyThreadState_Get()
    uint64_t PyThreadState_GetID(PyThreadState *state)

cdef enum:
    IDLE_WORDS = 512


cdef struct Frame:
    uint64_t visit, region
    bint stored


def is_own_thread(int thread):
    return syscall(SYS_tgkill, getpid(), thread, 0) == 0  # signal 0 sends nothing


cdef int grow(void **memory, Py_ssize_t count, size_t size) except -1:
    cdef void *larger = PyMem_Realloc(memory[0], count * size)
    if not larger:
        raise MemoryError
    memory[0] = larger
    return 0


@cython.final
cdef class ThreadLog:
    cdef Recorder recorder
    cdef uint64_t *words
    cdef Py_ssize_t used, room
    cdef Frame *frames
    cdef Py_ssize_t depth, frame_room
    cdef public ThreadCounters counters
    cdef readonly uint64_t uncounted

    def __dealloc__(self):
        PyMem_Free(self.words)
        PyMem_Free(self.frames)

    cdef uint64_t *claim(self, Py_ssize_t count) except NULL:
        if self.used + count > self.room:
            grow(<void **>&self.words, 2 * self.room + count, sizeof(uint64_t))
            self.room = 2 * self.room + count
        self.used += count
        self.recorder.spare_words -= count
        return self.words + self.used - count

    cdef int store(self, uint64_t kind, uint64_t argument) except -1:
        """Store the counts, if the thread has counters, and then a record of `kind`, unless that is 0."""
        cdef Py_ssize_t counts = RECORD_WORDS + self.counters.width if self.counters is not None else 0
        cdef uint64_t *record = self.claim(counts + (RECORD_WORDS if kind else 0))
        if counts:
            self.counters.read(record + RECORD_WORDS, True)
            record[1] = COUNTS_RECORD | self.counters.width << ARGUMENT_SHIFT
        record[0] = monotonic_ns()
        if kind:
            record[counts] = record[0]
            record[counts + 1] = kind | argument << ARGUMENT_SHIFT
        return 0

    cdef int enter(self, uint64_t visit, uint64_t region) except -1:
        cdef bint stored = self.recorder.spare_words > 0
        if self.depth == self.frame_room:
            grow(<void **>&self.frames, 2 * self.depth + 8, sizeof(Frame))
            self.frame_room = 2 * self.depth + 8
        if stored:
            self.store(ENTER_RECORD, region)
        else:
            self.recorder.dropped += 1
        self.uncounted += self.counters is None
        self.frames[self.depth] = Frame(visit, region, stored)
        self.depth += 1
        return 0

    cdef int unwind(self, Py_ssize_t depth) except -1:
        while self.depth > depth:
            self.depth -= 1
            if self.frames[self.depth].stored:
                self.store(LEAVE_RECORD, self.frames[self.depth].region)
        return 0

    cdef int leave(self, uint64_t visit) except -1:
        """1 if the visit was open here. Regions that were entered after it are left too, and entered again."""
        cdef Py_ssize_t index, depth = self.depth, place = self.depth - 1
        while place >= 0 and self.frames[place].visit != visit:
            place -= 1
        if place < 0:
            return 0
        self.unwind(place)
        for index in range(place + 1, depth):
            self.enter(self.frames[index].visit, self.frames[index].region)
            self.recorder.split += 1
        return 1

    def leave_all(self):
        self.unwind(0)

    def store_counts(self):
        if self.counters is not None:
            self.store(0, 0)

    def store_pause(self, uint64_t since):
        if self.counters is not None:
            self.store(PAUSE_RECORD, monotonic_ns() - since)

    def take(self):
        cdef bytes records = PyBytes_FromStringAndSize(<char *>self.words, self.used * sizeof(uint64_t))
        if self.room > IDLE_WORDS and self.used < self.room // 16:
            PyMem_Free(self.words)
            self.words, self.room = NULL, 0
        self.recorder.spare_words += self.used
        self.used = 0
        return records


@cython.final
cdef class Recorder:
    cdef object check, attach, decorate, list_logs
    cdef dict numbers
    cdef readonly list names
    cdef Py_ssize_t spare_words
    cdef uint64_t visits, last_thread
    cdef ThreadLog last_log
    cdef public bint active
    cdef readonly uint64_t dropped, split

    def __cinit__(self, Py_ssize_t most_bytes, check, attach, list_logs, decorate):
        self.spare_words = most_bytes // sizeof(uint64_t)
        self.check, self.attach, self.list_logs, self.decorate = check, attach, list_logs, decorate
        self.numbers, self.names = {}, []

    def new_log(self):
        cdef ThreadLog log = ThreadLog()
        log.recorder = self
        return log

    def region(self, name):
        cdef Region region = Region.__new__(Region)
        number = self.numbers.get(name) if isinstance(name, str) else None
        if number is None:
            name = self.check(name)
            number = self.numbers.setdefault(name, len(self.names))
            if number == len(self.names):
                self.names.append(name)
        self.visits += 1
        region.recorder, region.number, region.visit = self, number, self.visits
        return region

    cdef ThreadLog own_log(self):
        """The calling thread's log, or None if nothing is being recorded."""
        cdef uint64_t thread = PyThreadState_GetID(PyThreadState_Get())
        cdef ThreadLog log = self.last_log
        if self.active and (thread != self.last_thread or log is None):
            log = self.attach()
            self.last_thread, self.last_log = thread, log
        return log if self.active else None


@cython.final
@cython.freelist(16)
cdef class Region:
    cdef Recorder recorder
    cdef uint64_t number, visit

    def __init__(self):
        raise TypeError("a region comes from Session.region")

    def __enter__(self):
        cdef ThreadLog log = self.recorder.own_log()
        if log is not None:
            log.enter(self.visit, self.number)

    def __exit__(self, kind, error, traceback):
        cdef ThreadLog log = self.recorder.own_log()
        if log is not None and not log.leave(self.visit):
            for log in self.recorder.list_logs():  # a generator can end on another thread than it began on
                if not self.recorder.active or log.leave(self.visit):
                    break

    def __call__(self, function):
        return self.recorder.decorate(self, function)
