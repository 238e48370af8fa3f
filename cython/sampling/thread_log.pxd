cimport cython
from libc.stdint cimport uint64_t

from uncore_plugin._native.thread_counters cimport ThreadCounters

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass

cdef extern from *:
    """
    #define FOREIGN ((uint64_t)1 << 55)
    """
    const uint64_t FOREIGN  # in a record's argument: it is a marker's key, which `take` turns into a number

cdef enum State:
    STORED   # the log has its entry
    DROPPED  # there was no room
    CUT      # the log has left it, and it waits to be entered again
    CHOSEN   # about to be entered again


cdef struct Frame:
    uint64_t visit, region
    State state
    bint is_pushed  # it is ended without its name


@cython.final
cdef class LogSupply:
    cdef Py_ssize_t spare_words, dropped_visits, split_visits
    cdef int *package_of  # by CPU
    cdef int cpus, packages


@cython.final
cdef class ThreadLog:
    cdef LogSupply supply
    cdef pthread_mutex_t mutex
    cdef uint64_t *words
    cdef Py_ssize_t used, room
    cdef Frame *frames
    cdef Py_ssize_t depth, frame_room
    cdef uint64_t *entries  # by package
    cdef ThreadCounters own_counters
    cdef bint has_foreign
    cdef readonly uint64_t uncounted
    cdef readonly int thread

    cdef bint lock(self) noexcept nogil
    cdef void unlock(self) noexcept nogil
    cdef uint64_t *claim(self, Py_ssize_t count) noexcept nogil
    cdef bint store(self, uint64_t kind, uint64_t argument) noexcept nogil
    cdef void store_entry(self, Frame *frame) noexcept nogil
    cdef Py_ssize_t cut(self, Py_ssize_t depth) noexcept nogil
    cdef void resume(self) noexcept nogil
    cdef bint has_only_twins_inside(self, Py_ssize_t place) noexcept nogil
    cdef void enter(self, uint64_t visit, uint64_t region, bint is_pushed) noexcept nogil
    cdef bint leave(self, uint64_t visit, bint by_push) noexcept nogil
    cdef void add_work(self, uint64_t measure, double amount, double model_bytes) noexcept nogil
