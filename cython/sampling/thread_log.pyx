"""One thread's region entries, exits and work in a session. docs/trace-format.md specifies the records.

Compiled code calls markers without the GIL, so each log has a lock. Whoever holds it never waits for the GIL.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport UINT64_MAX
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memmove

from uncore_plugin._native.system cimport allocate, monotonic_ns
from uncore_plugin._native.thread_records cimport (
    ARGUMENT_SHIFT, COUNTS_RECORD, ENTER_RECORD, LEAVE_RECORD, PAUSE_RECORD, RECORD_WORDS, WORK_RECORD, WORK_WORDS,
)

cdef extern from "<sched.h>" nogil:
    int sched_getcpu()

cdef extern from "<pthread.h>" nogil:
    """
    #define add_atomically(address, amount) __atomic_add_fetch(address, amount, __ATOMIC_RELAXED)
    """
    ctypedef struct pthread_mutexattr_t:
        pass
    int PTHREAD_MUTEX_ERRORCHECK
    int pthread_mutexattr_init(pthread_mutexattr_t *attributes)
    int pthread_mutexattr_settype(pthread_mutexattr_t *attributes, int kind)
    int pthread_mutex_init(pthread_mutex_t *mutex, pthread_mutexattr_t *attributes)
    int pthread_mutex_lock(pthread_mutex_t *mutex)
    int pthread_mutex_unlock(pthread_mutex_t *mutex)
    void add_atomically(Py_ssize_t *address, Py_ssize_t amount)

cdef enum:
    IDLE_WORDS = 512
    MOST_RESUMED = 8  # at one exit. Entering every open visit again would make n tasks cost n * n / 2 calls


cdef bint grow(void **memory, Py_ssize_t count, size_t size) noexcept nogil:
    cdef void *larger = realloc(memory[0], count * size)
    if larger:
        memory[0] = larger
    return larger != NULL


@cython.final
cdef class LogSupply:
    """What the logs of one session share: their room, and their counts of what went wrong."""

    def __cinit__(self, Py_ssize_t most_bytes, dict package_of):
        self.cpus, self.packages = max(package_of) + 1, max(package_of.values()) + 1
        self.package_of = <int *>allocate(self.cpus, sizeof(int))
        for cpu in range(self.cpus):
            self.package_of[cpu] = package_of.get(cpu, -1)
        self.spare_words = most_bytes // sizeof(uint64_t)

    def __dealloc__(self):
        free(self.package_of)

    @property
    def dropped(self):
        return self.dropped_visits

    @property
    def split(self):
        return self.split_visits


@cython.final
cdef class ThreadLog:
    def __cinit__(self, LogSupply supply not None):
        cdef pthread_mutexattr_t attributes
        self.supply, self.entries = supply, <uint64_t *>allocate(supply.packages, sizeof(uint64_t))
        pthread_mutexattr_init(&attributes)
        pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK)
        pthread_mutex_init(&self.mutex, &attributes)

    def __dealloc__(self):
        free(self.words)
        free(self.frames)
        free(self.entries)

    cdef bint lock(self) noexcept nogil:
        """False if the thread has the lock already, as when a signal handler has interrupted a marker."""
        return pthread_mutex_lock(&self.mutex) == 0

    cdef void unlock(self) noexcept nogil:
        pthread_mutex_unlock(&self.mutex)

    cdef uint64_t *claim(self, Py_ssize_t count) noexcept nogil:
        """NULL if memory has run out."""
        if self.used + count > self.room:
            if not grow(<void **>&self.words, 2 * self.room + count, sizeof(uint64_t)):
                add_atomically(&self.supply.dropped_visits, 1)
                return NULL
            self.room = 2 * self.room + count
        self.used += count
        add_atomically(&self.supply.spare_words, -count)
        return self.words + self.used - count

    cdef bint store(self, uint64_t kind, uint64_t argument) noexcept nogil:
        """Store the counts, if the thread has counters, and then a record of `kind`, unless that is 0."""
        cdef Py_ssize_t counts = RECORD_WORDS + self.own_counters.width if self.own_counters is not None else 0
        cdef uint64_t *record = self.claim(counts + (RECORD_WORDS if kind else 0))
        if not record:
            return False
        if counts:
            self.own_counters.read(record + RECORD_WORDS, True)
            record[1] = COUNTS_RECORD | self.own_counters.width << ARGUMENT_SHIFT
        record[0] = monotonic_ns()
        if kind:
            record[counts] = record[0]
            record[counts + 1] = kind | argument << ARGUMENT_SHIFT
            self.has_foreign |= argument & FOREIGN != 0
        return True

    cdef void store_entry(self, Frame *frame) noexcept nogil:
        frame.state = DROPPED
        if self.supply.spare_words <= 0:
            add_atomically(&self.supply.dropped_visits, 1)
        elif self.store(ENTER_RECORD, frame.region):
            frame.state = STORED

    cdef void enter(self, uint64_t visit, uint64_t region, bint is_pushed) noexcept nogil:
        cdef int cpu = sched_getcpu()
        if not self.lock():
            return
        if 0 <= cpu < self.supply.cpus and self.supply.package_of[cpu] >= 0:
            self.entries[self.supply.package_of[cpu]] += 1
        if self.depth == self.frame_room and grow(<void **>&self.frames, 2 * self.depth + 8, sizeof(Frame)):
            self.frame_room = 2 * self.depth + 8
        if self.depth < self.frame_room:
            self.frames[self.depth] = Frame(visit, region, DROPPED, is_pushed)
            self.store_entry(&self.frames[self.depth])
            self.uncounted += self.own_counters is None
            self.depth += 1
        else:
            add_atomically(&self.supply.dropped_visits, 1)
        self.unlock()

    cdef Py_ssize_t cut(self, Py_ssize_t depth) noexcept nogil:
        """Leaves the visits from `depth` up in the log. Returns how many."""
        cdef Py_ssize_t index, count = 0
        for index in range(self.depth - 1, depth - 1, -1):
            if self.frames[index].state == STORED:
                self.store(LEAVE_RECORD, self.frames[index].region)
                self.frames[index].state = CUT
                count += 1
        return count

    cdef void resume(self) noexcept nogil:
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

    cdef bint has_only_twins_inside(self, Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(place + 1, self.depth):
            if self.frames[index].state == STORED and self.frames[index].region != self.frames[place].region:
                return False
        return True

    cdef bint leave(self, uint64_t visit, bint by_push) noexcept nogil:
        """Ends the innermost such visit, or with `by_push` the innermost that was pushed. False if none is open here.

        The log stays nested: visits that began later are cut in two. If those are all of the same region, the log
        cannot tell them apart, and one exit is enough.
        """
        if not self.lock():
            return False
        cdef Py_ssize_t place = self.depth - 1
        while place >= 0 and not (self.frames[place].is_pushed if by_push else self.frames[place].visit == visit):
            place -= 1
        if place >= 0:
            if self.frames[place].state == STORED:
                if not self.has_only_twins_inside(place):
                    add_atomically(&self.supply.split_visits, self.cut(place + 1))
                self.store(LEAVE_RECORD, self.frames[place].region)
            self.depth -= 1
            memmove(self.frames + place, self.frames + place + 1, (self.depth - place) * sizeof(Frame))
            if self.depth and self.frames[self.depth - 1].state == CUT:
                self.resume()
        self.unlock()
        return place >= 0

    cdef void add_work(self, uint64_t measure, double amount, double model_bytes) noexcept nogil:
        cdef double work[WORK_WORDS]
        cdef uint64_t *record = NULL
        if not self.lock():
            return
        if self.supply.spare_words > 0:
            record = self.claim(RECORD_WORDS + WORK_WORDS)
        else:
            add_atomically(&self.supply.dropped_visits, 1)
        if record:
            record[0], record[1] = monotonic_ns(), WORK_RECORD | measure << ARGUMENT_SHIFT
            work[0], work[1], self.has_foreign = amount, model_bytes, True
            memcpy(record + RECORD_WORDS, work, sizeof(work))
        self.unlock()

    @property
    def counters(self):
        return self.own_counters

    @counters.setter
    def counters(self, ThreadCounters counters):
        earlier = self.own_counters  # so that it is not freed under the lock
        self.lock()
        self.own_counters = counters
        self.unlock()

    def values_of(self, ThreadCounters counters not None):
        cdef uint64_t[::1] values = memoryview(bytearray(8 * counters.width)).cast("Q")
        self.lock()
        counters.read(&values[0], False)
        self.unlock()
        return [None if value == UINT64_MAX else value for value in values]

    def entries_by_package(self):
        return {package: self.entries[package] for package in range(self.supply.packages) if self.entries[package]}

    def leave_all(self):
        self.lock()
        self.cut(0)
        self.depth = 0
        self.unlock()

    def store_counts(self):
        self.lock()
        if self.own_counters is not None:
            self.store(0, 0)
        self.unlock()

    def store_pause(self, uint64_t since):
        self.lock()
        if self.own_counters is not None:
            self.store(PAUSE_RECORD, monotonic_ns() - since)
        self.unlock()

    def take(self, number_of):
        self.lock()
        cdef bint has_foreign = self.has_foreign
        cdef Py_ssize_t used = self.used
        cdef bytes records
        try:
            records = PyBytes_FromStringAndSize(<char *>self.words, used * sizeof(uint64_t))
            if self.room > IDLE_WORDS and used < self.room // 16:
                free(self.words)
                self.words, self.room = NULL, 0
            add_atomically(&self.supply.spare_words, used)
            self.used = self.has_foreign = 0
        finally:
            self.unlock()
        if has_foreign:
            used = give_numbers(<uint64_t *>PyBytes_AS_STRING(records), used, number_of)
        return records[:used * sizeof(uint64_t)]


cdef Py_ssize_t give_numbers(uint64_t *words, Py_ssize_t count, number_of) except -1:
    """Replaces the markers' keys, and removes the records that get no number. Returns how many words are left."""
    cdef Py_ssize_t at = 0, kept = 0, size, number
    cdef uint64_t kind, argument
    cdef dict known = {}
    while at < count:
        kind, argument, number = words[at + 1] & (1 << ARGUMENT_SHIFT) - 1, words[at + 1] >> ARGUMENT_SHIFT, 0
        size = RECORD_WORDS + (argument if kind == COUNTS_RECORD else WORK_WORDS if kind == WORK_RECORD else 0)
        if argument & FOREIGN:
            if argument not in known:
                known[argument] = number_of(argument)
            number = known[argument]
            words[at + 1] = kind | <uint64_t>number << ARGUMENT_SHIFT
        if number >= 0:
            memmove(words + kept, words + at, size * sizeof(uint64_t))
            kept += size
        at += size
    return kept
