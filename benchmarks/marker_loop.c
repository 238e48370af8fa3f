/* marker_loop WAY VISITS: visits a region in bursts of 10,000 at full speed, a million a second on average.
 * Prints the nanoseconds of a visit in the median burst and over all bursts, and the same for two clock readings. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef SCOREP_USER_ENABLE
#include <scorep/SCOREP_User.h>
#else
#include <uncore_trace.h>
#endif

enum { BURST = 10000 };
#define NAME "stencil_sweep"

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void clocks(void) {
    struct timespec time;
    for (int visit = 0; visit < BURST; visit++) {
        clock_gettime(CLOCK_MONOTONIC, &time);
        clock_gettime(CLOCK_MONOTONIC, &time);
    }
}

#ifdef SCOREP_USER_ENABLE
static void by_name(void) {
    for (int visit = 0; visit < BURST; visit++) {
        SCOREP_USER_REGION_BY_NAME_BEGIN(NAME, SCOREP_USER_REGION_TYPE_COMMON)
        SCOREP_USER_REGION_BY_NAME_END(NAME)
    }
}

static void by_handle(void) {
    SCOREP_USER_REGION_DEFINE(region)
    for (int visit = 0; visit < BURST; visit++) {
        SCOREP_USER_REGION_BEGIN(region, NAME, SCOREP_USER_REGION_TYPE_COMMON)
        SCOREP_USER_REGION_END(region)
    }
}
#else
static void by_name(void) {
    for (int visit = 0; visit < BURST; visit++) {
        uncore_region_begin(NAME);
        uncore_region_end(NAME);
    }
}

static void by_handle(void) {
    uncore_handle region = uncore_handle_of(NAME);
    for (int visit = 0; visit < BURST; visit++) {
        uncore_handle_begin(region);
        uncore_handle_end(region);
    }
}
#endif

static double timed(void (*burst)(void)) {
    double start = now();
    burst();
    return (now() - start) / BURST;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print(double *costs, long count) {
    double sum = 0;
    for (long each = 0; each < count; each++) sum += costs[each];
    qsort(costs, count, sizeof *costs, compare);
    printf("%f %f\n", costs[count / 2], sum / count);
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    long bursts = atol(arguments[2]) / BURST;
    double *visits = calloc(bursts, sizeof *visits), *readings = calloc(bursts, sizeof *readings), start = now();
    for (long burst = 0; burst < bursts; burst++) {
        readings[burst] = timed(clocks);
        visits[burst] = timed(strcmp(arguments[1], "name") ? by_handle : by_name);
        for (double left; (left = start + (burst + 1) * BURST * 1e3 - now()) > 0;) usleep(left / 1e3);
    }
    print(visits, bursts);
    print(readings, bursts);
}
