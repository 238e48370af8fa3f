/* What the library and the recorder share: the messages on the recorder's socket, and each process's memory.
 *
 * A program may keep a library of another release, so any change here needs a new LAYOUT_VERSION.
 */
#pragma once

#include <stdint.h>

#define LAYOUT_VERSION 3
#define SOCKET_VARIABLE "UNCORE_TRACE_MARKERS" /* the name of the recorder's abstract socket */
#define OBJECTS_VARIABLE "UNCORE_TRACE_OBJECTS" /* the size in bytes from which allocations are recorded */

/* One message for each connection. The version comes first in every layout. */
struct message {
    uint32_t version, kind;
    int32_t error;
};

enum message_kind {
    MEMORY_MESSAGE = 1,  /* comes with the descriptor of a sealed memory file that begins with a `struct shared` */
    FAILURE_MESSAGE = 2, /* the process could not make that file, for the reason in `error` */
    PAUSE_MESSAGE = 3,   /* these two are answered by closing the connection */
    RESUME_MESSAGE = 4,
};

/* The file is an array of blocks. It is sparse, and both sides map it one segment at a time, as far as it is in use.
 * So a process's address space and locked memory grow with its threads and its backlog, not with these limits. */
enum {
    MOST_RINGS = 2048, /* a thread that ends leaves its ring to a later one */
    DEEPEST = 1024,
    MOST_NAMES = 65536,
    LONGEST_NAME = 4096,
    TEXT_BYTES = 8 << 20,
    BLOCK_RECORDS = 1024,
    RING_BLOCKS = 2048, /* at most */
    OWN_BLOCKS = 2,     /* of each ring. It takes more from the pool when the recorder lags, and keeps them */
    POOL_BLOCKS = 16384,
    BLOCK_BYTES = 16384,
    TEXT_BLOCKS = TEXT_BYTES / BLOCK_BYTES,
    SEGMENT_BLOCKS = 64,
    SEGMENT_BYTES = SEGMENT_BLOCKS * BLOCK_BYTES,
    MOST_SEGMENTS = 1 + (MOST_RINGS * (1 + OWN_BLOCKS) + TEXT_BLOCKS + POOL_BLOCKS) / SEGMENT_BLOCKS,
    NO_BLOCK = 0, /* the first blocks hold `struct shared` */
};

enum reserved_name { NO_NAME, EMPTY_NAME, SURPLUS_NAME, FIRST_NAME };

enum record_kind {
    THREAD_BEGIN = 1, /* `detail` is the thread's id. The records up to THREAD_END are its own */
    THREAD_END = 2,
    REGION_BEGIN = 3, /* `detail` has the flags below */
    REGION_END = 4,
    REGION_WORK = 5, /* `detail` is the unit's name. The next record is two doubles: the amount and the model */
    OBJECT_EVENT = 6, /* the next `detail` records hold a `struct object_event`. Its time is always in nanoseconds */
};

enum object_event_kind {
    WATCHING = 1, /* the process's allocations are intercepted */
    HEAP_BLOCK = 2,
    MAPPING = 3, /* the record's name is that of the file, if there is one */
    MAIN_STACK = 4,
    NAMED_RANGE = 5,
    BLOCK_FREED = 6, /* it has no size */
    RANGE_UNMAPPED = 7,
    NAME_REMOVED = 8,
};

enum {
    EVENT_REGISTERS = 34,         /* room for the registers of either architecture, in the order of perf's samples */
    MOST_STACK_COPY = 15 * 1024, /* so that an event fits a ring's own blocks */
};

/* If it has `stack_bytes`, the registers and so many bytes from the stack pointer on follow. */
struct object_event {
    uint64_t since; /* when the call began. The record has the time at which it returned */
    uint64_t address, bytes;
    uint32_t kind, stack_bytes;
};

enum region_flag {
    KERNEL_FLAG = 1,    /* the process's other threads work for it */
    INHERITED_FLAG = 2, /* it was open at a fork, and this is the child */
    PUSHED_FLAG = 4,    /* it is ended without its name */
};

struct record {
    uint64_t time;
    uint16_t kind, name;
    uint32_t detail;
};

enum trouble {
    DROPPED_VISITS,
    DROPPED_WORK,
    TOO_DEEP,
    ENDS_WITHOUT_BEGIN,
    BAD_HANDLES,
    IN_SIGNAL_HANDLERS,
    LIKWID_RESETS,
    DROPPED_OBJECT_EVENTS,
    WAITED_MICROSECONDS, /* for room for an object event */
    TROUBLES,
};

/* It has a block of its own. Record `n` is in block `blocks[n / BLOCK_RECORDS % RING_BLOCKS]`. Blocks that were read are used again at once, so a
 * ring takes only the memory that its backlog needs. */
struct ring {
    _Alignas(128) uint64_t written;
    uint64_t troubles[TROUBLES];
    uint32_t unmatched_name; /* of the latest end without a begin */
    _Alignas(128) uint64_t read; /* the recorder's */
    _Alignas(128) uint16_t blocks[RING_BLOCKS];
};

struct name {
    uint32_t start;  /* in the text, where no name spans two blocks. TEXT_BYTES if there was no memory for it */
    uint32_t length; /* set last. LONGEST_NAME + 1 if it was cut */
};

struct shared {
    uint32_t in_cycles; /* times are the cycle counter's, and not nanoseconds of CLOCK_MONOTONIC */
    uint32_t rings_used;
    uint32_t abandoned; /* the recorder's: it reads no more */
    uint64_t markers_without_ring;
    uint64_t exit_time;
    char program[64], rank[16];
    uint16_t ring_blocks[MOST_RINGS], text_blocks[TEXT_BLOCKS]; /* NO_BLOCK until they are needed */
    struct name names[MOST_NAMES];
};

_Static_assert(BLOCK_RECORDS * sizeof(struct record) == BLOCK_BYTES, "records fill a block");
_Static_assert(sizeof(struct ring) <= BLOCK_BYTES && sizeof(struct shared) < SEGMENT_BYTES, "each is mapped whole");
