/* Lets a recorder inside the process, which is a Python Session, take the markers too. This is no public interface. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "layout.h"

struct marker {
    uint32_t library; /* as it was given to `uncore_observe_1`. A process can hold both libraries, each with its names */
    uint32_t kind;    /* REGION_BEGIN, REGION_END or REGION_WORK */
    uint32_t name, detail;
    double amount, model_bytes;
};

/* It runs on the thread that has called the marker. */
typedef void (*marker_observer)(const struct marker *marker);

/* NULL ends the observing. From the first call on, handles are valid even while nobody records.
 * The number in these two names changes with any change here. */
void uncore_observe_1(marker_observer observer, uint32_t library);

/* NULL if there is no such name. */
const char *uncore_name_of_1(uint32_t number, size_t *length);
