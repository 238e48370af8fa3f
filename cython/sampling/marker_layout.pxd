# markers/layout.h, which the marker library shares with the recorder.

from libc.stdint cimport uint16_t, uint32_t, uint64_t

cdef extern from "layout.h":
    enum:
        LAYOUT_VERSION
        MEMORY_MESSAGE, FAILURE_MESSAGE, PAUSE_MESSAGE, RESUME_MESSAGE
        MOST_RINGS, DEEPEST, MOST_NAMES, LONGEST_NAME, TEXT_BYTES, BLOCK_RECORDS, RING_BLOCKS
        BLOCK_BYTES, SEGMENT_BLOCKS, SEGMENT_BYTES, MOST_SEGMENTS, NO_BLOCK
        NO_NAME, EMPTY_NAME, SURPLUS_NAME
        THREAD_BEGIN, THREAD_END, REGION_BEGIN, REGION_END, REGION_WORK, OBJECT_EVENT
        WATCHING, HEAP_BLOCK, MAPPING, MAIN_STACK, NAMED_RANGE, BLOCK_FREED, RANGE_UNMAPPED, NAME_REMOVED
        EVENT_REGISTERS, MOST_STACK_COPY
        KERNEL_FLAG, INHERITED_FLAG, PUSHED_FLAG
        DROPPED_VISITS, DROPPED_WORK, TOO_DEEP, ENDS_WITHOUT_BEGIN, BAD_HANDLES, IN_SIGNAL_HANDLERS, LIKWID_RESETS
        DROPPED_OBJECT_EVENTS, WAITED_MICROSECONDS

    struct Record "record":
        uint64_t time
        uint16_t kind, name
        uint32_t detail

    struct ObjectEvent "object_event":
        uint64_t since, address, bytes
        uint32_t kind, stack_bytes

    struct Ring "ring":
        uint64_t written, read
        uint64_t *troubles
        uint32_t unmatched_name
        uint16_t *blocks

    struct Name "name":
        uint32_t start, length

    struct Shared "shared":
        uint32_t in_cycles, rings_used, abandoned
        uint64_t markers_without_ring, exit_time
        char program[64]
        char rank[16]
        Name *names
        uint16_t *ring_blocks
        uint16_t *text_blocks
