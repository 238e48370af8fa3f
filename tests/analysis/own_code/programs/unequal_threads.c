/* The second thread has three times the work of the first, whose seconds at the barrier it prints. */
#include <omp.h>
#include <stdio.h>

__attribute__((noinline)) double work(long steps) {
    volatile double sum = 0;
    for (long step = 0; step < steps; step++) sum += step;
    return sum;
}

int main(void) {
    double waited = 0, began = 0;
    for (int round = 0; round < 20; round++) {
#pragma omp parallel num_threads(2)
        {
            work(omp_get_thread_num() ? 15000000 : 5000000);
            if (!omp_get_thread_num()) began = omp_get_wtime();
        }
        waited += omp_get_wtime() - began;
    }
    printf("%f\n", waited);
}
