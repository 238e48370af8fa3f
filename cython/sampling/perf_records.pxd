"""What the kernel writes into a sampling event's ring."""

from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t

cdef extern from "<linux/perf_event.h>":
    struct perf_event_attr:
        uint32_t type, size, sample_stack_user
        uint64_t config, config1, config2, sample_period, sample_type, read_format
        uint64_t branch_sample_type, sample_regs_user
        int32_t clockid
        bint disabled, inherit, enable_on_exec, exclude_user, exclude_kernel, exclude_hv, exclude_callchain_kernel
        bint mmap, mmap2, comm, comm_exec, task, sample_id_all, use_clockid, freq

    struct perf_event_mmap_page:
        uint64_t data_head, data_tail

    struct perf_event_header:
        uint32_t type
        uint16_t misc, size

    enum:
        PERF_SAMPLE_IP, PERF_SAMPLE_TID, PERF_SAMPLE_TIME, PERF_SAMPLE_ADDR, PERF_SAMPLE_PERIOD
        PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_BRANCH_STACK, PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER
        PERF_RECORD_SAMPLE, PERF_RECORD_LOST, PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE
        PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER

    const uint64_t PERF_CONTEXT_MAX

cdef enum:
    # The words of a sample. Other records end in their time.
    IP = 1
    TASK = 2
    TIME = 3
    ADDRESS = 4
    LOST_COUNT = 2

cdef struct Task:
    uint32_t pid, tid

cdef union Word:
    uint64_t whole
    Task task
    perf_event_header header
