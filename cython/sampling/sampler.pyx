"""The sampler: a thread for each lane, which reads its sources on a grid of deadlines and fills a ring with rows.

A tick touches no Python object and allocates nothing. trace/format/chunks.py describes a row.
"""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_POPULATE, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap, munmap

from uncore_plugin._native.sources cimport BASELINE, LAST, TICK, ReadingKind, Source, Tally
from uncore_plugin._native.system cimport (
    allocate, futex_wait, futex_wake, load32, load64, monotonic_ns, store32, store64, syscall,
)

import os

cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t *thread, void *attributes, void *(*body)(void *) noexcept nogil, void *argument)
    int pthread_join(pthread_t thread, void **result)

cdef extern from "<signal.h>" nogil:
    ctypedef struct sigset_t:
        pass
    int SIG_SETMASK
    int sigfillset(sigset_t *signals)
    int pthread_sigmask(int how, const sigset_t *wanted, sigset_t *before)

cdef extern from "<sys/prctl.h>" nogil:
    int PR_SET_NAME, PR_SET_TIMERSLACK
    int prctl(int option, ...)

cdef extern from "system.h" nogil:
    long SYS_gettid

cdef enum Command:
    IDLE
    ATTACH
    START
    START_PAUSED
    PAUSE
    RESUME
    PEEK
    STOP

cdef enum:
    AFTER_PAUSE = 1
    SPARE_ROWS = 16  # ticks leave these to pauses, and pauses leave one to the last sample

cdef uint64_t ABSENT = <uint64_t>-1

cdef struct Term:
    Tally *tally
    uint64_t updates  # the tally's, when the series last gave a value


