#include <mpi.h>
#include <uncore_trace.h>

int main(int count, char **arguments) {
    int rank;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round <= rank; round++) {
        uncore_region_begin("step");
        uncore_region_end("step");
    }
    MPI_Finalize();
}
