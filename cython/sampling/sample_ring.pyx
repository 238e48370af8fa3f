"""The ring that the kernel writes samples into, and a backlog for what would not fit while the reader is busy."""

cimport cython
from libc.errno cimport errno
from libc.string cimport memcpy, memmove
from posix.mman cimport (
    MADV_HUGEPAGE, MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE, madvise,
    mmap, munmap,
)

from uncore_plugin._native.mutex cimport pthread_mutex_init, pthread_mutex_lock, pthread_mutex_unlock
from uncore_plugin._native.perf_records cimport MOST_RECORD_WORDS, time_of
from uncore_plugin._native.system cimport load64, monotonic_ns, store64, wake_promptly

import os

cdef extern from "<sys/epoll.h>" nogil:
    ctypedef union epoll_data_t:
        void *ptr
    struct epoll_event:
        unsigned events
        epoll_data_t data
    int epoll_ctl(int poller, int operation, int descriptor, epoll_event *event)
    int epoll_wait(int poller, epoll_event *events, int most, int timeout)
    unsigned EPOLLIN, EPOLLET
    int EPOLL_CTL_ADD

cdef extern from "<sys/eventfd.h>" nogil:
    int eventfd_write(int descriptor, uint64_t value)

cdef enum:
    WAKE_UPS = 64


@cython.final
cdef class SampleRing:
    def __cinit__(self, int descriptor, uint64_t size, uint64_t sample_bytes, uint64_t most_backlog):
        self.page = os.sysconf("SC_PAGESIZE")
        cdef void *memory = mmap(NULL, self.page + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
        if memory == MAP_FAILED:
            raise OSError(errno, os.strerror(errno))
        pthread_mutex_init(&self.lock, NULL)
        self.control, self.data = <perf_event_mmap_page *>memory, <char *>memory + self.page
        self.descriptor, self.size, self.sample_bytes, self.most_backlog = descriptor, size, sample_bytes, most_backlog

    def close(self):
        with nogil:
            pthread_mutex_lock(&self.lock)
            if self.control:
                munmap(self.control, self.page + self.size)
            self.control = NULL
            self.unmap_backlog()
            pthread_mutex_unlock(&self.lock)

    def watch_with(self, int poller):
        cdef epoll_event event
        event.events, event.data.ptr = EPOLLIN | EPOLLET, <void *>self
        if epoll_ctl(poller, EPOLL_CTL_ADD, self.descriptor, &event):
            raise OSError(errno, os.strerror(errno))

    def take_overflow(self):
        cdef uint64_t first, start = 0
        pthread_mutex_lock(&self.lock)
        if self.head() - self.control.data_tail + self.sample_bytes > self.size:
            self.relieve()
        if self.overflows > self.overflows_told:
            first = max(self.overflows_told, self.overflows - min(self.overflows, <uint64_t>KEPT_OVERFLOWS))
            start, self.overflows_told = self.spans[first % KEPT_OVERFLOWS].start, self.overflows
        pthread_mutex_unlock(&self.lock)
        return start

    cdef uint64_t head(self) noexcept nogil:
        return load64(<uint64_t *>&self.control.data_head)

    cdef void copy_out(self, uint64_t position, uint64_t size, char *target) noexcept nogil:
        cdef uint64_t start = position & (self.size - 1), first = min(size, self.size - start)
        memcpy(target, self.data + start, first)
        memcpy(target + first, self.data, size - first)

    cdef const Word *record_at(self, uint64_t position, Word *spare) noexcept nogil:
        """A record that wraps around the ring's end is put together in `spare`."""
        if position < self.control.data_tail:
            return <const Word *>(self.backlog + (position - self.backlog_start))
        cdef uint64_t start = position & (self.size - 1)
        cdef const Word *record = <const Word *>(self.data + start)
        if start + record.header.size <= self.size:
            return record
        self.copy_out(position, record.header.size, <char *>spare)
        return spare

    cdef void release(self, uint64_t position) noexcept nogil:
        """Let the kernel write over all before `position`. If the ring was full, note from when until when.

        The kernel tells of a loss only in front of the next record that fits, which may never come.
        """
        cdef Word spare[MOST_RECORD_WORDS]
        cdef const Word *record
        cdef uint64_t last_time = 0, head = self.head(), at = self.control.data_tail
        cdef bint is_full = head - at + self.sample_bytes > self.size
        while is_full and at < head:
            record = self.record_at(at, spare)
            at, last_time = at + record.header.size, time_of(record)
        store64(<uint64_t *>&self.control.data_tail, position)
        if is_full:
            self.spans[self.overflows % KEPT_OVERFLOWS] = Span(last_time, monotonic_ns())
            self.overflows += 1

    cdef bint relieve(self) noexcept nogil:
        """If a fifth of the ring is taken, move its records to the backlog while that has room. Return if it is."""
        cdef uint64_t tail = self.control.data_tail, head = self.head()
        cdef void *memory
        if head - tail < self.size // 5:
            return False
        if not self.backlog:
            memory = mmap(
                NULL, self.most_backlog, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
            if memory != MAP_FAILED:  # with small pages, its own faults would make this slower than the program
                madvise(memory, self.most_backlog, MADV_HUGEPAGE)
                self.backlog = <char *>memory
        if self.backlog != NULL and self.backlog_used + head - tail <= self.most_backlog:
            if not self.backlog_used:
                self.backlog_start = tail
            self.copy_out(tail, head - tail, self.backlog + self.backlog_used)
            self.backlog_used += head - tail
            self.release(head)
        return True

    cdef void give_back(self) noexcept nogil:
        """Release what has been consumed."""
        if self.consumed > self.control.data_tail:
            self.release(self.consumed)
        if self.consumed == self.control.data_tail:
            self.backlog_used = 0

    cdef void shrink_backlog(self) noexcept nogil:
        """For the end of a batch. Its memory goes back once a backlog's worth has passed without it."""
        cdef uint64_t done = self.consumed - self.backlog_start
        if self.backlog_used:
            self.backlog_used -= done
            memmove(self.backlog, self.backlog + done, self.backlog_used)
            self.backlog_start = self.consumed
        elif self.backlog != NULL and done > self.most_backlog + self.size:
            self.unmap_backlog()

    cdef void unmap_backlog(self) noexcept nogil:
        if self.backlog:
            munmap(self.backlog, self.most_backlog)
        self.backlog = NULL

    cdef bint was_full_at(self, uint64_t time) noexcept nogil:
        cdef int index
        for index in range(min(self.overflows, <uint64_t>KEPT_OVERFLOWS)):
            if self.spans[index].start < time < self.spans[index].end:
                return True
        return False


cdef bint relieve_if_open(SampleRing ring) noexcept nogil:
    pthread_mutex_lock(&ring.lock)
    cdef bint was_filling = ring.control != NULL and ring.relieve()
    pthread_mutex_unlock(&ring.lock)
    return was_filling


def keep_relieving(int poller, int stop, int bell):
    cdef epoll_event events[WAKE_UPS]
    cdef int index
    cdef bint is_over = False
    events[0].events, events[0].data.ptr = EPOLLIN, NULL
    if epoll_ctl(poller, EPOLL_CTL_ADD, stop, events):
        raise OSError(errno, os.strerror(errno))
    with nogil:
        wake_promptly()
        while not is_over:
            for index in range(epoll_wait(poller, events, WAKE_UPS, -1)):
                if not events[index].data.ptr:
                    is_over = True
                elif relieve_if_open(<SampleRing>events[index].data.ptr):
                    eventfd_write(bell, 1)