@cython.final
@cython.no_gc_clear
cdef class SamplerThread:
    cdef tuple sources
    cdef PyObject **source_pointers
    cdef int source_count, series_count, term_count, row_words
    cdef Term *terms
    cdef int *term_ends
    cdef uint64_t *ring
    cdef uint64_t capacity, written, taken
    cdef uint64_t flags  # that no stored row has carried yet
    cdef uint64_t interval, poll, deadline, read_at, usual_read_ns
    cdef bint spin, counting
    cdef uint32_t command
    cdef uint64_t *peeked
    cdef pthread_t thread
    cdef readonly long thread_id
    cdef readonly uint64_t missed, dropped

    def __cinit__(self, sources, series, uint64_t interval_ns, uint64_t poll_ns, uint64_t rows, bint spin):
        """Each of `series` lists the (source, tally) indexes that it adds up.

        Sources are read at least every `poll_ns`, whatever the interval, so that no wrap goes unseen.
        """
        self.sources, self.source_count, self.series_count = tuple(sources), len(sources), len(series)
        self.interval, self.poll, self.spin = interval_ns, poll_ns, spin
        self.row_words = 2 + self.series_count + (self.series_count + 63) // 64
        self.source_pointers = <PyObject **>allocate(self.source_count, sizeof(PyObject *))
        self.terms = <Term *>allocate(sum(map(len, series)), sizeof(Term))
        self.term_ends = <int *>allocate(self.series_count, sizeof(int))
        cdef int i, tally
        cdef Source source
        for i, source in enumerate(self.sources):
            self.source_pointers[i] = <PyObject *>source
        for i, parts in enumerate(series):
            for index, tally in parts:
                source = self.sources[index]
                self.terms[self.term_count].tally = &source.tallies[tally]
                self.term_count += 1
            self.term_ends[i] = self.term_count
        self.capacity = rows + SPARE_ROWS
        cdef void *ring = mmap(
            NULL, self.capacity * self.row_words * 8, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0,
        )
        if ring == MAP_FAILED:
            raise MemoryError
        self.ring = <uint64_t *>ring

    def __dealloc__(self):
        if self.ring != NULL:
            munmap(self.ring, self.capacity * self.row_words * 8)
        free(self.source_pointers)
        free(self.terms)
        free(self.term_ends)

    @property
    def samples(self):
        return load64(&self.written)

    def drain(self):
        """The rows since the last call. Only one thread may call this."""
        cdef uint64_t count = load64(&self.written) - self.taken, start = self.taken % self.capacity
        cdef uint64_t before_wrap = min(count, self.capacity - start), size = self.row_words * 8
        rows = PyBytes_FromStringAndSize(NULL, count * size)
        memcpy(PyBytes_AS_STRING(rows), self.ring + start * self.row_words, before_wrap * size)
        memcpy(PyBytes_AS_STRING(rows) + before_wrap * size, self.ring, (count - before_wrap) * size)
        store64(&self.taken, self.taken + count)
        return rows

    cdef uint64_t read(self, uint64_t now, ReadingKind mode) noexcept nogil:
        """Reads all sources, and returns the time that the readings stand for."""
        cdef uint64_t instant = 0, took = 0, allowed
        cdef int attempt, i
        for i in range(self.source_count):
            (<Source>self.source_pointers[i]).inspect(now, mode)
        now = monotonic_ns()
        for attempt in range(4):
            for i in range(self.source_count):
                instant |= (<Source>self.source_pointers[i]).read(now, mode)
            self.read_at = monotonic_ns()
            if instant:
                return instant
            # A thread that lost its CPU halfway has readings from before and after, and no one time fits them.
            took, now = self.read_at - now, self.read_at
            self.learn(took, mode)
            # The first and the last reading decide every mean rate, so they are held to more.
            allowed = 3 * self.usual_read_ns if mode == TICK else self.usual_read_ns + self.usual_read_ns // 2
            if took <= allowed + min(self.interval // 32, <uint64_t>50000):
                break
        return now - took // 2

    cdef inline void learn(self, uint64_t took, ReadingKind mode) noexcept nogil:
        """Follows the median time of a reading, by small steps, so that one interruption does not move it."""
        if self.usual_read_ns == 0 or (mode == BASELINE and took < self.usual_read_ns):
            self.usual_read_ns = took
        elif took < self.usual_read_ns:
            self.usual_read_ns = max(took, self.usual_read_ns - self.usual_read_ns // 8)
        else:
            self.usual_read_ns = min(took, self.usual_read_ns + self.usual_read_ns // 8 + 1)

    cdef void store(self, uint64_t time, uint64_t spare) noexcept nogil:
        if self.written - load64(&self.taken) + spare >= self.capacity:
            self.dropped += 1
            return
        cdef uint64_t *row = self.ring + self.written % self.capacity * self.row_words
        cdef uint64_t *gaps = row + 2 + self.series_count
        cdef uint64_t total
        cdef bint readable, fresh, lost
        cdef int series, i, first = 0
        row[0], row[1], self.flags = time, self.flags, 0
        memset(gaps, 0, 8 * (self.row_words - 2 - self.series_count))
        for series in range(self.series_count):
            total, readable, fresh, lost = 0, False, True, False
            for i in range(first, self.term_ends[series]):
                total += self.terms[i].tally.total
                readable |= self.terms[i].tally.readable
                lost |= self.terms[i].tally.lost
                fresh &= self.terms[i].tally.updates != self.terms[i].updates
            if fresh:  # a multiplexed sum has a value once all its parts have had their turn
                for i in range(first, self.term_ends[series]):
                    self.terms[i].updates = self.terms[i].tally.updates
            row[2 + series] = total if readable and fresh else ABSENT
            gaps[series // 64] |= <uint64_t>lost << series % 64
            first = self.term_ends[series]
        for i in range(self.term_count):
            self.terms[i].tally.lost = False
        store64(&self.written, self.written + 1)

    cdef void peek(self) noexcept nogil:
        cdef Tally *tally
        cdef uint64_t total
        cdef bint whole
        cdef int series, i, first = 0
        for series in range(self.series_count):
            total, whole = 0, True
            for i in range(first, self.term_ends[series]):
                tally = self.terms[i].tally
                total += tally.total
                whole &= tally.readable and (tally.running_ns > 0 or tally.enabled_ns + tally.waiting_ns == 0)
            self.peeked[series] = total if whole else ABSENT
            first = self.term_ends[series]

    cdef void obey(self, Command command, uint64_t now) noexcept nogil:
        cdef int i
        if command == ATTACH:
            self.thread_id = syscall(SYS_gettid)
        elif command == START or command == START_PAUSED:
            self.read(now, BASELINE)  # the first read is slow, with nothing in the caches
            self.store(self.read(monotonic_ns(), BASELINE), 0)
            self.counting = command == START
        elif command == RESUME and not self.counting:
            self.flags |= AFTER_PAUSE
            self.store(self.read(now, BASELINE), 1)
            self.counting = True
            if self.deadline <= now:
                self.deadline += ((now - self.deadline) // self.interval + 1) * self.interval
        elif command == PEEK:
            if self.counting:
                self.read(now, TICK)
            self.peek()
        elif (command == PAUSE or command == STOP) and self.counting:
            self.missed += (now - self.deadline) // self.interval if now > self.deadline else 0
            self.store(self.read(now, LAST), command == PAUSE)
            self.counting = False
        elif command == STOP and self.written:  # during a pause, so the totals are still current
            for i in range(self.term_count):
                self.terms[i].updates -= 1
            self.flags |= AFTER_PAUSE
            self.store(now, 0)

    cdef void run(self) noexcept nogil:
        cdef uint64_t now, skipped
        cdef Command command
        while True:
            command = <Command>load32(&self.command)
            now = monotonic_ns()
            if command != IDLE:
                self.obey(command, now)
                store32(&self.command, IDLE)
                futex_wake(&self.command)
                if command == STOP:
                    return
            elif not self.counting:
                futex_wait(&self.command, IDLE, 0)
            elif now >= self.deadline:
                skipped = (now - self.deadline) // self.interval
                self.missed += skipped
                self.deadline += (skipped + 1) * self.interval
                self.store(self.read(now, TICK), SPARE_ROWS)
            elif now >= self.read_at + self.poll:
                self.read(now, TICK)
            elif not self.spin:
                futex_wait(&self.command, IDLE, min(self.deadline, self.read_at + self.poll))


cdef void *lane_thread(void *lane) noexcept nogil:
    prctl(PR_SET_NAME, <const char *>"uncore-sampler")
    prctl(PR_SET_TIMERSLACK, <unsigned long>1)
    (<SamplerThread>lane).run()
    return NULL


@cython.final
@cython.no_gc_clear
cdef class Sampler:
    """Runs lanes on one grid. Callers take turns: the methods are not for several threads at once."""

    cdef tuple lanes
    cdef PyObject **running
    cdef int count

    def __cinit__(self, lanes):
        self.lanes = tuple(lanes)
        self.running = <PyObject **>allocate(len(self.lanes), sizeof(PyObject *))
        cdef SamplerThread lane
        cdef sigset_t everything, before
        cdef int error
        sigfillset(&everything)
        for lane in self.lanes:
            pthread_sigmask(SIG_SETMASK, &everything, &before)  # signals are for the program's own threads
            error = pthread_create(&lane.thread, NULL, lane_thread, <void *>lane)
            pthread_sigmask(SIG_SETMASK, &before, NULL)
            if error:
                raise OSError(error, os.strerror(error))
            self.running[self.count] = <PyObject *>lane
            self.count += 1
        self.send(ATTACH)

    def __dealloc__(self):
        self.finish()
        free(self.running)

    cdef void send(self, Command command) noexcept:
        cdef int i
        with nogil:
            for i in range(self.count):
                store32(&(<SamplerThread>self.running[i]).command, command)
                futex_wake(&(<SamplerThread>self.running[i]).command)
            for i in range(self.count):
                while load32(&(<SamplerThread>self.running[i]).command) != IDLE:
                    futex_wait(&(<SamplerThread>self.running[i]).command, command, 0)

    cdef void finish(self) noexcept:
        cdef int i
        self.send(STOP)
        for i in range(self.count):
            pthread_join((<SamplerThread>self.running[i]).thread, NULL)
        self.count = 0

    def start(self, bint paused):
        """Returns when every lane has its first sample."""
        cdef uint64_t origin = monotonic_ns()
        cdef SamplerThread lane
        for lane in self.lanes:
            lane.deadline = origin + lane.interval
        self.send(START_PAUSED if paused else START)

    def pause(self):
        self.send(PAUSE)

    def resume(self):
        self.send(RESUME)

    def stop(self):
        """Takes the last sample and ends the threads."""
        self.finish()

    def disown(self):
        """For a forked child, in which the threads do not exist."""
        self.count = 0

    def read_into(self, buffer):
        """Fills a buffer of 64-bit words with the totals as of now, lane after lane."""
        cdef Py_buffer view
        cdef SamplerThread lane
        cdef Py_ssize_t words = 0
        PyObject_GetBuffer(buffer, &view, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS)
        try:
            for lane in self.lanes:
                lane.peeked = <uint64_t *>view.buf + words
                words += lane.series_count
            if view.len != 8 * words:
                raise ValueError(f"the buffer has {view.len} bytes, and the totals take {8 * words}")
            if self.count:
                self.send(PEEK)
            else:
                for lane in self.lanes:
                    lane.peek()
        finally:
            PyBuffer_Release(&view)
