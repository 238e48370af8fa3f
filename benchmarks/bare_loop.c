/* The least that a sampler can do: a pinned thread a CPU, one group read a tick, nothing stored.
 * Usage: bare_loop INTERVAL_NS CONFIG... It runs until SIGINT, then prints the ticks that it delivered and was due.
 * With ONE_THREAD in the environment, the first CPU's thread reads every CPU's group. */
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static uint64_t interval, delivered, due;
static int events, stopping, groups_a_thread;
static char **configs;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static int open_group(int cpu) {
    int leader = -1;
    for (int i = 0; i < events; i++) {
        struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE, .size = sizeof attributes,
                                             .config = atoi(configs[i]), .read_format = PERF_FORMAT_GROUP};
        int descriptor = syscall(SYS_perf_event_open, &attributes, -1, cpu, leader, 0);
        if (descriptor < 0) perror("perf_event_open"), exit(1);
        if (leader < 0) leader = descriptor;
    }
    return leader;
}

static void *sample(void *argument) {
    int cpu = (int)(intptr_t)argument, leaders[groups_a_thread];
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    sched_setaffinity(0, sizeof set, &set);
    prctl(PR_SET_TIMERSLACK, 1ul);
    for (int group = 0; group < groups_a_thread; group++) leaders[group] = open_group(cpu + group);
    uint64_t values[64], ticks = 0, start = now(), deadline = start + interval;
    while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED)) {
        struct timespec wake = {deadline / 1000000000, deadline % 1000000000};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        deadline += ((now() - deadline) / interval + 1) * interval;
        for (int group = 0; group < groups_a_thread; group++)
            if (read(leaders[group], values, sizeof values) < 0) perror("read"), exit(1);
        ticks++;
    }
    __atomic_add_fetch(&delivered, ticks, __ATOMIC_RELAXED);
    __atomic_add_fetch(&due, (deadline - start) / interval - 1, __ATOMIC_RELAXED);
    return NULL;
}

int main(int count, char **words) {
    interval = atoll(words[1]), events = count - 2, configs = words + 2;
    int cpus = sysconf(_SC_NPROCESSORS_ONLN), number;
    groups_a_thread = getenv("ONE_THREAD") ? cpus : 1;
    cpus /= groups_a_thread;
    pthread_t threads[cpus];
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    for (intptr_t cpu = 0; cpu < cpus; cpu++) pthread_create(&threads[cpu], NULL, sample, (void *)cpu);
    sigwait(&signals, &number);
    __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
    for (int cpu = 0; cpu < cpus; cpu++) pthread_join(threads[cpu], NULL);
    printf("%lu %lu\n", delivered, due);
    return 0;
}
