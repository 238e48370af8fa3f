/* For a real Score-P. `fill` causes PAGES faults: in six OpenMP threads, or on rank 0 while the other rank waits. */
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

enum { PAGES = 50000, STEPS = 10 };

__attribute__((noinline)) void fill(char *memory, long page)
{
#pragma omp parallel for num_threads(6)
    for (long i = 0; i < PAGES / STEPS; i++)
        memory[i * page] = 1;
}

__attribute__((noinline)) void compute(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;)
        continue;
}

int main(int count, char **words)
{
    int rank = 0;
    long page = sysconf(_SC_PAGESIZE);
#ifdef WITH_MPI
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
    char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, PAGES * page, MADV_NOHUGEPAGE);
    for (int step = 0; step < STEPS; step++) {
        compute();
        if (rank == 0)
            fill(memory + step * (PAGES / STEPS) * page, page);
#ifdef WITH_MPI
        MPI_Barrier(MPI_COMM_WORLD);
#endif
    }
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return 0;
}
