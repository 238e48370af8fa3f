/* Fixed work on every CPU, which computes and touches new pages in turns. Usage: fault_loop ROUNDS
 * It prints the seconds that the work took. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PAGES = 100, PAGE = 4096, STEPS = 1000000 };
static long rounds;

static void *work(void *unused) {
    char *memory = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long round = 0; round < rounds; round++) {
        unsigned value = round;
        for (int step = 0; step < STEPS; step++) __asm__ volatile("" : "=r"(value) : "0"(value * value + 1));
        for (int page = 0; page < PAGES; page++) memory[page * PAGE] = 1;
        madvise(memory, PAGES * PAGE, MADV_DONTNEED);
    }
    return unused;
}

int main(int count, char **words) {
    rounds = atof(words[count - 1]);
    size_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t threads[cpus];
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (size_t cpu = 0; cpu < cpus; cpu++) pthread_create(&threads[cpu], NULL, work, NULL);
    for (size_t cpu = 0; cpu < cpus; cpu++) pthread_join(threads[cpu], NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) * 1e-9);
    return 0;
}
