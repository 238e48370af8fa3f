/* For the emulated Xeon: a thread on each package calls three regions in random order, and adds known traffic in them.
 * The true bytes go to standard output as JSON. */
#define _GNU_SOURCE
#include <memory_traffic.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <uncore_trace.h>

enum { THREADS = 2, CALLS = 60, LINE = 64 };

static const char *const names[] = {"copy", "scan", "idle"};
static const unsigned reads[] = {20000, 8000, 0}, writes[] = {10000, 0, 0};
static long steps[THREADS][3];

static void *run(void *argument) {
    unsigned thread = (unsigned)(long)argument, seed = thread + 1;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(2 * thread + 1, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    for (int call = 0; call < CALLS; call++) {
        int kind = rand_r(&seed) % 3, length = 10 + rand_r(&seed) % 20;
        uncore_region_begin(names[kind]);
        for (int step = 0; step < length; step++) {
            usleep(1000);
            if (memory_traffic(MEMORY_TRAFFIC_HERE, reads[kind], writes[kind])) exit(1);
            usleep(1000);
        }
        uncore_region_work(names[kind], length * 1000.0, "cells", (reads[kind] + writes[kind]) * LINE / 1000.0);
        uncore_region_end(names[kind]);
        steps[thread][kind] += length;
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    for (long each = 0; each < THREADS; each++) pthread_create(&threads[each], NULL, run, (void *)each);
    for (int each = 0; each < THREADS; each++) pthread_join(threads[each], NULL);
    for (int kind = 0; kind < 3; kind++) {
        long bytes = (steps[0][kind] + steps[1][kind]) * LINE;
        printf("%s\"%s\": [%ld, %ld]", kind ? ", " : "{", names[kind], bytes * reads[kind], bytes * writes[kind]);
    }
    puts("}");
}
