/* The process's memory for markers: the blocks of the file that it shares with the recorder, and private pages.
 * Nothing here takes a lock or changes errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "layout.h"

extern char *segments[MOST_SEGMENTS]; /* NULL until it is mapped. The first begins with `struct shared` */

static inline struct shared *shared_or_null(void) { return (void *)__atomic_load_n(&segments[0], __ATOMIC_ACQUIRE); }

/* NULL if it is not mapped. The number is read from shared memory, where a stray pointer may have changed it. */
static inline void *block_at(uint32_t block) {
    char *segment = segments[block / SEGMENT_BLOCKS % MOST_SEGMENTS];
    return segment ? segment + block % SEGMENT_BLOCKS * BLOCK_BYTES : NULL;
}

/* Makes a file, and maps its first segment. NULL on failure, and only then errno is set. The caller closes `*file`. */
struct shared *make_shared(int *file);

/* Makes that segment the process's. False if another thread has been faster: then it is unmapped. */
bool adopt_shared(struct shared *made);

/* For a forked child, which must not write to its parent's memory. */
void unmap_shared(void);

/* A zeroed block that is mapped, or NO_BLOCK. Those `for_backlog` are limited, so that a new thread always finds some. */
uint16_t take_block(bool for_backlog);

/* Points `*memory` to so many zeroed bytes, unless it points to some already. False if there is no memory. */
bool make_private(void **memory, size_t bytes);
