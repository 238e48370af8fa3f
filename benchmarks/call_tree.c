/* Fixed work on every CPU, in random chains of 6 calls among 16 functions. Usage: call_tree MILLIONS_OF_STEPS
 * It prints the seconds that the work took. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { STEPS = 20000, DEPTH = 6 };
typedef void function(unsigned path, int depth);
static function *const functions[16];
static long rounds;

#define EACH(_) _(0) _(1) _(2) _(3) _(4) _(5) _(6) _(7) _(8) _(9) _(10) _(11) _(12) _(13) _(14) _(15)
#define DEFINE(n)                                                                   \
    __attribute__((noipa)) static void function##n(unsigned path, int depth) {      \
        if (depth) functions[(n * 5 + path % 4) % 16](path / 4, depth - 1);         \
        for (int step = 0; step < (depth ? 0 : STEPS); step++)                      \
            __asm__ volatile("" : "=r"(path) : "0"(path * path + 1));               \
        __asm__ volatile("");  /* no tail call */                                   \
    }
#define NAME(n) function##n,
EACH(DEFINE)
static function *const functions[16] = {EACH(NAME)};

static void *work(void *number) {
    unsigned seed = (size_t)number;
    for (long round = 0; round < rounds; round++) functions[0](rand_r(&seed), DEPTH - 1);
    return NULL;
}

int main(int count, char **words) {
    rounds = atof(words[count - 1]) * 1e6 / STEPS;
    size_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t threads[cpus];
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (size_t cpu = 0; cpu < cpus; cpu++) pthread_create(&threads[cpu], NULL, work, (void *)cpu);
    for (size_t cpu = 0; cpu < cpus; cpu++) pthread_join(threads[cpu], NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) * 1e-9);
    return 0;
}
