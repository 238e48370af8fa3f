"""Opens a sampling perf event, and reads the ring that the kernel fills."""

from libc.errno cimport EINVAL, errno
from libc.stdint cimport uint64_t
from libc.string cimport memset
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap
from posix.time cimport CLOCK_MONOTONIC
from posix.unistd cimport close, read

from uncore_plugin._native.perf_records cimport (
    ADDRESS, IP, LOST_COUNT, PERF_RECORD_LOST, PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER,
    PERF_RECORD_SAMPLE, PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE, PERF_SAMPLE_ADDR, PERF_SAMPLE_IP,
    PERF_SAMPLE_TID, PERF_SAMPLE_TIME, TASK, perf_event_attr, perf_event_header,
)
from uncore_plugin._native.system cimport load64, store64

import os

from uncore_plugin._native.system import perf_event_open

# Older headers lack these. The second is in the word of flags that follows `read_format`.
cdef uint64_t FORMAT_LOST = 16, WITH_BUILD_IDS = <uint64_t>1 << 34


cdef class SampleBuffer:
    def __cinit__(self, event, int perf_type, int thread, int cpu, uint64_t period, *, bint per_second,
                  bint inherit, bint from_exec, stacks=None):
        cdef perf_event_attr attr
        self.descriptor = -1
        self.cpu = cpu
        self.page = os.sysconf("SC_PAGESIZE")
        memset(&attr, 0, sizeof(attr))
        attr.size, attr.type = sizeof(attr), perf_type
        attr.config, attr.config1, attr.config2 = event.config, event.config1, event.config2
        attr.exclude_user, attr.exclude_kernel = event.exclude_user, event.exclude_kernel
        attr.exclude_hv = event.exclude_user or event.exclude_kernel
        attr.sample_period, attr.freq = period, per_second
        attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR
        attr.disabled = attr.mmap = attr.sample_id_all = attr.use_clockid = True
        attr.inherit = attr.task = attr.comm = attr.comm_exec = inherit
        attr.enable_on_exec = from_exec
        attr.clockid = CLOCK_MONOTONIC
        if stacks:
            attr.sample_type, attr.branch_sample_type = stacks.sample_type, stacks.branch_filter
            attr.sample_regs_user, attr.sample_stack_user = stacks.registers, stacks.stack_bytes
            attr.mmap2 = attr.exclude_callchain_kernel = True
        wishes = [(FORMAT_LOST, True), (0, True), (0, False)]  # Linux 6.0, 5.12, and before
        for attr.read_format, build_ids in wishes:
            (<uint64_t *>&attr.read_format)[1] &= ~WITH_BUILD_IDS
            (<uint64_t *>&attr.read_format)[1] |= WITH_BUILD_IDS if build_ids and stacks else 0
            try:
                self.descriptor = perf_event_open((<char *>&attr)[:sizeof(attr)], thread, cpu, -1)
                break
            except OSError as error:
                if error.errno != EINVAL or not build_ids:
                    raise

    def map(self, uint64_t size):
        cdef void *memory = mmap(NULL, self.page + size, PROT_READ | PROT_WRITE, MAP_SHARED, self.descriptor, 0)
        if memory == MAP_FAILED:
            raise OSError(errno, os.strerror(errno))
        self.control, self.ring, self.size = <perf_event_mmap_page *>memory, <Word *>(<char *>memory + self.page), size

    def unmap(self):
        if self.control:
            munmap(self.control, self.page + self.size)
        self.control = NULL

    def close(self):
        self.ask_lost()
        self.unmap()
        if self.descriptor >= 0:
            close(self.descriptor)
        self.descriptor = -1

    cdef void ask_lost(self) noexcept:
        # The ring tells of a loss only in front of the next record that fits, so a loss at the end is not in it.
        cdef uint64_t[2] answer
        if self.descriptor >= 0 and read(self.descriptor, answer, sizeof(answer)) == sizeof(answer):
            self.counted_lost = answer[1]

    @property
    def lost(self):
        self.ask_lost()
        return max(self.announced_lost, self.counted_lost)

    cdef bint is_due(self, uint64_t record, uint64_t until) noexcept:
        if record == load64(<uint64_t *>&self.control.data_head):
            return False
        return self.time_of(record) <= until

    cdef void note_trouble(self, uint64_t record) noexcept:
        if self.word(record, 0).header.type == PERF_RECORD_LOST:
            self.announced_lost += self.word(record, LOST_COUNT).whole
        elif self.word(record, 0).header.type == PERF_RECORD_THROTTLE:
            self.throttles += 1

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
                pid = self.word(record, TASK).task.pid
                in_kernel = header.misc & PERF_RECORD_MISC_CPUMODE_MASK != PERF_RECORD_MISC_USER
                key = pid, self.word(record, IP).whole, in_kernel
                instructions[key] = instructions.get(key, 0) + 1
                address = self.word(record, ADDRESS).whole
                if address:
                    key = pid, address & ~(self.page - 1)
                    pages[key] = pages.get(key, 0) + 1
            self.note_trouble(record)
            record += header.size
            store64(<uint64_t *>&self.control.data_tail, record)
