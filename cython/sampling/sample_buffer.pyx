"""Opens a sampling perf event, and reads the ring that the kernel fills."""

from libc.errno cimport EINVAL, errno
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap
from posix.time cimport CLOCK_MONOTONIC
from posix.unistd cimport close, read

from uncore_plugin._native.system cimport load64, store64

import os

from uncore_plugin._native.system import perf_event_open

cdef extern from "<linux/perf_event.h>":
    struct perf_event_attr:
        uint32_t type, size
        uint64_t config, config1, config2, sample_period, sample_type, read_format
        int32_t clockid
        bint disabled, inherit, enable_on_exec, exclude_user, exclude_kernel, exclude_hv
        bint mmap, comm, comm_exec, task, sample_id_all, use_clockid, freq

    struct perf_event_mmap_page:
        uint64_t data_head, data_tail

    struct perf_event_header:
        uint32_t type
        uint16_t misc, size

    enum:
        PERF_SAMPLE_IP, PERF_SAMPLE_TID, PERF_SAMPLE_TIME, PERF_SAMPLE_ADDR
        PERF_RECORD_SAMPLE, PERF_RECORD_LOST, PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE
        PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER

cdef enum:
    FORMAT_LOST = 16  # Linux 6.0 has it, older headers do not
    # The words of a sample. Other records end in their time.
    IP = 1
    TASK = 2
    TIME = 3
    ADDRESS = 4
    LOST_COUNT = 2

cdef union Word:
    uint64_t whole
    uint32_t pid
    perf_event_header header


cdef class SampleBuffer:
    cdef readonly int descriptor
    cdef readonly uint64_t throttles
    cdef perf_event_mmap_page *control
    cdef Word *ring
    cdef uint64_t page, size, announced_lost, counted_lost

    def __cinit__(self, event, int perf_type, int thread, int cpu, uint64_t period, bint per_second, bint command):
        cdef perf_event_attr attr
        self.descriptor = -1
        self.page = os.sysconf("SC_PAGESIZE")
        memset(&attr, 0, sizeof(attr))
        attr.size, attr.type = sizeof(attr), perf_type
        attr.config, attr.config1, attr.config2 = event.config, event.config1, event.config2
        attr.exclude_user, attr.exclude_kernel = event.exclude_user, event.exclude_kernel
        attr.exclude_hv = event.exclude_user or event.exclude_kernel
        attr.sample_period, attr.freq = period, per_second
        attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR
        attr.disabled = attr.mmap = attr.sample_id_all = attr.use_clockid = True
        attr.inherit = attr.enable_on_exec = attr.task = attr.comm = attr.comm_exec = command
        attr.clockid = CLOCK_MONOTONIC
        try:
            attr.read_format = FORMAT_LOST
            self.descriptor = perf_event_open((<char *>&attr)[:sizeof(attr)], thread, cpu, -1)
        except OSError as error:
            if error.errno != EINVAL:
                raise
            attr.read_format = 0
            self.descriptor = perf_event_open((<char *>&attr)[:sizeof(attr)], thread, cpu, -1)

    def map(self, uint64_t size):
        cdef void *memory = mmap(NULL, self.page + size, PROT_READ | PROT_WRITE, MAP_SHARED, self.descriptor, 0)
        if memory == MAP_FAILED:
            raise OSError(errno, os.strerror(errno))
        self.control, self.ring, self.size = <perf_event_mmap_page *>memory, <Word *>(<char *>memory + self.page), size

    def close(self):
        self.ask_lost()
        if self.control:
            munmap(self.control, self.page + self.size)
        if self.descriptor >= 0:
            close(self.descriptor)
        self.control, self.descriptor = NULL, -1

    cdef void ask_lost(self) noexcept:
        # The ring tells of a loss only in front of the next record that fits, so a loss at the end is not in it.
        cdef uint64_t[2] answer
        if self.descriptor >= 0 and read(self.descriptor, answer, sizeof(answer)) == sizeof(answer):
            self.counted_lost = answer[1]

    @property
    def lost(self):
        self.ask_lost()
        return max(self.announced_lost, self.counted_lost)

    cdef inline Word *word(self, uint64_t record, uint64_t index) noexcept:
        """Records are made of whole words, so no word wraps around the ring's end."""
        return self.ring + ((record + 8 * index) & (self.size - 1)) // 8

    cdef bint is_due(self, uint64_t record, uint64_t until) noexcept:
        if record == load64(<uint64_t *>&self.control.data_head):
            return False
        cdef perf_event_header header = self.word(record, 0).header
        return self.word(record, TIME if header.type == PERF_RECORD_SAMPLE else header.size // 8 - 1).whole <= until

    def changes(self, uint64_t until):
        cdef perf_event_header header
        cdef uint64_t index, last, record = self.control.data_tail if self.control else 0
        found = []
        while self.control and self.is_due(record, until):
            header = self.word(record, 0).header
            if header.type not in (PERF_RECORD_SAMPLE, PERF_RECORD_LOST, PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE):
                last = header.size // 8 - 1
                body = b"".join([(<char *>self.word(record, index))[:8] for index in range(1, last)])
                found.append((self.word(record, last).whole, header.type, header.misc, body))
            record += header.size
        return found

    def consume(self, uint64_t until, dict instructions, dict pages):
        cdef perf_event_header header
        cdef uint64_t address, record = self.control.data_tail if self.control else 0
        while self.control and self.is_due(record, until):
            header = self.word(record, 0).header
            if header.type == PERF_RECORD_SAMPLE:
                pid = self.word(record, TASK).pid
                in_kernel = header.misc & PERF_RECORD_MISC_CPUMODE_MASK != PERF_RECORD_MISC_USER
                key = pid, self.word(record, IP).whole, in_kernel
                instructions[key] = instructions.get(key, 0) + 1
                address = self.word(record, ADDRESS).whole
                if address:
                    key = pid, address & ~(self.page - 1)
                    pages[key] = pages.get(key, 0) + 1
            elif header.type == PERF_RECORD_LOST:
                self.announced_lost += self.word(record, LOST_COUNT).whole
            elif header.type == PERF_RECORD_THROTTLE:
                self.throttles += 1
            record += header.size
            store64(<uint64_t *>&self.control.data_tail, record)
