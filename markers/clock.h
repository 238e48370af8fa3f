/* Time stamps. The recorder includes this too, and turns cycles into the counters' nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline uint64_t read_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

#ifdef __x86_64__
#define HAS_CYCLES 1
static inline uint64_t read_cycles(void) { return __builtin_ia32_rdtsc(); }
static inline uint64_t read_cycles_in_order(void) {
    __builtin_ia32_lfence();
    return read_cycles();
}
#else
#define HAS_CYCLES 0
static inline uint64_t read_cycles(void) { return read_nanoseconds(); }
static inline uint64_t read_cycles_in_order(void) { return read_nanoseconds(); }
#endif
