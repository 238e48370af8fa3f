#include "clock.h"

#include <time.h>

enum { TRIES = 16 };

static uint64_t (*host_clock)(void);

void clock_set_host(uint64_t (*host)(void))
{
    host_clock = host;
}

static uint64_t nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The quickest of several tries is one that no interrupt came into. */
struct clock_mark clock_mark(void)
{
    struct clock_mark best = {0};
    uint64_t quickest = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        uint64_t before = nanoseconds(CLOCK_MONOTONIC);
        uint64_t raw = nanoseconds(CLOCK_MONOTONIC_RAW);
        uint64_t host = host_clock ? host_clock() : raw;
        uint64_t taken = nanoseconds(CLOCK_MONOTONIC) - before;
        if (taken < quickest) {
            quickest = taken;
            best = (struct clock_mark){before + taken / 2, raw, host};
        }
    }
    return best;
}
