/* The metrics that the host is offered, as a helper describes them. */
#pragma once

#include <stddef.h>

#include "abi.h"

struct metric {
    char *storage;
    const char *key; /* The helper's name for it. */
    const char *name;
    const char *description;
    const char *unit;
    int base;
    int64_t exponent;
    uint64_t factor; /* In synchronous mode, what a count is multiplied by. */
};

struct catalog {
    struct metric *metrics;
    size_t count;
};

extern struct catalog catalog;

/* Leaves the catalog empty, and says why, if there is nothing to offer. */
void catalog_load(void);

/* A copy for the host to free. */
struct properties *catalog_properties(void);

/* A metric's index, or -1. */
int32_t catalog_find(const char *name);
void catalog_free(void);
