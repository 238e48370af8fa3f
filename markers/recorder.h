/* The way to the recorder. All of the library's system calls are behind these functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "layout.h"

extern bool no_recorder; /* once it is true, it stays so */
extern bool in_cycles;

static inline bool recorder_is_absent(void) { return __atomic_load_n(&no_recorder, __ATOMIC_RELAXED); }

/* The process's shared memory, which the first call makes and hands over. NULL if there is no recorder.
 * That call also points `*private_memory` to so many zeroed bytes, unless a parent process has. */
struct shared *attach(void **private_memory, size_t private_bytes);

/* For a forked child, which must not write to its parent's memory. */
void detach(void);

/* Returns when the recorder has done it, or has not answered for some seconds. */
void ask_recorder(enum message_kind request);
