"""What the kernel writes into a sampling event's ring."""

from libc.stdint cimport uint16_t, uint32_t, uint64_t

cdef extern from "<linux/perf_event.h>":
    struct perf_event_mmap_page:
        uint64_t data_head, data_tail

    struct perf_event_header:
        uint32_t type
        uint16_t misc, size

    enum:
        PERF_SAMPLE_ID, PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_BRANCH_STACK, PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER
        PERF_RECORD_SAMPLE, PERF_RECORD_LOST, PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE
        PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER

    const uint64_t PERF_CONTEXT_MAX

cdef enum:
    PERF_SAMPLE_DATA_PAGE_SIZE_BIT = 1 << 22  # older headers lack it
    # The words that all our samples begin with. See BASIC_CONTENTS in record/stacks/events.py.
    EVENT_ID = 1
    IP = 2
    TASK = 3
    TIME = 4
    ADDRESS = 5
    CPU = 6  # with PERF_SAMPLE_ID, this and all after it come one word later
    BASIC_WORDS = 7
    # Other records end in their task, time, CPU and event id. This is the time's place from the end.
    # An event with PERF_SAMPLE_ID has its id there, but writes only LOST and THROTTLE records, whose times do not matter.
    TIME_FROM_END = 3
    LOST_COUNT = 2
    MOST_RECORD_WORDS = 8192

cdef struct Task:
    uint32_t pid, tid

cdef union Word:
    uint64_t whole
    uint32_t cpu
    Task task
    perf_event_header header


cdef inline uint64_t time_of(const Word *record) noexcept nogil:
    if record.header.type == PERF_RECORD_SAMPLE:
        return record[TIME].whole
    return record[record.header.size // 8 - TIME_FROM_END].whole
