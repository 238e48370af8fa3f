/* Spends known CPU times in named functions, in the way that its argument names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static inline __attribute__((always_inline)) double used(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

#define BUSY(name)                                          \
    __attribute__((noipa)) void name(double seconds)        \
    {                                                       \
        for (double end = used() + seconds; used() < end;)  \
            for (volatile int step = 0; step < 100000; step++) {} \
    }

#ifdef LIBRARY
BUSY(in_library)
#else
BUSY(in_parent)
BUSY(in_child)
BUSY(after_exec)
BUSY(in_thread)
void awkward(double) __asm__("\"<script>alert(1)</script>\"");
BUSY(awkward)

__attribute__((noipa)) void in_kernel(double seconds)
{
    static char buffer[1 << 22];
    int zeros = open("/dev/zero", O_RDONLY);
    for (double end = used() + seconds; used() < end && read(zeros, buffer, sizeof buffer) > 0;) {}
}

__attribute__((noipa)) void parallel_loop(void)
{
#pragma omp parallel num_threads(3)
    for (double end = used() + 0.1; used() < end;)
        for (volatile int step = 0; step < 100000; step++) {}
}

static void *short_thread(void *unused)
{
    in_thread(0.002);
    return unused;
}

int main(int count, char **words)
{
    const char *way = count > 1 ? words[1] : "";
    if (!strcmp(way, "again")) {
        after_exec(0.1);
        return 0;
    }
    in_parent(0.2);
    if (!strcmp(way, "fork")) {
        if (fork() == 0) {
            in_child(0.3);
            execl(words[0], words[0], "again", NULL);
        }
        wait(NULL);
    }
    if (!strcmp(way, "kill"))
        raise(SIGKILL);
    for (int started = 0; !strcmp(way, "threads") && started < 1000; started++) {
        pthread_t thread;
        pthread_create(&thread, NULL, short_thread, NULL);
        pthread_join(thread, NULL);
    }
    if (!strcmp(way, "dlopen")) {
        void *library = dlopen(words[2], RTLD_NOW);
        ((void (*)(double))dlsym(library, "in_library"))(0.3);
        dlclose(library);
    }
    if (!strcmp(way, "kernel"))
        in_kernel(0.3);
    if (!strcmp(way, "openmp"))
        parallel_loop();
    if (!strcmp(way, "awkward"))
        awkward(0.3);
    if (!strcmp(way, "lasting"))
        in_child(100);
    return 0;
}
#endif
