/* Frames between the library and the helper. uncore_plugin/scorep/wire.py is the other side, and explains them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "descriptor.h"
#include "messages.h"

#define PROTOCOL 1

enum kind { DONE, FAILURE, NOTE, METRIC, COUNTER, JOURNAL, SAMPLES, DESCRIBE, RECORD, COLLECT, RELEASE };

struct frame {
    uint32_t kind;
    uint32_t index;
    size_t size;
    char *payload;                /* Followed by a zero byte. A handler that keeps it sets this to null. */
    struct descriptor descriptor; /* Likewise: a handler that keeps it marks it closed here. */
};

struct request {
    enum kind kind;
    uint32_t index;
    const void *payload;
    size_t size;
    const struct descriptor *descriptor;
};

/* Returns 0 or an error number. */
typedef int frame_handler(struct frame *frame);

/* Sends a request and reads the answer to its end. Notes and failures go to `audience` once the answer is whole, and
 * other frames to `handle`. Returns 0, or an error number after closing the channel. */
int wire_ask(struct descriptor *channel, struct request request, enum audience audience, frame_handler *handle);

/* An error of `wire_ask`, as words that follow "the helper". */
const char *wire_explain(int error);
