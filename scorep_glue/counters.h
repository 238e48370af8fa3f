/* Synchronous mode: perf counters that a helper opened for the whole node, read by the application's own threads. */
#pragma once

#include "wire.h"

/* The most metrics that Score-P reads synchronously. */
enum { MOST_SYNCHRONOUS = 255 };

/* Takes a COUNTER frame. Returns 0 or an error number. */
int counters_add(struct frame *frame);

/* A metric's total since the calling thread first read. */
uint64_t counters_value(int32_t metric);

/* Says what must be known to trust the values. */
void counters_report(void);
void counters_close(void);
