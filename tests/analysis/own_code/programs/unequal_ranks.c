/* Rank 1 has three times the work of rank 0, which prints its seconds in MPI_Allreduce. */
#include <mpi.h>
#include <stdio.h>

__attribute__((noinline)) double work(long steps) {
    volatile double sum = 0;
    for (long step = 0; step < steps; step++) sum += step;
    return sum;
}

int main(int count, char **words) {
    int rank;
    double waited = 0;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 20; round++) {
        double own = work(rank ? 15000000 : 5000000), all, began = MPI_Wtime();
        MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        waited += MPI_Wtime() - began;
    }
    if (!rank) printf("%f\n", waited);
    return MPI_Finalize();
}
