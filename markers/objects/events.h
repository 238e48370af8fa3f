/* Tells the recorder of the program's data objects. Nothing here takes a lock or changes errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "../layout.h"

#define likely(condition) __builtin_expect(!!(condition), 1)

/* Objects of this size and more are recorded. It is 0 until `prepare_events`, and SIZE_MAX where none are. */
extern size_t least_bytes;

static inline bool is_watching(void) { return least_bytes != SIZE_MAX; }

/* The loader and other libraries allocate before this one's constructor has run, so each call that is not passed
 * straight on begins with this. False while `next` is still being filled in. */
bool prepare_events(void);

/* `since` is when the call began. A heap block and a mapping get the calling thread's stack. */
void note_event(enum object_event_kind kind, const void *address, size_t bytes, uint64_t since, uint32_t name);

void note_name(const void *address, size_t bytes, const char *name);
