/* The process's names, by number. They are in private memory, so that a forked child keeps its handles. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "layout.h"

/* `text` ends at a NUL or after `most` bytes. Never NO_NAME. */
uint32_t number_of_name(const char *text, size_t most);

/* NULL if there is no such name. The text has no NUL at its end. */
const char *text_of_name(uint32_t number, size_t *length);

/* Copies a name to where the recorder reads it. False if there is no such name. */
bool copy_name(struct shared *shared, uint32_t number);

static inline bool share_name(struct shared *shared, uint32_t number) {
    return (number < MOST_NAMES && __atomic_load_n(&shared->names[number].length, __ATOMIC_ACQUIRE)) ||
           copy_name(shared, number);
}
