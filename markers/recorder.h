/* The way to the recorder. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "layout.h"

extern bool no_recorder; /* once it is true, it stays so */
extern bool in_cycles;

static inline bool recorder_is_absent(void) { return __atomic_load_n(&no_recorder, __ATOMIC_RELAXED); }

/* The process's shared memory, which the first call makes and hands over. NULL if there is no recorder. */
struct shared *attach(void);

/* Returns when the recorder has done it, or has not answered for some seconds. */
void ask_recorder(enum message_kind request);
