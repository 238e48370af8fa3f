/* Ties the host's clock, whose rate and origin are unknown, to the kernel's. */
#pragma once

#include <stdint.h>

/* One moment on three clocks. */
struct clock_mark {
    uint64_t monotonic_ns;
    uint64_t raw_ns;
    uint64_t host;
};

void clock_set_host(uint64_t (*host)(void));
struct clock_mark clock_mark(void);
