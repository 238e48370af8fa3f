/* Uses and misuses of the markers. The first argument names the case, and the second is a number for it. */
#define _GNU_SOURCE
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <uncore_trace.h>
#include <unistd.h>

static long number;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void visit(const char *name) {
    uncore_region_begin(name);
    uncore_region_end(name);
}

/* Tells the test that it is here, and waits for a line. */
static void meet(void) {
    printf("%d\n", (int)getpid());
    fflush(stdout);
    for (int letter = 0; letter != '\n' && letter != EOF;) letter = getchar();
}

static void nested(void) {
    errno = EDOM;
    uncore_region_begin("outer");
    uncore_handle inner = uncore_handle_of_n("inner, and more", 5);
    uncore_handle_begin(inner);
    visit("outer");
    uncore_region_end("inner");
    uncore_region_end("outer");
    if (errno != EDOM) exit(1);
}

static void timed(void) {
    visit("first");
    for (int round = 0; round < 20; round++) {
        long long before = now();
        uncore_region_begin("timed");
        long long inside = now();
        uncore_region_end("timed");
        printf("%lld %lld %lld\n", before, inside, now());
        usleep(7000);
    }
}

static void many(void) {
    for (long round = 0; round < number; round++) visit("hot");
}

static void bursts(void) {
    long long start = now();
    for (long done = 0; done < number;) {
        for (int round = 0; round < 10000; round++, done++) visit("hot");
        for (long long left; (left = start + done * 1000 - now()) > 0;) usleep(left / 1000);
    }
}

static void flood(void) {
    uncore_region_begin("whole");
    meet();
    for (long round = 0; round < number; round++) {
        uncore_region_begin("outer");
        visit("inner");
        uncore_region_end("outer");
    }
    meet();
    uncore_region_end("whole");
    visit("after");
}

static void crash(void) {
    visit("done");
    uncore_region_begin("open");
    raise(SIGKILL);
}

static void names(void) {
    char buffer[16], *huge = calloc(1 << 20, 1);
    visit(NULL);
    visit("");
    visit(memset(huge, 'x', (1 << 20) - 1));
    visit("caf\xe9");
    visit("<b>caf\xc3\xa9\033[2J");
    for (int round = 0; round < 4; round++) {
        sprintf(buffer, "buffer %d", round % 2);
        uncore_region_begin(buffer);
        strcpy(buffer, "overwritten");
        uncore_region_end(round % 2 ? "buffer 1" : "buffer 0");
    }
}

static void unmatched(void) {
    uncore_region_end("never begun");
    uncore_region_begin("a");
    uncore_region_end("never begun");
    uncore_handle_begin(123456789);
    uncore_region_end("a");
    uncore_region_begin("never ended");
}

static void deep(void) {
    for (long round = 0; round < number; round++) uncore_region_begin("deep");
    for (long round = 0; round < number; round++) uncore_region_end("deep");
    visit("after");
}

static void forks(void) {
    uncore_handle handle = uncore_handle_of("child");
    uncore_region_begin("around");
    if (!fork()) {
        uncore_handle_begin(handle);
        uncore_handle_end(handle);
        uncore_region_end("around");
        _exit(0);
    }
    if (!fork()) execl("/proc/self/exe", "again", "many", "2", NULL);
    for (int status; wait(&status) > 0;)
        if (status) exit(1);
    visit("parent");
    uncore_region_end("around");
}

static void *short_thread(void *unused) {
    visit("short");
    return unused;
}

static void threads(void) {
    pthread_t some[10];
    for (long round = 0; round < number / 10; round++) {
        for (int each = 0; each < 10; each++) pthread_create(&some[each], NULL, short_thread, NULL);
        for (int each = 0; each < 10; each++) pthread_join(some[each], NULL);
    }
}

/* Overwrites the shared memory, as a stray pointer might: all of it, or every 7th word. */
static void scribble(void) {
    char line[512];
    unsigned long start = 0, end;
    visit("before");
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "uncore-trace-markers")) sscanf(line, "%lx-%lx", &start, &end);
    if (!start) exit(1);
    meet();
    srandom(number);
    for (int *word = (int *)start; word < (int *)end; word += number % 2 ? 1 : 7)
        *word = number % 3 ? random() : random() % 7;
    usleep(50000);
    many();
}

static void busy(const char *name, double cells) {
    uncore_region_begin(name);
    usleep(20000);
    uncore_region_work(name, cells, "cells", 24);
    uncore_region_end(name);
}

static void work(void) {
    for (int round = 0; round < 5; round++) busy("solve", 1000.5);
    uncore_region_work("solve", 7, "iterations", 0);
    uncore_region_work("solve", NAN, "cells", 0);
    uncore_region_work("solve", -1, "cells", 0);
    uncore_region_work("misspelled", 3, "cells", 0);
}

static void pauses(void) {
    uncore_pause();
    busy("warm-up", 1);
    busy("solve", 10);
    uncore_resume();
    busy("solve", 100);
}

static void *held_thread(void *barrier) {
    visit("held");
    pthread_barrier_wait(barrier);
    return NULL;
}

/* So many threads have a ring at once. */
static void crowd(void) {
    pthread_t all[number];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, number);
    for (long each = 0; each < number; each++) pthread_create(&all[each], NULL, held_thread, &barrier);
    for (long each = 0; each < number; each++) pthread_join(all[each], NULL);
}

static void many_names(void) {
    char name[1000];
    for (long each = 0; each < number; each++) {
        sprintf(name, "%0*ld", (int)(1 + each % 900), each);
        visit(name);
    }
}

static void footprint(void) {
    char line[256];
    visit("one");
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmSize", 6)) fputs(line, stdout);
}

/* Two regions of 50 ms are left open: by a child that is not waited for, and by an exec. */
static void outlived(void) {
    bool is_child = !fork();
    uncore_region_begin(is_child ? "zombie" : "exec");
    usleep(50000);
    if (is_child) _exit(0);
    execlp("sleep", "sleep", "2", NULL);
}

#define CASE(name) {#name, name}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(nested), CASE(timed), CASE(many),  CASE(bursts),  CASE(flood),    CASE(crash), CASE(names),
                 CASE(deep),   CASE(forks), CASE(work),  CASE(threads), CASE(scribble), CASE(pauses), CASE(unmatched),
                 CASE(crowd),  CASE(many_names), CASE(footprint), CASE(outlived)};
    number = count > 2 ? atol(arguments[2]) : 0;
    for (size_t each = 0; each < sizeof cases / sizeof *cases; each++)
        if (!strcmp(arguments[1], cases[each].name)) {
            cases[each].run();
            return 0;
        }
    return 2;
}
