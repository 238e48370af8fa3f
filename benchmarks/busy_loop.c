/* An application that only computes, on every CPU. Usage: busy_loop SECONDS
 * It prints the share of the time that it lost: the sum of the jumps between consecutive readings of the clock. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { JUMP_NS = 400 };
static uint64_t duration, lost;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void *spin(void *cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET((intptr_t)cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
    uint64_t before = now(), end = before + duration, jumps = 0;
    for (uint64_t after; (after = now()) < end; before = after) jumps += after - before > JUMP_NS ? after - before : 0;
    __atomic_add_fetch(&lost, jumps, __ATOMIC_RELAXED);
    return NULL;
}

int main(int count, char **words) {
    duration = atof(words[count - 1]) * 1e9;
    int cpus = sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t threads[cpus];
    for (intptr_t cpu = 0; cpu < cpus; cpu++) pthread_create(&threads[cpu], NULL, spin, (void *)cpu);
    for (int cpu = 0; cpu < cpus; cpu++) pthread_join(threads[cpu], NULL);
    printf("%f\n", (double)lost / duration / cpus);
    return 0;
}
