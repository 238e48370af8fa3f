/* Rank r marks "step" r + 1 times, each with 50 ms of work. Then it creates $1.r, and waits for the file $2. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <uncore_trace.h>
#include <unistd.h>

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((noinline)) void work(void) {
    for (double end = cpu_seconds() + 0.05; cpu_seconds() < end;)
        for (volatile int turn = 0; turn < 100000; turn++) {
        }
}

int main(int count, char **arguments) {
    int rank;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round <= rank; round++) {
        uncore_region_begin("step");
        work();
        uncore_region_end("step");
    }
    if (count == 3) {
        char name[4096];
        snprintf(name, sizeof name, "%s.%d", arguments[1], rank);
        fclose(fopen(name, "w"));
        while (access(arguments[2], F_OK))
            usleep(50000);
    }
    MPI_Finalize();
}
