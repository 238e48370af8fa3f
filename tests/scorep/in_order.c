/* For a real Score-P. Every rank runs three regions of about 0.5 ms in one order, with known numbers of faults. */
#include <mpi.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { STEPS = 1000, HEAVY = 60, LIGHT = 15 };

__attribute__((no_instrument_function)) static void fault_and_spin(char *memory, long pages)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < pages; i++)
        memory[i * sysconf(_SC_PAGESIZE)] = 1;
    madvise(memory, pages * sysconf(_SC_PAGESIZE), MADV_DONTNEED);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 500000);
}

__attribute__((noinline)) void heavy(char *memory) { fault_and_spin(memory, HEAVY); }
__attribute__((noinline)) void light(char *memory) { fault_and_spin(memory, LIGHT); }
__attribute__((noinline)) void none(char *memory) { fault_and_spin(memory, 0); }

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    char *memory = mmap(NULL, HEAVY * sysconf(_SC_PAGESIZE), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int step = 0; step < STEPS; step++) {
        heavy(memory);
        light(memory);
        none(memory);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
