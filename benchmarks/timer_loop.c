/* Sampling with no thread awake: on each CPU, cpu-clock leads a group and the kernel stores its values.
 * Usage: timer_loop INTERVAL_NS CONFIG... It runs until SIGINT, then prints the ticks that it delivered and was due,
 * and the least share of the time in which a member of a group was counting. */
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static int open_event(int config, int cpu, int leader, uint64_t period) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof attributes, .config = config, .sample_period = period,
        .sample_type = period ? PERF_SAMPLE_TIME | PERF_SAMPLE_READ : 0, .read_format = PERF_FORMAT_GROUP};
    int descriptor = syscall(SYS_perf_event_open, &attributes, -1, cpu, leader, 0);
    if (descriptor < 0) perror("perf_event_open"), exit(1);
    return descriptor;
}

int main(int count, char **words) {
    uint64_t interval = atoll(words[1]), page = sysconf(_SC_PAGESIZE), size = 256 * page, delivered = 0;
    int cpus = sysconf(_SC_NPROCESSORS_ONLN), leaders[cpus];
    struct perf_event_mmap_page *rings[cpus];
    uint64_t starts[cpus], values[64];
    for (int cpu = 0; cpu < cpus; cpu++) {
        leaders[cpu] = open_event(PERF_COUNT_SW_CPU_CLOCK, cpu, -1, interval);
        rings[cpu] = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, leaders[cpu], 0);
        if (rings[cpu] == MAP_FAILED) perror("mmap"), exit(1);
        for (int i = 2; i < count; i++) open_event(atoi(words[i]), cpu, leaders[cpu], 0);
        open_event(PERF_COUNT_SW_CPU_CLOCK, cpu, leaders[cpu], 0); /* the witness: it should gain 1 ns a ns */
        starts[cpu] = now();
    }
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    for (int stopping = 0; !stopping;) {
        stopping = sigtimedwait(&signals, NULL, &(struct timespec){0, 50000000}) > 0;
        for (int cpu = 0; cpu < cpus; cpu++) {
            uint64_t head = __atomic_load_n(&rings[cpu]->data_head, __ATOMIC_ACQUIRE), tail = rings[cpu]->data_tail;
            for (struct perf_event_header *record; tail < head; tail += record->size) {
                record = (void *)((char *)rings[cpu] + page + tail % size);
                delivered += record->type == PERF_RECORD_SAMPLE;
            }
            __atomic_store_n(&rings[cpu]->data_tail, tail, __ATOMIC_RELEASE);
        }
    }
    double counted = 1;
    for (int cpu = 0; cpu < cpus; cpu++) {
        if (read(leaders[cpu], values, sizeof values) < 0) perror("read"), exit(1);
        double share = (double)values[values[0]] / (now() - starts[cpu]);
        counted = share < counted ? share : counted;
    }
    printf("%lu %lu %f\n", delivered, cpus * (now() - starts[0]) / interval, counted);
    return 0;
}
