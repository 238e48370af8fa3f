"""Records region entries and exits, a log a thread. docs/trace-format.md specifies the records.

The GIL is the only lock: nothing between taking a time stamp and storing its record can run Python code.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memmove
from posix.unistd cimport getpid

from uncore_plugin._native.system cimport allocate, monotonic_ns, syscall
from uncore_plugin._native.thread_counters cimport ThreadCounters
from uncore_plugin._native.thread_records cimport (
    ARGUMENT_SHIFT, COUNTS_RECORD, ENTER_RECORD, LEAVE_RECORD, PAUSE_RECORD, RECORD_WORDS,
)

cdef extern from "<sys/syscall.h>":
    long SYS_tgkill

cdef extern from "<sched.h>":
    int sched_getcpu()

cdef extern from "Python.h":
    ctypedef struct PyThreadState
    PyThreadState *PyThreadState_Get()
    uint64_t PyThreadState_GetID(PyThreadState *state)

cdef enum:
    IDLE_WORDS = 512
    MOST_RESUMED = 8  # at one exit. Entering every open visit again would make n tasks cost n * n / 2 calls

cdef enum State:
    STORED   # the log has its entry
    DROPPED  # there was no room
    CUT      # the log has left it, and it waits to be entered again
    CHOSEN   # about to be entered again


cdef struct Frame:
    uint64_t visit, region
    State state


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
    cdef uint64_t *entries  # by package
    cdef public ThreadCounters counters
    cdef readonly uint64_t uncounted

    def __dealloc__(self):
        PyMem_Free(self.words)
        PyMem_Free(self.frames)
        free(self.entries)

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

    cdef int store_entry(self, Frame *frame) except -1:
        frame.state = DROPPED
        if self.recorder.spare_words > 0:
            self.store(ENTER_RECORD, frame.region)
            frame.state = STORED
        else:
            self.recorder.dropped += 1
        return 0

    cdef int enter(self, uint64_t visit, uint64_t region) except -1:
        cdef int cpu = sched_getcpu()
        if 0 <= cpu < self.recorder.cpus and self.recorder.package_of[cpu] >= 0:
            self.entries[self.recorder.package_of[cpu]] += 1
        if self.depth == self.frame_room:
            grow(<void **>&self.frames, 2 * self.depth + 8, sizeof(Frame))
            self.frame_room = 2 * self.depth + 8
        self.frames[self.depth] = Frame(visit, region, DROPPED)
        self.store_entry(&self.frames[self.depth])
        self.uncounted += self.counters is None
        self.depth += 1
        return 0

    cdef Py_ssize_t cut(self, Py_ssize_t depth) except -1:
        """Leaves the visits from `depth` up in the log. Returns how many."""
        cdef Py_ssize_t index, count = 0
        for index in range(self.depth - 1, depth - 1, -1):
            if self.frames[index].state == STORED:
                self.store(LEAVE_RECORD, self.frames[index].region)
                self.frames[index].state = CUT
                count += 1
        return count

    cdef int resume(self) except -1:
        """Enters the cut visits at the top again. Of many, only the innermost of each of the innermost regions."""
        cdef uint64_t chosen[MOST_RESUMED]
        cdef Py_ssize_t index, other, count = 0, first = self.depth
        cdef bint wanted
        while first and self.frames[first - 1].state != STORED:
            first -= 1
        for index in range(self.depth - 1, first - 1, -1):
            wanted = self.frames[index].state == CUT and count < MOST_RESUMED
            for other in range(count if self.depth - first > MOST_RESUMED else 0):
                wanted &= chosen[other] != self.frames[index].region
            if wanted:
                chosen[count], self.frames[index].state = self.frames[index].region, CHOSEN
                count += 1
        for index in range(first, self.depth):
            if self.frames[index].state == CHOSEN:
                self.store_entry(&self.frames[index])
        return 0

    cdef bint has_only_twins_inside(self, Py_ssize_t place) noexcept:
        cdef Py_ssize_t index
        for index in range(place + 1, self.depth):
            if self.frames[index].state == STORED and self.frames[index].region != self.frames[place].region:
                return False
        return True

    cdef int leave(self, uint64_t visit) except -1:
        """1 if the visit was open here. The log stays nested: visits that began later are cut in two.

        If those are all of the same region, the log cannot tell them apart, and one exit is enough.
        """
        cdef Py_ssize_t place = self.depth - 1
        while place >= 0 and self.frames[place].visit != visit:
            place -= 1
        if place < 0:
            return 0
        if self.frames[place].state == STORED:
            if not self.has_only_twins_inside(place):
                self.recorder.split += self.cut(place + 1)
            self.store(LEAVE_RECORD, self.frames[place].region)
        self.depth -= 1
        if place < self.depth:
            memmove(self.frames + place, self.frames + place + 1, (self.depth - place) * sizeof(Frame))
        if self.depth and self.frames[self.depth - 1].state == CUT:
            self.resume()
        return 1

    def entries_by_package(self):
        return {package: self.entries[package] for package in range(self.recorder.packages) if self.entries[package]}

    def leave_all(self):
        self.cut(0)
        self.depth = 0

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
    cdef int *package_of  # by CPU
    cdef int cpus, packages
    cdef public bint active
    cdef readonly uint64_t dropped, split

    def __cinit__(self, Py_ssize_t most_bytes, dict package_of, check, attach, list_logs, decorate):
        self.cpus, self.packages = max(package_of) + 1, max(package_of.values()) + 1
        self.package_of = <int *>allocate(self.cpus, sizeof(int))
        for cpu in range(self.cpus):
            self.package_of[cpu] = package_of.get(cpu, -1)
        self.spare_words = most_bytes // sizeof(uint64_t)
        self.check, self.attach, self.list_logs, self.decorate = check, attach, list_logs, decorate
        self.numbers, self.names = {}, []

    def __dealloc__(self):
        free(self.package_of)

    def new_log(self):
        cdef ThreadLog log = ThreadLog()
        log.recorder, log.entries = self, <uint64_t *>allocate(self.packages, sizeof(uint64_t))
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
