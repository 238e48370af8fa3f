/* What malloc and C++'s operators share. A small block costs a comparison, and its release a look into a table. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MARKS = 4096 };

/* By some bits of its address, whether a recorded block has ever begun there. */
extern bool marks[MARKS];

static inline bool *mark_of(const void *block) { return &marks[(uintptr_t)block / 16 % MARKS]; }

static inline bool is_marked(const void *block) { return __atomic_load_n(mark_of(block), __ATOMIC_RELAXED); }

/* If the allocator has got this very block by another intercepted call, it is noted once. */
void note_block(const void *block, size_t bytes, uint64_t since);

/* For a marked block, before it is released. */
void note_release(void *block);

/* False if the program has a malloc of its own, or an allocator was preloaded in front of this library. */
bool is_malloc_ours(void);
